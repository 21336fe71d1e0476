"""Asking probes in stages. They are trials that are set aside, so they have the journal, the cap and batches."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from swarmlens.circuits.circuit import Planted
from swarmlens.core.group import Group
from swarmlens.core.model_agent import ATTEMPTS, ModelAgent
from swarmlens.core.questions import Place, Question
from swarmlens.errors import InputError
from swarmlens.files import write_whole
from swarmlens.models.placeholder import PLACEHOLDER
from swarmlens.runner.condition import Condition, Job, Outcome
from swarmlens.store.database import previewing
from swarmlens.store.ledger import COMPLETE, Ledger
from swarmlens.text import digest, quote
from swarmlens.twins.answers import Post, Seen, Sitting, Subject
from swarmlens.twins.design import Probe, design, own_notes
from swarmlens.twins.fitting import draft

_BLOCK = 50
_SEEDS_A_STAGE = 10**6
_SHARES = (0.2, 0.2, 0.2, 0.2)
"""Of the calls, for each stage but the last, which takes the rest."""
_LONE_SHARE_WITHOUT_EVIDENCE = 0.03

Ask = Callable[[Condition, Sequence[int]], Awaitable[None]]
"""Plays a condition's seeds into the folder."""


class Stage(BaseModel):
    """Written down before it is asked. A fit made again, even with other rounding, then asks the same questions."""

    number: int
    attempts: int
    probes: list[Probe]

    @property
    def seeds(self) -> range:
        return range(self.number * _SEEDS_A_STAGE, self.number * _SEEDS_A_STAGE + math.ceil(len(self.probes) / _BLOCK))

    def block(self, seed: int) -> list[Probe]:
        start = seed % _SEEDS_A_STAGE * _BLOCK
        return self.probes[start : start + _BLOCK]


class _Words(BaseModel):
    said: list[Planted]


class Prober:
    """The probes of one subject in one folder."""

    def __init__(self, subject: Subject, folder: Path) -> None:
        self._subject = subject
        self._folder = folder
        self._sitting = lru_cache(maxsize=8)(lambda number, seed: Sitting(subject, subject.settings[number], seed))
        conditions = [Condition(subject.game, settings, {"": subject.model}).id for settings in subject.settings]
        self._name = digest(conditions).hex()[:12]

    async def ask(
        self, calls: int, known: Sequence[Seen], ask: Ask, say: Callable[[str], None]
    ) -> tuple[list[Seen], int]:
        """Return the probes' answers and their calls: at most `calls`, with retries and earlier runs counted."""
        seen: list[Seen] = []
        spent = 0
        for number in count():
            stage = self._stored(number)
            if stage is None and spent < calls:
                stage = await self._designed(number, calls, spent, [*known, *seen])
                self._store(stage)
            if stage is None:
                break
            done, taken = self._answers(stage)
            unasked = len(stage.probes) - len(done)
            if spent + taken + stage.attempts * unasked > calls:
                raise InputError(
                    f"{quote(self._folder)} holds a fit that was begun with more than {calls:,} calls; "
                    "give it as many again, or use another --journal"
                )
            if unasked:
                say(f"Stage {number + 1}: {len(stage.probes):,} probes, after {spent:,} of {calls:,} calls.")
                await ask(self._condition(stage), stage.seeds)
                done, taken = self._answers(stage)
            seen, spent = seen + done, spent + taken
        return seen, spent

    async def dry_run(self, calls: int) -> tuple[Condition, Sequence[int]]:
        """Make as many probes as have yet to be answered, like those that will be asked, to estimate their cost."""
        left, number = calls, 0
        while stored := self._stored(number):
            left = max(left - self._answers(stored)[1], 0)
            number += 1
        subject = self._subject
        noted = {tuple(subject.scope(settings).items()) for settings in subject.settings if self._has_notes(settings)}

        def note(post: Post, *_: object) -> str:
            return PLACEHOLDER if post.scope in noted else ""

        sample = await design(subject, draft(subject, []), note, 0, 200)
        stage = Stage(number=_SEEDS_A_STAGE, attempts=1, probes=list(islice(cycle(sample), left)))
        return self._condition(stage), stage.seeds

    def _has_notes(self, settings: Any) -> bool:
        _, response_model = Sitting(self._subject, settings, 0).board.question(0, {})
        return any("enum" not in field for field in response_model.model_json_schema()["properties"].values())

    async def _designed(self, number: int, calls: int, spent: int, seen: Sequence[Seen]) -> Stage:
        subject, left = self._subject, calls - spent
        share = _SHARES[number] if number < len(_SHARES) else 0
        if not number and not any(map(subject.twinning.has_evidence, subject.game.team)):
            share = _LONE_SHARE_WITHOUT_EVIDENCE
        # A stage leaves room for every retry that it could need. The last has no room, and so makes none.
        size = min(math.ceil(share * calls), left // ATTEMPTS)
        probes = await design(subject, draft(subject, seen) if number else None, own_notes(seen), number, size or left)
        return Stage(number=number, attempts=ATTEMPTS if size else 1, probes=probes)

    def _path(self, number: int) -> Path:
        return self._folder / f"probes-{self._name}-{number + 1}.json"

    def _stored(self, number: int) -> Stage | None:
        try:
            return Stage.model_validate_json(self._path(number).read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise InputError(f"{quote(self._path(number))} is damaged; delete it, and it is designed again") from None

    def _store(self, stage: Stage) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        write_whole(self._path(stage.number), stage.model_dump_json().encode())

    def _condition(self, stage: Stage) -> Condition:
        subject = self._subject
        own = Condition(subject.game, subject.settings[0], {"": subject.model})

        async def one(group: Group, index: int, probe: Probe) -> Planted:
            sitting, (agent,) = self._sitting(probe.settings, probe.seed), group.team.values()
            view, response_model = sitting.board.question(
                probe.node, dict(zip(sitting.reads(probe.node), probe.heard, strict=True))
            )
            if isinstance(agent, ModelAgent):
                agent = replace(agent, attempts=stage.attempts)
            elif isinstance(subject.model, str):
                agent = own.simulated(subject.model).seat(subject.settings[probe.settings], group.seed)
            answer = await agent.answer(
                Question("", Place(index, "probe", 0), view, response_model, group.seed, group.draw)
            )
            return Planted() if answer is None else sitting.board.words(answer)

        async def ask_block(group: Group) -> Outcome:
            said = await group.together(one(group, *probe) for probe in enumerate(stage.block(group.seed)))
            return Outcome({}, _Words(said=said))

        job = Job(ask_block, most_questions=lambda: math.ceil(len(stage.probes) / len(stage.seeds)))
        purpose = {"purpose": "twin probes", "probes": digest([self._name, stage.model_dump(mode="json")]).hex()}
        return Condition(
            subject.game, subject.settings[0], {next(iter(subject.game.team)): subject.model}, purpose, job
        )

    def _answers(self, stage: Stage) -> tuple[list[Seen], int]:
        """Read a stage's complete blocks, and count their calls. A simulated agent's answer counts as one."""
        seen, calls = [], 0
        with previewing(self._folder) as database:
            ledger = Ledger(database)
            for trial in (trial for trial in ledger.trials(self._condition(stage).id) if trial.status == COMPLETE):
                words = _Words.model_validate_json(ledger.record(trial.number)).said
                calls += trial.measures["calls"] or len(words)
                for probe, said in zip(stage.block(trial.seed), words, strict=True):
                    asked = self._sitting(probe.settings, probe.seed).situation(
                        probe.node, [h.labels for h in probe.heard]
                    )
                    seen.append(asked._replace(said=said, corrected=stage.attempts > 1))
        return seen, calls
