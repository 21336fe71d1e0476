"""Bringing logs into a study folder. Each file becomes a condition, and each of its trials a complete trial."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from swarmlens.core.model_agent import TALLIES
from swarmlens.errors import InputError
from swarmlens.native import seldom_collecting
from swarmlens.programs.logs.columns import listed
from swarmlens.programs.logs.game import ENTRY, GAME, TRIAL_NAME, Log, LogSettings
from swarmlens.programs.logs.reads import EntryMaker
from swarmlens.programs.logs.staging import StagedLog
from swarmlens.runner.condition import Condition
from swarmlens.store.database import Database, previewing, writing
from swarmlens.store.ledger import COMPLETE, Heading, Ledger, pack
from swarmlens.text import fold, how_many, printable, quote

_MOST_NAMED = 5
_HEADING = Heading(GAME.name, "Imported logs", "Swarms that ran elsewhere. They can be read, and not played again.")


class ImportedLog(NamedTuple):
    """What the folder gained from one file. It gains no trials or messages if it had the file already."""

    file: str
    condition: str
    trials: int
    messages: int
    with_prompts: int
    """The messages whose reads are inferred. Those of the others were only possibly seen."""
    strangers: list[str]
    """Some recipients who never speak, such as a channel. No agent is taken to have seen what only they were sent."""
    lookalikes: list[tuple[str, str]]
    """Some pairs of agents whose names differ only in case, accents or punctuation. They are kept apart."""
    with_thinking: int
    """The messages whose thinking is kept apart from what they said."""
    columns: dict[str, str]
    """A table's own name for each of our columns that was read from it."""
    left_out: list[str]
    """A table's columns that were not read."""
    other_rows: int
    """A table's rows that were left out because they have no text."""
    first_other_row: str

    def __str__(self) -> str:
        if not self.trials:
            return f"{self.file}: the folder has this log already, as condition {self.condition}."
        trials = how_many(self.trials, "trial")
        lines = [f"{self.file}: added {trials} and {self.messages:,} messages, as condition {self.condition}."]
        if self.columns:
            used = ", ".join(printable(f"{ours}={theirs}") for ours, theirs in self.columns.items())
            lines.append(f"  Columns used: {used}. Left out: {listed(self.left_out)}.")
        if self.other_rows:
            rows = how_many(self.other_rows, "row")
            lines.append(f"  Left out {rows} with no text, starting with {self.first_other_row}.")
        if self.with_thinking:
            lines.append(f"  The thinking in {how_many(self.with_thinking, 'message')} is kept as a private note.")
        if without := self.messages - self.with_prompts:
            lines.append(f"  With no prompt for {without:,} of them, it is only known what those possibly saw.")
        if self.columns.get("agent") == "role" and "name" in self.left_out:
            lines.append("  WARNING: all who share a role are one agent here; --column agent=name keeps them apart.")
        if self.strangers:
            names = ", ".join(map(quote, self.strangers))
            lines.append(f"  WARNING: some recipients never speak ({names}), so nobody saw what was sent only to them.")
        for one, other in self.lookalikes:
            lines.append(f"  WARNING: {quote(one)} and {quote(other)} are taken to be two agents.")
        return "\n".join(lines)


def import_files(paths: Sequence[Path], folder: Path, columns: Mapping[str, str]) -> list[ImportedLog]:
    """Add logs to a folder. Every file is read to its end first, so a fault in any leaves the folder as it was."""
    with previewing(folder) as database:
        held = database.sql.execute("SELECT game FROM study WHERE game != ?", (GAME.name,)).fetchone()
    if held:
        raise InputError(f"{quote(folder)} holds the game {held[0]}; import logs into a folder of their own")
    # With no name, a database lies in a file that the system removes however the process ends.
    with closing(sqlite3.connect("")) as scratch, seldom_collecting(200_000):
        staged = [StagedLog(scratch, path, columns) for path in paths]
        with writing(folder) as database:
            return [_store(database, log) for log in staged]


def _store(database: Database, log: StagedLog) -> ImportedLog:
    ledger, name = Ledger(database), printable(log.path.name)
    condition = Condition(GAME, LogSettings(file=name, log_hash=log.hash), {})
    seeds = _as_numbers(list(log.trials)) or list(log.trials.values())
    ledger.plan(_HEADING, {condition.id: condition.store(database)}, seeds)
    stored = {trial.seed: trial for trial in ledger.trials(condition.id)}
    gained, strangers, names = Counter[str](), set[str](), dict[str, None]()
    for (trial_name, index), seed in zip(log.trials.items(), seeds, strict=True):
        if stored[seed].status == COMPLETE:
            continue
        agents = log.agents(index)
        numbers = sorted(_as_numbers(agents))
        maker = EntryMaker([str(number) for number in numbers] or agents, log.has_prompts)
        counts = Counter(messages=0, with_prompts=0)
        ledger.put_log_entries(stored[seed].number, _counted(maker, log, index, counts))
        measures = {TRIAL_NAME: trial_name, "agents": len(agents), **counts, **dict.fromkeys(TALLIES, 0)}
        record = Log(agents=numbers or agents, entries=counts["messages"])
        ledger.finish(stored[seed].number, json.dumps(measures), pack(record.model_dump_json().encode()))
        gained.update(counts, trials=1)
        strangers |= maker.strangers
        names.update(dict.fromkeys(agents))
    ledger.count(trial.number for trial in stored.values())
    added = gained["trials"], gained["messages"], gained["with_prompts"]
    return ImportedLog(
        name,
        condition.id,
        *added,
        strangers=sorted(strangers)[:_MOST_NAMED],
        lookalikes=sorted(_lookalikes(names))[:_MOST_NAMED],
        with_thinking=log.with_thinking,
        **log.reading._asdict(),
    )


def _lookalikes(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    firsts: dict[str, str] = {}
    for name in names:
        if (first := firsts.setdefault(fold(name).strip(".,:"), name)) != name:
            yield first, name


def _counted(maker: EntryMaker, log: StagedLog, trial: int, counts: Counter[str]) -> Iterator[str]:
    for entry in maker.entries(log.messages(trial)):
        counts["messages"] += 1
        counts["with_prompts"] += log.has_prompts and entry.reads is not None
        yield ENTRY.dump_json(entry).decode()


def _as_numbers(names: list[str]) -> list[int]:
    """Return the numbers that these names spell, or none unless they all do."""
    numbers = [int(name) for name in names if name.isdecimal() and len(name) <= 15]
    return numbers if list(map(str, numbers)) == names else []
