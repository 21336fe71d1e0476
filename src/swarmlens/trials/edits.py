"""Edits: the changes that a patch makes to a trial. Each is written as a verb and its fields: `silence agent=3`."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field

from swarmlens.errors import InputError
from swarmlens.text import pick, quote
from swarmlens.trials.validation import validate

MAX_PATCH_CHARACTERS = 1_000_000


class Edit(BaseModel):
    """The base of a game's edits. A subclass's docstring is its help."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    verb: ClassVar[str]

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


class Reseat(Edit):
    """Another model, or a simulated agent, plays this agent."""

    verb = "model"
    agent: int = Field(ge=0)
    to: str = Field(min_length=1)

    @property
    def role(self) -> str:
        return f"agent{self.agent}"


def parse_edits(patch: str, kinds: Sequence[type[Edit]]) -> tuple[Edit, ...]:
    """Edits with semicolons between them. A value with spaces goes in quotes."""
    if len(patch) > MAX_PATCH_CHARACTERS:
        raise InputError(f"a patch can have at most {MAX_PATCH_CHARACTERS:,} characters")
    by_verb = {kind.verb: kind for kind in kinds}
    edits = []
    for verb, *assignments in _statements(patch):
        kind = by_verb[pick("edit", verb, by_verb)]
        values: dict[str, str] = {}
        for name, equals, value in (assignment.partition("=") for assignment in assignments):
            if not equals:
                raise InputError(f"cannot read {quote(name)}; write {kind.usage()}, with quotes around any spaces")
            if (field := pick(f"field of {kind.verb}:", name, kind.model_fields)) in values:
                raise InputError(f"{field} is given twice in one edit; put a semicolon between edits")
            values[field] = value
        for name in (name for name, field in kind.model_fields.items() if field.is_required() and name not in values):
            raise InputError(f"the edit {kind.verb} needs {name}; write {kind.usage()}")
        edits.append(validate(kind, values))
    return tuple(edits)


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
    """One spelling for a patch, so that it has one identity however it was typed."""
    return "; ".join(map(str, edits)) or None
