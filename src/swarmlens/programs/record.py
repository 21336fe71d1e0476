"""The record of one run of a program. Like that of a user's game, it can be read without the program."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel, Field

from swarmlens.core.questions import Place
from swarmlens.core.record import Record
from swarmlens.core.trace import Event, Narration

CALL, EMBEDDING = "call", "embedding"
"""The kinds of place. An embedding is no message, so it is in the journal and not in the trace."""


@dataclass(kw_only=True, slots=True)  # Its fields are set as a call goes on, which is slow in a pydantic model.
class CallNote:
    """What a later run needs in order to know a call again, in whatever order the calls then arrive."""

    place: Place
    sender: list[str]
    request: str
    """The hash of the request as the program wrote it."""
    count: int
    """How many replies to that same request came before."""
    began: int
    """How many calls had ended when it arrived."""
    ended: int = 0
    """How many had ended before it did."""
    agent: str = ""
    """What told its agent from the others."""
    opens: bool = False
    """Whether it starts a conversation, in that it holds no earlier turn of the model's."""
    edited: bool = False
    sent: str = ""
    """The kind in its address in the journal, which is the hash and the count of the request as it was sent."""
    draw: int = 0
    model: str = ""


class AgentNote(BaseModel):
    number: int
    quotes_others: bool
    """Whether it is known by a system prompt that holds another's words, so that an edit can change that prompt."""


class ProgramRecord(Record):
    calls: list[CallNote] = Field(default_factory=list)
    """In order of arrival."""
    agents: dict[str, AgentNote] = Field(default_factory=dict)
    held: list[Place] | None = None
    """In a replicate of a patch, the places outside its cone."""
    ignored: list[str] = Field(default_factory=list)
    timeout: float | None = None
    max_output: int | None = None

    def narrated(self) -> Iterator[Event | Narration]:
        for item in super().narrated():
            yield item._replace(basis="inferred") if isinstance(item, Event) else item

    def in_order(self, ranks: Mapping[Place, float]) -> Self:
        """Return the record with its turns in order of rank, as far as each still comes after all that it read."""
        raised: list[float] = []
        for turn in self.turns:
            own = ranks.get(turn.place, raised[-1] if raised else 0)
            raised.append(max([own, *(raised[read] for read in turn.reads or ())]))
        order = sorted(range(len(raised)), key=raised.__getitem__)
        entries = {old: new for new, old in enumerate(order)}
        turns = [self.turns[old] for old in order]
        for turn in turns:
            turn.reads = sorted(entries[read] for read in turn.reads or ())
        narration = sorted(((entries.get(old, old), text) for old, text in self.narration), key=lambda line: line[0])
        return self.model_copy(update={"turns": turns, "narration": narration})
