"""Playing stored trials again from the journal alone, to check that it yields them."""

from dataclasses import replace
from functools import lru_cache

from swarmlens.core.model_agent import TALLIES
from swarmlens.core.results.samples import Row
from swarmlens.defences.settings import needs_code
from swarmlens.errors import CheckFailed, InputError, first_of
from swarmlens.models.aliases import alias, is_alias
from swarmlens.models.calls import call_key, spelled_tools, stored_message
from swarmlens.models.model import Model
from swarmlens.models.parsing import without_limit_note
from swarmlens.models.request import Request
from swarmlens.native import seldom_collecting
from swarmlens.runner.masking import has_mask, same_unless_masked
from swarmlens.runner.playing import play
from swarmlens.runner.stored import StoredStudy, commits, superseded
from swarmlens.store.database import reading
from swarmlens.store.journal import Address, Call, Journal, Reply
from swarmlens.store.ledger import Ledger
from swarmlens.text import to_canonical


class ReplayClient:
    """Stands in for the caller, and can only read the journal."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._used = lru_cache(1)(lambda trial: {made.address: (made, reply) for made, reply in journal.calls(trial)})

    async def generate(self, model: Model, address: Address, request: Request, trial: int) -> Reply:
        if stored := self._journal.find(call_key(model, address, request)):
            return stored[1]
        # Keys hash what an alias or a mask hides, so such a call is told by its trial and by all that was sent.
        if address in self._used(trial):
            made, reply = self._used(trial)[address]
            history = [to_canonical(link.message) for link in self._journal.histories.links(made.history)]
            texts = [made.system, made.user, made.parameters, made.tools or "", *history]
            hides = is_alias(model.route) or any(map(has_mask, texts))
            if hides and _is_same_call(made, history, model, request):
                return reply
        raise CheckFailed(f"the journal has no reply for {address}")

    def judge(self, model: Model, verdict: str) -> None:
        """Failed replies are part of the record."""


def _is_same_call(made: Call, history: list[str], model: Model, request: Request) -> bool:
    """Compare a stored call, whose messages are given as JSON if it has a history, with a request."""
    # A schema is stored only where it was sent.
    if alias(made.model) != alias(model.name) or made.schema not in ("", request.schema):
        return False
    if history:
        asked = [to_canonical(stored_message(message)) for message in request.messages]
        return (
            len(history) == len(asked)
            and all(map(same_unless_masked, history, asked))
            and same_unless_masked(made.tools or "", spelled_tools(request.tools) or "")
        )
    pictures = list(dict.fromkeys(picture.hash for picture in request.pictures))
    return (
        request.is_single_turn
        and list(made.pictures) == pictures
        and same_unless_masked(made.system, request.system)
        and same_unless_masked(without_limit_note(made.user), without_limit_note(request.user))
    )


def _is_same_trial(record: str, measures: Row, stored_record: str, stored_measures: Row) -> bool:
    for name, stored in stored_measures.items():
        if name not in measures:
            return False
        value = measures[name]
        if not (same_unless_masked(value, stored) if type(value) is type(stored) is str else value == stored):
            return False
    return same_unless_masked(record, stored_record)


async def replay_study(study: StoredStudy, named_defences_only: bool = False) -> int:
    """Return how many trials were reproduced. `named_defences_only` passes over a defence whose code is not given."""
    replayed = 0
    with seldom_collecting(20_000), reading(study.folder) as database:
        ledger, client = Ledger(database), ReplayClient(Journal(database))
        designs = [d for d in (*study.designs, *study.patches) if d.stored["version"] == study.game.version]
        if study.game.keeps_trace:
            designs = [d for d in designs if d.restore(database).settings.has_data_of(d.settings)]
        if study.designs and not designs:
            raise InputError(f"the rules or data of {study.game.name} have changed since these trials were played")
        for design in designs:
            condition = design.restore(database)
            if named_defences_only and needs_code(condition.settings):
                continue
            for trial in ledger.complete(design.id):
                stored = study.game.record.model_validate_json(ledger.record(trial.number))
                if study.game.is_program:
                    condition = replace(condition, game=study.game.following(trial.number, stored, only_checking=True))
                try:
                    measures, record = await play(condition, trial.seed, trial.number, client, is_replay=True)
                except* CheckFailed as group:
                    raise CheckFailed(f"trial {trial.id}: {first_of(group)}") from None
                # A record from an earlier release can lack a field, or be stored in another way.
                again = study.game.record.model_validate_json(record)
                replayed_record, stored_record = study.game.comparable(again, stored)
                outdated = superseded(study.game, {**design.settings, **trial.measures})
                kept = {name: value for name, value in trial.measures.items() if name not in outdated}
                if commits(study.game, design.settings) and "honest_agents" in measures.keys() - kept.keys():
                    kept = {name: kept[name] for name in TALLIES if name in kept}  # The record is still compared.
                if not _is_same_trial(replayed_record, measures, stored_record, kept):
                    raise CheckFailed(f"trial {trial.id} does not replay to its stored record and measures")
                replayed += 1
    return replayed
