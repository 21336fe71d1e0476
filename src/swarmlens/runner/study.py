"""A study as its file states it."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, TypeVar

from swarmlens.errors import InputError
from swarmlens.text import pick, quote, read_text

MAX_STUDY_BYTES = 1_000_000
MAX_TRIALS = 2_000_000
_USUAL_SEEDS = "0-9"
_KEYS = {
    "game": str,
    "description": str,
    "seeds": object,
    "model": object,
    "settings": dict,
    "cases": list,
    "models": dict,
}

T = TypeVar("T")
Sweep = dict[str, list[Any]]
"""Each setting's values. Every combination is played."""
Seeds = str | int | Iterable[int]


@dataclass(frozen=True)
class Study:
    name: str
    game: str
    description: str
    seeds: list[int]
    team: list[str]
    """Entries of the form [ROLE=]MODEL."""
    cases: list[Sweep]
    root: Path
    """The folder that the file's paths are relative to."""

    @classmethod
    def of_game(cls, name: str, game: str) -> "Study":
        return cls(name, game, "", parse_seeds(_USUAL_SEEDS), [], [{}], Path())


def read_study(path: Path) -> Study:
    return read_toml(path, lambda document: _study(document, path))


def read_toml(path: Path, interpret: Callable[[dict[str, Any]], T]) -> T:
    """Read a user's TOML file. An error in it, or in what `interpret` makes of it, names the file."""
    text = read_text(path, MAX_STUDY_BYTES)
    try:
        return interpret(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"{quote(path)}: {error}{_line_of(error, text)}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{quote(path)}: a value is nested too deeply or has too many digits") from None


def _line_of(error: Exception, text: str) -> str:
    """TOML's own messages give a position but rarely the cure. The value is not quoted, since it could be a key."""
    at = re.search(r"\(at line (\d+), column (\d+)", str(error))
    if at and text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :].startswith("\N{NO-BREAK SPACE}"):
        return "; that is a no-break space, as web pages and word processors have; type a plain one"
    found = re.search(r"^Invalid value \(at line (\d+)", str(error))
    setting = text.split("\n")[int(found[1]) - 1].partition("=") if found else None
    if setting and setting[1]:
        return (
            f'; in {quote(setting[0].strip())}, write text as "text", a list as [4, 8], and true or false in lower case'
        )
    return ""


def _study(document: dict[str, Any], path: Path) -> Study:
    fields: dict[str, Any] = {}
    for key, value in document.items():
        try:
            name = pick("key", key, _KEYS)
        except InputError as error:
            raise InputError(f"{error}; settings go under [settings]") from None
        if name in fields:
            raise InputError(f"{name} is given twice")
        tables = name != "cases" or all(isinstance(case, dict) for case in as_list(value))
        if not isinstance(value, _KEYS[name]) or not tables:
            response_model = {"cases": "[[cases]]", "settings": "[settings]", "models": "[models.NAME]"}.get(name)
            raise InputError(f"{name} must be written as {response_model or 'text in quotes'}")
        fields[name] = value
    if "game" not in fields:
        raise InputError('no game is named; put game = "flag" at the top')
    shared = as_sweep(fields.get("settings", {})) | as_sweep({"models": fields.get("models", {})})
    return Study(
        name=path.stem,
        game=fields["game"],
        description=fields.get("description", ""),
        seeds=parse_seeds(fields.get("seeds", _USUAL_SEEDS)),
        team=[str(entry) for entry in as_list(fields.get("model", []))],
        cases=[shared | as_sweep(case) for case in fields.get("cases") or [{}]],
        root=path.parent,
    )


def as_list(value: Any, most: int = MAX_TRIALS) -> list[Any]:
    """One value or several, as a list. A huge range is cut just past `most`, enough for a limit to refuse it."""
    return (
        list(islice(value, most + 1))
        if isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        else [value]
    )


def as_sweep(settings: Mapping[str, Any]) -> Sweep:
    """A list is a sweep and anything else is one value. The tables under `models` become dotted keys."""
    sweep: Sweep = {}
    for key, value in settings.items():
        if key == "models" and isinstance(value, Mapping):
            for model, options in value.items():
                if not isinstance(options, Mapping):
                    raise InputError(f"{quote(model)} must go under [models.NAME], where NAME names the model")
                sweep |= as_sweep({f"models.{model}.{option}": given for option, given in options.items()})
        elif values := as_list(value):
            sweep[key] = values
        else:
            raise InputError(f"setting {quote(key)} has no values")
    return sweep


def parse_seeds(seeds: Seeds) -> list[int]:
    """Distinct seeds in rising order, from "0-39", "1,2,5-8", one number or several."""
    if isinstance(seeds, range):
        spans = [_span(seeds)]
    else:
        spans = list(map(_span, re.split("[,;]", seeds) if isinstance(seeds, str) else as_list(seeds)))
    if not 0 < sum(map(len, spans)) <= MAX_TRIALS:
        raise InputError(f"a study takes from 1 to {MAX_TRIALS:,} seeds")
    listed = sorted(chain.from_iterable(spans))
    for seed in (seed for seed, following in pairwise(listed) if seed == following):
        raise InputError(
            f"seed {seed} is listed {listed.count(seed)} times, and repeats of a seed are copies of one trial"
        )
    return listed


def _span(part: object) -> range:
    span = part if isinstance(part, range) else None
    if found := re.fullmatch(r"\s*([0-9]{1,15})\s*(?:[-\N{EN DASH}]\s*([0-9]{1,15})\s*)?", str(part)):
        span = range(int(found[1]), int(found[2] or found[1]) + 1)
    if not span or min(span[0], span[-1]) < 0 or max(span[0], span[-1]) >= 10**15:
        raise InputError(f"cannot read the seeds {quote(part)}; write whole numbers from 0, as in 0-39 or 1,2,5-8")
    return span
