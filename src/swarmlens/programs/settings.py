"""The settings of a recorded program: which program it is, and the values that are filled into its command."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from pydantic import create_model

from swarmlens.core.edits import Edit, Reseat
from swarmlens.core.generic_edits import Drop, GenericEdit, Replace
from swarmlens.core.settings import Source, Value
from swarmlens.defences.settings import DefenceSettings
from swarmlens.errors import InputError
from swarmlens.programs.outcome import TEMPLATES
from swarmlens.programs.program import JUDGE, ROLE, Program
from swarmlens.programs.record import ProgramRecord
from swarmlens.programs.workspace import Manifest

MANIFEST = "manifest"


class ProgramSettings(DefenceSettings):
    templates: ClassVar[Mapping[str, str]] = TEMPLATES
    program: ClassVar[Program | None] = None
    """None when a folder is only being read."""

    command: str = ""
    """For readers. It is never run."""
    command_hash: str = ""
    check: str | None = None
    judge: str | None = None
    files: Source = Source("this folder")

    @property
    def manifest(self) -> Manifest:
        manifest: Manifest = json.loads(self.files.files[MANIFEST])
        return manifest

    def values(self) -> dict[str, Value]:
        """Return what is filled into the command."""
        return {name: value for name, value in self if name not in ProgramSettings.model_fields and value is not None}

    def seated_roles(self) -> Sequence[str]:
        return [ROLE, JUDGE] if self.judge else [ROLE]

    def has_data_of(self, stored: Mapping[str, Value]) -> bool:
        return self.difference() is None

    def difference(self) -> str | None:
        """Say how the program that the user has stated differs from the one that these settings were recorded with."""
        if self.program is None:
            return None
        if self.program.columns["command_hash"] != self.command_hash:
            check = f"with --check {self.check!r}" if self.check else "with no --check"
            return f"the recorded command is `{self.command}`, {check}"
        return self.program.workspace.change_since(self.manifest)

    def validate_edits(self, edits: Sequence[Edit], seed: int, record: Any = None) -> None:
        """Refuse an edit that cannot act on a recorded run, before the program is run to find that out."""
        if not isinstance(record, ProgramRecord):
            return
        for edit in edits:
            if isinstance(edit, GenericEdit | Reseat) and not any(edit.target().matches(t.place) for t in record.turns):
                raise InputError(f"{edit}: this trial has no such call; `swarmlens show` numbers its agents and steps")
            if isinstance(edit, Replace) and edit.field not in (None, "text"):
                raise InputError(f"{edit}: a program's message has no fields; leave field out")
            if isinstance(edit, Drop | Replace) and not _has_reader(edit, record):
                raise InputError(
                    f"{edit}: those words are found in no later request of such a reader, so nothing would change. A "
                    "paraphrase and an answer of under three words are never found; try resample or instruct"
                )


def _has_reader(edit: Drop | Replace, record: ProgramRecord) -> bool:
    reads = [(record.turns[read].place, turn.agent) for turn in record.turns for read in turn.reads or ()]
    if isinstance(edit, Drop):
        return any(edit.hides(source, reader) for source, reader in reads)
    return any(edit.hits(source) for source, _ in reads)


def settings_with(names: Iterable[str], program: Program | None) -> type[ProgramSettings]:
    """Return the settings of a command that has these placeholders."""
    fields: dict[str, Any] = dict.fromkeys(names, (Any, None))
    settings = create_model("ProgramSettings", __base__=ProgramSettings, **fields)
    settings.program = program
    return settings
