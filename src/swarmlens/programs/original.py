"""A recorded run as the guide to a later one: which call is which, what a patch holds fixed, and what has varied."""

import json
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from swarmlens.core.edits import Edit
from swarmlens.core.questions import Place
from swarmlens.core.settings import Value
from swarmlens.errors import CheckFailed
from swarmlens.programs.record import CALL, AgentNote, CallNote, ProgramRecord
from swarmlens.programs.requests import Contents, Ignored, ProgramRequest
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal
from swarmlens.text import as_typed, how_many, quote

_CONTEXT = 40
"""The characters shown on each side of a difference."""
_MONTH = r"(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DATE_OR_TIME = re.compile(
    rf"\d{{1,4}}([-/.]\d{{1,2}}[-/.]\d{{1,4}}|(:\d\d){{1,2}}(\.\d+)?( ?[AP]M)?)|\b\d{{10}}(\.\d+|\d{{3}})?\b"
    rf"|\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun)([a-z]*day)?\b|\b{_MONTH} +\d\d?\b|\b\d\d? {_MONTH}"
)
_CURES = (
    "If a time or an id varies in its requests, add --ignore with a regular expression for it. If it makes random "
    "choices, seed them from SWARMLENS_SEED and record it again. If you have edited code outside its folder or changed "
    "its environment, undo that"
)
_TOO_LATE = (
    "A pattern that is given after recording does not apply to a request that a defence or a patch had changed, so "
    "record with --ignore in another folder"
)


class Departure(CheckFailed):
    """A run has not repeated the original."""

    def __init__(self, cause: str, signs: Collection[str], cure: str = _CURES, later: Collection[str] = ()) -> None:
        """`signs` identify what first differed, and `later` what differed just after it."""
        super().__init__(f"the program does not repeat its recorded run: {cause}. {cure}")
        self.cause, self._first, self._all = cause, {*signs}, {*signs, *later}
        self.is_by_clock = False
        """Whether only a date or a time differed."""

    def is_like(self, other: "Departure") -> bool:
        """Say whether two runs departed in the same way, in whichever order their calls arrived."""
        return bool(self._first & other._all and other._first & self._all)


@dataclass(frozen=True)
class AllBut:
    """A cone that is every place but some, since a changed program can make calls that the original never did."""

    held: frozenset[Place]

    def __contains__(self, place: object) -> bool:
        return place not in self.held


class Original:
    def __init__(
        self,
        folder: Path,
        trial: int,
        record: ProgramRecord,
        more_patterns: Sequence[str],
        only_checking: bool,
        is_probe: bool = False,
    ) -> None:
        self.record = record
        self.only_checking = only_checking
        """Whether the later run is only compared with this one, and never stored."""
        self.is_probe = is_probe
        """Whether the later run only shows if the program has changed, which its judge has no part in."""
        self.ignored = Ignored([*record.ignored, *more_patterns])
        self._folder, self._trial = folder, trial
        self._has_new_patterns = self.ignored.patterns != record.ignored

    @property
    def can_be_followed(self) -> bool:
        """Whether the patterns apply to every call. An edited request is not stored as the program wrote it."""
        return not (self._has_new_patterns and any(note.edited for note in self.record.calls))

    @property
    def agents(self) -> dict[str, AgentNote]:
        return {self._agent_now.get(agent, agent): note for agent, note in self.record.agents.items()}

    @property
    def places(self) -> dict[str, list[Place]]:
        """Each agent's calls, in order of arrival."""
        places = defaultdict(list)
        for note in (note for note in self.record.calls if note.place.kind == CALL):
            places[self._agent_now.get(note.agent, note.agent)].append(note.place)
        return places

    @cached_property
    def _agent_now(self) -> dict[str, str]:
        """What tells each recorded agent from the others, if new patterns may have changed that."""
        if not self._has_new_patterns:
            return {}
        known = (note for note in self.record.calls if not note.edited and note.sent in self._contents)
        return {note.agent: self._contents[note.sent].agent(note.sender, self.ignored) for note in known}

    def find(self, request: str, count: int) -> CallNote | None:
        """Return the recorded call that had this request, for the same time."""
        return self._notes.get((request, count))

    @cached_property
    def _notes(self) -> dict[tuple[str, int], CallNote]:
        if not self._has_new_patterns:
            return {(note.request, note.count): note for note in self.record.calls}
        # The user has learnt what varies only after recording, so the stored requests are hashed again.
        notes, counts = {}, Counter[str]()
        for note in self.record.calls:
            contents = None if note.edited else self._contents.get(note.sent)
            request = contents.hash(note.sender, self.ignored) if contents else note.request
            notes[request, counts[request]] = note
            counts[request] += 1
        return notes

    @cached_property
    def _contents(self) -> dict[str, Contents]:
        """The requests as they were sent, by the kind in their addresses."""
        found = {}
        with reading(self._folder) as database:
            journal = Journal(database)
            for call, _ in journal.calls(self._trial):
                options = {name: value for name, value in json.loads(call.parameters).items() if name != "model"}
                messages = [link.message for link in journal.histories.links(call.history)]
                found[call.address.kind] = Contents(options, call.tools, messages)
        return found

    def cone(self, edits: Sequence[Edit]) -> AllBut:
        """Return all but the calls that the program made before it had the reply at which the edits start."""
        if self.record.held is not None:
            return AllBut(frozenset(self.record.held))
        targets, calls = [edit.target() for edit in edits], self.record.calls
        if any(target.agent is None for target in targets):
            return AllBut(frozenset())
        aimed_at = (note for note in calls if any(target.matches(note.place) for target in targets))
        first = min((note.ended for note in aimed_at), default=math.inf)
        earlier = (note.place for note in calls if note.began <= first)
        redrawn = [target for target in targets if target.redrawn]
        return AllBut(frozenset(place for place in earlier if not any(target.matches(place) for target in redrawn)))

    def missed(self, request: ProgramRequest, matched: Sequence[CallNote], later: Collection[str]) -> Departure:
        """Return the error for a request that was not recorded. `later` has the hashes of any that followed it."""
        now = self._spell(request.sender, request.contents)
        then = self._most_alike(now, matched)
        cause = "the program made more calls than were recorded" if then is None else _difference(then, now)
        departure = Departure(cause, [request.hash], _CURES if self.can_be_followed else _TOO_LATE, later)
        departure.is_by_clock = then is not None and _DATE_OR_TIME.sub("", then) == _DATE_OR_TIME.sub("", now)
        return departure

    def check_outcome(self, matched: Sequence[CallNote], measures: Mapping[str, Value], names: Collection[str]) -> None:
        """Raise `Departure` if a run that has ended left out a recorded call, or differs in a named measure."""
        made, recorded = (sum(note.place.kind == CALL for note in notes) for notes in (matched, self.record.calls))
        stored = self.record.measures
        changes = [
            f"{name} is {_spelled(measures.get(name))} where {_spelled(stored.get(name))} was recorded"
            for name in names
            if measures.get(name) != stored.get(name)
        ]
        if made < recorded:
            changes.insert(0, f"the program made {how_many(made, 'call')} where {recorded:,} were recorded")
        if changes:
            raise Departure(changes[0], changes)

    def _most_alike(self, now: str, matched: Sequence[CallNote]) -> str | None:
        """Return the recorded request that is most like this one, of those that this run has not yet made."""
        seen = {note.place for note in matched}
        left = [note for note in self.record.calls if note.place not in seen and note.sent in self._contents]
        recorded = (self._spell(note.sender, self._contents[note.sent]) for note in left)
        return max(recorded, key=lambda text: sum(_shared_ends(text, now)), default=None)

    def _spell(self, sender: Sequence[str], contents: Contents) -> str:
        lines = [*sender, json.dumps(contents.options, sort_keys=True), contents.tools or ""]
        for message in contents.messages:
            lines += [f"{message.role}: {message.text}", *message.pictures, message.native or ""]
        spelled: str = self.ignored.remove("\n".join(filter(None, lines)))
        return spelled


def _difference(then: str, now: str) -> str:
    start, _ = _shared_ends(then, now)
    old, new = (quote(text[max(start - _CONTEXT, 0) : start + _CONTEXT]) for text in (then, now))
    return f"a request has {new} where the recorded one has {old}"


def _spelled(value: Value) -> str:
    return "nothing" if value is None else as_typed(value)


def _shared_ends(one: str, other: str) -> tuple[int, int]:
    """Return how many characters two texts share at their start, and then at their end."""
    start = len(os.path.commonprefix([one, other]))  # noqa: RUF071 (these are no paths)
    return start, len(os.path.commonprefix([one[start:][::-1], other[start:][::-1]]))  # noqa: RUF071
