"""Edits: the changes that a patch makes to a trial. Each is written as a verb and its fields: `silence agent=3`."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field

from swarmlens.core.cones import Target
from swarmlens.core.validation import validate
from swarmlens.errors import InputError
from swarmlens.text import pick, quote

MAX_PATCH_CHARACTERS = 1_000_000


class Edit(BaseModel):
    """The base of a game's edits. A subclass's docstring is its help."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    verb: ClassVar[str]
    """Several kinds of edit can share a verb, and are then told apart by their fields."""

    def __str__(self) -> str:
        fields = self.model_dump(exclude_defaults=True)
        return " ".join([self.verb, *(f"{name}={shlex.quote(str(value))}" for name, value in fields.items())])

    @classmethod
    def usage(cls) -> str:
        fields = (
            f"{name}={name.upper()}" if field.is_required() else f"[{name}={name.upper()}]"
            for name, field in cls.model_fields.items()
        )
        return " ".join([cls.verb, *fields])

    def target(self) -> Target:
        """Return where the edit acts, from which its cone is found. By default it could change every answer."""
        return Target()


class Reseat(Edit):
    """Another model, or a simulated agent, plays this agent."""

    verb = "model"
    agent: int = Field(ge=0)
    to: str = Field(min_length=1)

    @property
    def role(self) -> str:
        return f"agent{self.agent}"

    def target(self) -> Target:
        return Target(self.agent, redrawn=True)


def parse_edits(patch: str, kinds: Sequence[type[Edit]]) -> tuple[Edit, ...]:
    """Read edits with semicolons between them. A value with spaces goes in quotes."""
    if len(patch) > MAX_PATCH_CHARACTERS:
        raise InputError(f"a patch can have at most {MAX_PATCH_CHARACTERS:,} characters")
    edits = []
    for typed, *assignments in _statements(patch):
        verb = pick("edit", typed, dict.fromkeys(kind.verb for kind in kinds))
        edits.append(_parse_edit([kind for kind in kinds if kind.verb == verb], assignments))
    return tuple(edits)


def _parse_edit(kinds: Sequence[type[Edit]], assignments: Sequence[str]) -> Edit:
    """Read the fields of one verb, as the first of its kinds that they fit."""
    verb, usage = kinds[0].verb, ", or ".join(kind.usage() for kind in kinds)
    known = dict.fromkeys(name for kind in kinds for name in kind.model_fields)
    values: dict[str, str] = {}
    for name, equals, value in (assignment.partition("=") for assignment in assignments):
        if not equals:
            raise InputError(f"cannot read {quote(name)}; write {usage}, with quotes around any spaces")
        if (field := pick(f"field of {verb}:", name, known)) in values:
            raise InputError(f"{field} is given twice in one edit; put a semicolon between edits")
        values[field] = value
    missing: list[str] = []
    for kind in kinds:
        if values.keys() <= kind.model_fields.keys():
            lacks = [name for name, field in kind.model_fields.items() if field.is_required() and name not in values]
            if not lacks:
                return validate(kind, values)
            missing += lacks
    problem = f"needs {missing[0]}" if missing else f"cannot take {' with '.join(values)}"
    raise InputError(f"the edit {verb} {problem}; write {usage}")


def _statements(patch: str) -> Iterator[list[str]]:
    words = shlex.shlex(patch, posix=True, punctuation_chars=";")
    words.whitespace_split, words.commenters = True, ""
    statement: list[str] = []
    try:
        for word in [*words, ";"]:
            if word.strip(";"):
                statement.append(word)
            elif statement:
                yield statement
                statement = []
    except ValueError:
        raise InputError(f"a quotation mark is left open in {quote(patch)}") from None


def spelled(edits: Iterable[Edit]) -> str | None:
    """Spell a patch in one way, so that it has one identity however it was typed."""
    return "; ".join(map(str, edits)) or None
