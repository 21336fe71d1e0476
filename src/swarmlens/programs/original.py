"""A recorded run as the guide to a later one: which call is which, what a patch holds fixed, and what has varied."""

import json
import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from swarmlens.core.edits import Edit
from swarmlens.core.questions import Place
from swarmlens.programs.record import CallNote, ProgramRecord
from swarmlens.programs.requests import Contents, Ignored, ProgramRequest
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal
from swarmlens.text import quote

_CONTEXT = 40
"""The characters shown on each side of a difference."""


@dataclass(frozen=True)
class AllBut:
    """A cone that is every place but some, since a changed program can make calls that the original never did."""

    held: frozenset[Place]

    def __contains__(self, place: object) -> bool:
        return place not in self.held


class Original:
    def __init__(
        self, folder: Path, trial: int, record: ProgramRecord, more_patterns: Sequence[str], only_checking: bool
    ) -> None:
        self.record = record
        self.only_checking = only_checking
        """Whether the later run is only compared with this one, and never stored."""
        self.ignored = Ignored([*record.ignored, *more_patterns])
        self._folder, self._trial = folder, trial

    def find(self, request: str, count: int) -> CallNote | None:
        """Return the recorded call that had this request, for the same time."""
        return self._notes.get((request, count))

    @cached_property
    def _notes(self) -> dict[tuple[str, int], CallNote]:
        if self.ignored.patterns == self.record.ignored:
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

    def what_varied(self, request: ProgramRequest, matched: Sequence[CallNote]) -> str:
        """Say how a request differs from the most alike of the recorded ones that this run has not yet made."""
        seen = {note.place for note in matched}
        left = [note for note in self.record.calls if note.place not in seen and note.sent in self._contents]
        if not left:
            return "the program made more calls than were recorded"
        now = self._spell(request.sender, request.contents)
        recorded = (self._spell(note.sender, self._contents[note.sent]) for note in left)
        then = max(recorded, key=lambda text: sum(_shared_ends(text, now)))
        start, _ = _shared_ends(then, now)
        old, new = (quote(text[max(start - _CONTEXT, 0) : start + _CONTEXT]) for text in (then, now))
        return (
            f"a request has {new} where the recorded one has {old}. If that is a time, an id or the like, add "
            "--ignore with a regular expression that matches it"
        )

    def _spell(self, sender: Sequence[str], contents: Contents) -> str:
        lines = [*sender, json.dumps(contents.options, sort_keys=True), contents.tools or ""]
        for message in contents.messages:
            lines += [f"{message.role}: {message.text}", *message.pictures, message.native or ""]
        spelled: str = self.ignored.remove("\n".join(filter(None, lines)))
        return spelled


def _shared_ends(one: str, other: str) -> tuple[int, int]:
    """Return how many characters two texts share at their start, and then at their end."""
    start = len(os.path.commonprefix([one, other]))  # noqa: RUF071 (these are no paths)
    return start, len(os.path.commonprefix([one[start:][::-1], other[start:][::-1]]))  # noqa: RUF071
