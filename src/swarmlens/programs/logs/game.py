"""An imported log as a game that can be read and never played."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from pydantic import BaseModel, TypeAdapter, ValidationError

from swarmlens.core.game import Game
from swarmlens.core.group import Group
from swarmlens.core.questions import Origin, Place
from swarmlens.core.results.samples import Overview, Row, Sample
from swarmlens.core.settings import Settings, Value
from swarmlens.core.trace import Event, Trace, in_words
from swarmlens.errors import InputError
from swarmlens.store.database import Damaged, reading
from swarmlens.store.ledger import Ledger

NOBODY = -1
TRIAL_NAME = "log_trial"
"""The column that holds what the log calls a trial."""
CANNOT_PLAY = (
    "an imported log cannot be patched or played again, since it holds what was said and not the program that would "
    "respond to a change; record that program with `swarmlens record`"
)


class Entry(NamedTuple):
    """One event as it is stored."""

    agent: int
    """NOBODY for a system message."""
    kind: str
    origin: Origin
    text: str
    reads: list[int] | None
    """None where the log has no prompt to infer them from."""
    to: list[int] | None = None
    """The recipients, or None for everyone."""
    time: str = ""
    model: str = ""
    prompt: str | None = None
    thinking: str = ""


ENTRY = TypeAdapter(Entry)


class LogSettings(Settings):
    templates: ClassVar[dict[str, str]] = {"system.txt": ""}

    file: str = ""
    log_hash: str = ""

    def identity(self) -> dict[str, Value]:
        """Leave out the file's name, so that a renamed copy is not imported twice."""
        return {"log_hash": self.log_hash}

    def idle(self) -> dict[str, str]:
        return {"prompts": "a game"}

    def columns(self) -> dict[str, Value]:
        return {"file": self.file, "log_hash": self.log_hash, "prompts": "default"}


class Log(BaseModel):
    """The record of one trial. Its entries lie in a table of their own, so that they are never all in memory."""

    agents: list[int] | list[str]
    entries: int

    def trace(self, folder: Path, trial: int) -> Trace:
        # NOBODY takes the last name.
        return Trace(partial(self._events, folder, trial), private=("thinking",), names=[*self.agents, "system"])

    def _events(self, folder: Path, trial: int) -> Iterator[Event]:
        speakers = [name if isinstance(name, str) else f"agent {name}" for name in (*self.agents, "system")]
        mail = _Mail()
        with reading(folder) as database:
            for number, data in enumerate(Ledger(database).log_entries(trial)):
                entry = self._checked(number, data)
                # What has been sent to an agent waits for its next turn, and a tool's result is none.
                is_turn = entry.origin in ("agent", "tool call")
                possible = mail.collect(entry.agent, wanted=entry.reads is None) if is_turn else ()
                mail.send(number, entry)
                said, notes = {"text": entry.text}, []
                whole = said | {"thinking": entry.thinking} if entry.thinking else said
                if entry.to is not None:
                    notes.append(f"[to {', '.join(speakers[agent] for agent in entry.to) or 'no agent who speaks'}]")
                if entry.time:
                    notes.append(f"[at {entry.time}]")
                if entry.model:
                    notes.append(f"[by {entry.model}]")
                yield Event(
                    entry=number,
                    place=Place(entry.agent, entry.kind, number),
                    output=whole,
                    delivered=whole,
                    text=in_words(said),
                    reads=possible if entry.reads is None else entry.reads,
                    speaker=speakers[entry.agent],
                    remarks=" ".join(notes),
                    origin=entry.origin,
                    basis="possible" if entry.reads is None else "inferred",
                    prompt=entry.prompt,
                )

    def _checked(self, number: int, data: str) -> Entry:
        try:
            entry = ENTRY.validate_json(data)
        except ValidationError:
            raise Damaged("an entry of a log cannot be read") from None
        named = (entry.to or ()) if entry.agent == NOBODY else (entry.agent, *(entry.to or ()))
        has_agents = all(0 <= agent < len(self.agents) for agent in named)
        if number >= self.entries or not has_agents or not all(0 <= read < number for read in entry.reads or ()):
            raise Damaged("an entry of a log refers to one that it does not have")
        return entry


class _Mail:
    """What each agent could have seen since it last spoke. As in a chat, its own last message stands for all before."""

    def __init__(self) -> None:
        self._to_all = array("i")
        self._collected: dict[int, int] = {}
        """For each agent, how many of the messages to all came before its last one."""
        self._to_one: defaultdict[int, array[int]] = defaultdict(partial(array, "i"))

    def collect(self, agent: int, wanted: bool) -> Sequence[int]:
        start, direct = self._collected.get(agent, 0), self._to_one.pop(agent, ())
        self._collected[agent] = end = len(self._to_all)
        if not wanted:
            return ()
        # In a large swarm that talks in one room, a list for each message would take most of the time.
        if not direct and start < end and self._to_all[-1] - self._to_all[start] == end - start - 1:
            return range(self._to_all[start], self._to_all[-1] + 1)
        return sorted([*direct, *self._to_all[start:]])

    def send(self, number: int, entry: Entry) -> None:
        if entry.to is None:
            self._to_all.append(number)
            return
        for agent in {entry.agent, *(entry.to or ())}:
            self._to_one[agent].append(number)


async def _play(settings: LogSettings, group: Group) -> Log:
    raise InputError(CANNOT_PLAY)


def _contents(samples: Sequence[Sample[LogSettings, Log]]) -> Iterator[Row]:
    for sample in samples:
        trials: list[Any] = list(sample.trials.values())
        yield {
            "file": sample.settings.file,
            "messages": sum(trial["messages"] for trial in trials),
            "with_prompts": sum(trial["with_prompts"] for trial in trials),
            "most_agents": max(trial["agents"] for trial in trials),
            "condition": sample.summary["condition"],
        }


_CAPTION = "Where a message has a prompt, its reads are inferred from words. Elsewhere they were only possibly seen."
GAME: Game[LogSettings, Log] = Game(
    name="imported-log",
    version=1,
    settings=LogSettings,
    play=_play,
    measures=(),
    team={},
    simulated={},
    record=Log,
    description="No game was played here. These are the messages in the logs, with what each agent had read.",
    overviews={"logs": Overview("The logs", _CAPTION, _contents, headline=True)},
)
