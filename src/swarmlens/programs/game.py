"""A program as one more game, so that the runner, the store, the statistics and the report all serve it."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, Self

from swarmlens.core.game import Game
from swarmlens.core.group import Group
from swarmlens.core.model_agent import TALLIES
from swarmlens.core.results.samples import Measure, Overview, Row, Sample
from swarmlens.core.settings import Value
from swarmlens.defences.guard import COUNTS
from swarmlens.defences.playing import defended, with_counts
from swarmlens.errors import InputError
from swarmlens.models.routes import AS_REQUESTED
from swarmlens.programs.models import TOKEN_CAP
from swarmlens.programs.original import Original
from swarmlens.programs.outcome import ENDED_WELL, PASSED
from swarmlens.programs.program import JUDGE, ROLE, Program, widest_ranges
from swarmlens.programs.record import ProgramRecord
from swarmlens.programs.settings import ProgramSettings, settings_with
from swarmlens.programs.statements import stored_stakes
from swarmlens.store.journal import Call, Reply
from swarmlens.store.ledger import Ledger

NAME = "program"
IN_A_PROGRAM = (
    "In a program, drop and replace change only later prompts: a reply that the program parsed, a tool call and a "
    "paraphrase still act."
)
NEEDS_COMMAND = (
    "this runs the recorded program again, and a command is never taken from a folder; state it after two dashes, "
    "as in -- python team.py (in Python, command=)"
)
_PASSED = Measure(
    PASSED,
    headline=True,
    definition="Whether a run passed its check and its judge, or with neither, whether the program reported success.",
)
_PRINTED = "A number that the program printed in the JSON object that ended its output."


@dataclass(frozen=True, kw_only=True)
class ProgramGame(Game[ProgramSettings, ProgramRecord]):
    is_program = True
    program: Program | None = None
    """None when a folder is only being read."""

    def following(self, trial: int, record: ProgramRecord, only_checking: bool = False) -> Self:
        if self.program is None:
            return self
        return self.guided_by(Original(self.program.folder, trial, record, self.program.ignore, only_checking))

    def guided_by(self, original: Original) -> Self:
        play = partial(_play, self.program, original)
        return defended(replace(self, play=play, cone=lambda _, __, edits: original.cone(edits)))

    def with_stored_measures(self, ledger: Ledger) -> Self:
        ranges = widest_ranges(ledger.labels_named("ranges"))
        names = dict.fromkeys([PASSED, *(name for name in ledger.measure_names() if name not in (*TALLIES, *COUNTS))])
        printed = [Measure(name, *ranges.get(name, (0, 1)), definition=_PRINTED) for name in names if name != PASSED]
        shares = [measure.name for measure in printed if measure.name not in ranges]
        # That a program did not crash is no outcome, if it also prints one.
        main = shares[0] if shares and _passed_is_only_exit_status(ledger) else PASSED
        measures = [measure._replace(headline=True, main=measure.name == main) for measure in (_PASSED, *printed)]
        stakes = stored_stakes(ledger, names)
        return replace(self, measures=measures, measure=with_counts(partial(_measure, list(names))), stakes=stakes)

    def placed(self, record: ProgramRecord, calls: list[tuple[Call, Reply]]) -> list[tuple[Call, Reply]]:
        places = {(note.sent, note.draw): note.place._asdict() for note in record.calls}
        moved = []
        for call, reply in calls:
            address = call.address._replace(**places.get((call.address.kind, call.address.draw), {}))
            moved.append((call._replace(address=address), reply))
        return moved

    def comparable(self, one: ProgramRecord, other: ProgramRecord) -> tuple[str, str]:
        """Leave out all that depends on which of several calls arrived first, and what the program printed."""

        def spell(record: ProgramRecord) -> str:
            said = [(turn.place, turn.answer, turn.edited_from) for turn in record.turns]
            return json.dumps(sorted(said, key=itemgetter(0)))

        return spell(one), spell(other)


def program_game(names: Iterable[str], program: Program | None) -> ProgramGame:
    """Return the game of a command with these placeholders. With no program, its folder can only be read."""
    game = ProgramGame(
        name=NAME,
        version=1,
        description="An outside program, whose calls to models were recorded by a proxy. Who read what is inferred.",
        settings=settings_with(names, program),
        play=partial(_play, program, None),
        measures=[_PASSED],
        team={ROLE: AS_REQUESTED, JUDGE: ROLE},
        simulated={},
        token_cap=TOKEN_CAP,
        overviews={"runs": _RUNS},
        record=ProgramRecord,
        measure=partial(_measure, [PASSED]),
        trace=lambda settings, group, record: record.narrated(),
        program=program,
        trials_at_once=program.jobs if program else None,
    )
    return defended(game)


def stored_program(designs: Sequence[Mapping[str, Any]], program: Program | None = None) -> ProgramGame:
    """Return the game that a folder's designs describe."""
    fixed = {*ProgramSettings.model_fields, "prompts_hash", "files_hash", "defence_hash"}
    names = dict.fromkeys(name for design in designs for name in design["settings"] if name not in fixed)
    return program_game(names, program)


async def _play(
    program: Program | None, original: Original | None, settings: ProgramSettings, group: Group
) -> ProgramRecord:
    from swarmlens.programs.playing import Run  # Reading a folder needs no server.

    if program is None:
        raise InputError(NEEDS_COMMAND)
    if group.is_dry_run:
        raise InputError("a program acts on the replies that it gets, so it is never run on made-up ones")
    return await Run(program, original, settings, group).play()


def _passed_is_only_exit_status(ledger: Ledger) -> bool:
    """Say whether `passed` adds nothing to how the runs ended, as it does with a check, a judge or a printed value."""
    designs = ledger.designs()
    if any(design["settings"].get("check") or design["settings"].get("judge") for design in designs.values()):
        return False
    measured = (trial.measures for condition in designs for trial in ledger.complete(condition))
    return all(each.get(PASSED) == (each.get("ending") == ENDED_WELL) for each in measured)


def _measure(names: Sequence[str], settings: ProgramSettings, record: ProgramRecord) -> dict[str, Value]:
    return dict.fromkeys(names) | record.measures


def _runs(samples: Sequence[Sample[ProgramSettings, ProgramRecord]]) -> Iterator[Row]:
    for sample in samples:
        trials = list(sample.trials.values())
        endings = Counter(trial["ending"] for trial in trials)
        row: Row = {"condition": sample.summary["condition"]}
        row["settings"] = ", ".join(f"{name}={value}" for name, value in sample.swept.items()) or "as recorded"
        row["endings"] = ", ".join(f"{ending} ({count:,})" for ending, count in endings.most_common())
        for label in ("models", "replaced", "unapplied", "unserved", "unread"):
            if found := sorted({trial[label] for trial in trials if trial.get(label)}):
                row[label] = "; ".join(found)
        yield row


_RUNS = Overview(
    "Runs of the program",
    "How the runs ended and which models answered, with any that --model replaced and any request that was not served.",
    _runs,
    headline=True,
)
