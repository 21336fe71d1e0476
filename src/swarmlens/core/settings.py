"""Typed settings, including those that name a user's files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from swarmlens.core.edits import Edit, Reseat, parse_edits, spelled
from swarmlens.core.generic_edits import GENERIC_EDITS, Delegate
from swarmlens.core.prompts import read_templates
from swarmlens.errors import InputError
from swarmlens.text import digest, fold, path_of, pick, quote

Value = str | int | float | bool | None
FILES_HASH = "files_hash"
"""The column that identifies the data files which a user's game reads."""


@dataclass(frozen=True)
class Source:
    """A setting that is a built-in name or a path, with the contents of the files that it named.

    The contents are read once and stored with the results, so later edits to the files change neither.
    """

    name: str
    files: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)
    hash: str = field(init=False)

    def __post_init__(self) -> None:
        contents = {name: blake2b(data).hexdigest() for name, data in self.files.items()}
        object.__setattr__(self, "hash", digest(contents).hex()[:16])


class Settings(BaseModel):
    """The base of every game's settings. Any field can be swept."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    prompt_folder: ClassVar[Path]
    templates: ClassVar[Mapping[str, str]] = {}
    """Prompt templates by file name, for a game that has no folder of them."""
    edit_kinds: ClassVar[tuple[type[Edit], ...]] = ()
    """The game's own edits, beside those that every game has."""
    seeds_alike: ClassVar[bool] = False
    """Whether every seed asks about the same at full length, so that a dry run of one serves all."""
    occasional: ClassVar[tuple[str, ...]] = ()
    """Settings that have no column in a condition where they are idle."""

    prompts: Source = Field(default="default", validate_default=True)
    draw: int = Field(default=0, ge=0, le=10**6)
    patch: str | None = None

    @classmethod
    def read(cls, setting: str, name: str, root: Path) -> Source:
        """Resolve a `Source` setting, with paths relative to `root`. A game extends this for its own."""
        folder = None if fold(name) == "default" else root / path_of(name)
        return Source(name if folder else "default", read_templates(cls.templates or cls.prompt_folder, folder))

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: object, info: ValidationInfo) -> object:
        """Accept a value as people type it."""
        setting = str(info.field_name)
        kind = cls.model_fields[setting].annotation
        if isinstance(value, bool) and kind is not bool:
            raise InputError(f"setting {setting} cannot be {str(value).lower()}")
        if kind is Source and not isinstance(value, Source):
            if not isinstance(value, str | Path) or not value:
                raise InputError(f"setting {setting} must be a name or a path, not {quote(value)}")
            return (info.context or _read_here)(cls, setting, str(value))
        if get_origin(kind) is Literal:
            return pick(setting, value, get_args(kind))
        if type(None) in get_args(kind) and isinstance(value, str) and fold(value) in ("", "unset", "none", "null"):
            return None
        return value

    @field_validator("*")
    @classmethod
    def _without_float_noise(cls, value: object) -> object:
        """`np.linspace(0, 1, 6)` holds 0.6000000000000001, which would print as 0.6 and act as more."""
        return round(value, 12) if isinstance(value, float) else value

    @field_validator("patch")
    @classmethod
    def _spelled(cls, patch: str | None) -> str | None:
        return patch and spelled(cls.parse(patch))

    @property
    def edits(self) -> tuple[Edit, ...]:
        """What the setting `patch` changes. `play` applies the game's own edits, and `ask` the generic ones."""
        return self.parse(self.patch) if self.patch else ()

    @classmethod
    def all_edit_kinds(cls) -> tuple[type[Edit], ...]:
        """Return every edit that the game takes. Its own come first, and so win where two share a verb."""
        return (*cls.edit_kinds, *GENERIC_EDITS, Reseat, Delegate)

    @classmethod
    def parse(cls, patch: str) -> tuple[Edit, ...]:
        return _edits(cls, patch)

    def seated_roles(self) -> Sequence[str] | None:
        """Return the roles that have a seat under these settings, or None for all of them."""
        return None

    def side_roles(self) -> dict[str, bool]:
        """Return the roles that are no part of the game itself, such as a monitor, each with whether it has a seat."""
        return {}

    def most_questions(self) -> int:
        """Return how many times one trial can call `ask`, or 0 if that is not known."""
        return 0

    def validate_edits(self, edits: Sequence[Edit], seed: int, record: Any = None) -> None:
        """Raise `InputError` for edits that cannot apply to a seed, before anything is stored or sent.

        For a patch of a recorded trial, `record` is that trial's.
        """

    def idle(self) -> dict[str, str]:
        """The settings that have no effect beside the others, each with what it applies to."""
        return {}

    def sources(self) -> dict[str, Source]:
        return {name: value for name, value in self if isinstance(value, Source)}

    def columns(self) -> dict[str, Value]:
        """The settings as they appear in results, the game's own first. Files add a column `SETTING_hash`."""
        columns: dict[str, Any] = {}
        idle = self.idle().keys() & self.occasional
        for name, value in sorted(self, key=lambda item: item[0] in Settings.model_fields):
            if name in idle and value == type(self).model_fields[name].default:
                continue
            columns[name] = value.name if isinstance(value, Source) else value
            if isinstance(value, Source) and value.files:
                columns[f"{name}_hash"] = value.hash
        return columns

    def has_data_of(self, stored: Mapping[str, Value]) -> bool:
        """Return whether the game's data files are as they were when these columns were stored, if that is known."""
        return stored.get(FILES_HASH) in (None, self.columns().get(FILES_HASH))

    def identity(self) -> dict[str, Value]:
        """What identifies these settings. Defaults are left out, so that adding a setting repeats no stored trial."""
        fields = type(self).model_fields
        return {k: v for k, v in self.columns().items() if k not in fields or v != fields[k].default}


@lru_cache(maxsize=256)
def _edits(settings: type[Settings], patch: str) -> tuple[Edit, ...]:
    return parse_edits(patch, settings.all_edit_kinds())


def _read_here(settings: type[Settings], setting: str, name: str) -> Source:
    return settings.read(setting, name, Path())
