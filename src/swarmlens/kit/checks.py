"""The mistakes in a user's game that would otherwise give a wrong number or a traceback."""

import math
import re
import traceback
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from swarmlens.core.edits import Reseat
from swarmlens.core.generic_edits import Drop, Interception
from swarmlens.core.group import Group
from swarmlens.core.model_agent import TALLIES
from swarmlens.core.results.damage import FAILED_AT
from swarmlens.core.results.samples import Measure
from swarmlens.core.settings import FILES_HASH, Settings, Value
from swarmlens.errors import InputError, SwarmLensError, first_of
from swarmlens.models.model import Model
from swarmlens.text import brief, quote

_COLUMNS = (
    *("trial", "trials", "seed", "seeds", "status", "counted", "condition", "left_out", "extrapolation"),
    *("model", "simulated", "game", "game_version", "prompts_hash", "measured_in", "invalid_rate", *TALLIES),
    FAILED_AT,
    FILES_HASH,
)
_OF_MODELS = Model.model_fields.keys() - {"name"}
_CALLED_BY_GAMES = ("checks.py", "defining.py", "data.py", "group.py", "chat.py", "tools.py", "streams.py")
"""The files in which an error comes of how a game called them."""
_HINTS = {"NoneType": " (`ask` gives None for no valid answer)", "coroutine": " (is an `await` missing?)"}
_PACKAGE = Path(__file__).parent.parent


def check_declared(settings: type[Settings], measures: Sequence[Measure], roles: Sequence[str]) -> None:
    if not (isinstance(settings, type) and issubclass(settings, Settings)):
        raise InputError("@game takes a subclass of swarmlens.kit.Settings first")
    fields = settings.model_fields
    for name, field in fields.items():
        if not isinstance(field.default, Value):
            raise InputError(f"the setting {name} needs a default that is a number, text, true, false or None")
    for name in (*roles, *(measure.name for measure in measures)):
        if not re.fullmatch(r"\w+", str(name)):
            raise InputError(f"the name of a role or a measure is one word, not {quote(name)}")
    if not roles:
        raise InputError("a game needs a role")
    check_names([*fields, *(measure.name for measure in measures)], measures, roles)
    for name, lowest, highest, *_ in measures:
        top: Any = fields[highest].default if highest in fields else highest
        if not all(isinstance(end, int | float) and math.isfinite(end) for end in (lowest, top)) or lowest > top:
            raise InputError(
                f"{name} needs a finite range, which its interval rests on; the highest value can be a setting's name"
            )


def check_names(names: Sequence[str], measures: Sequence[Measure], roles: Sequence[str]) -> None:
    """Refuse a name that is taken. Settings, measures and labels share one row, and `--set` with models' options."""
    ends = (f"{name}_{end}" for name in ("invalid_rate", *(m.name for m in measures)) for end in ("low", "high"))
    by_role = (f"{option}_{role}" for option in ("model", *_OF_MODELS) for role in roles)
    taken, times = {*_COLUMNS, *_OF_MODELS, *ends, *by_role}, Counter(names)
    for name in names:
        if name in taken or times[name] > 1:
            raise InputError(f"{name} is already a column of the results or an option of models; use another name")


def is_column(name: str) -> bool:
    """Say whether every game's results or models use a name."""
    return name in (*_COLUMNS, *_OF_MODELS, *Settings.model_fields)


def check_edits_applied(settings: Settings, group: Group) -> None:
    """Refuse an edit that did nothing, which would pass for one with no effect. A replicate may end before its step."""
    if group.redraw or not group.recorder:
        return
    places = group.recorder.responses
    for edit in settings.edits:
        if isinstance(edit, Reseat) and not any(place.agent == edit.agent for place in places):
            raise InputError(f"{edit}: no question of this trial has that agent")
    for interceptor in group.interceptors:
        if not isinstance(interceptor, Interception) or interceptor.applied:
            continue
        if isinstance(interceptor.edit, Drop) and any(map(interceptor.edit.hits, places)):
            raise InputError(
                f"{interceptor.edit}: no reader is shown those words in a way that can be traced, so none would be "
                "removed; pass an answer or its field to `ask` as it is, or use the edit replace or silence"
            )
        raise InputError(f"{interceptor.edit}: no question of this trial has that agent, step, kind and field")


def checked(returned: object, measures: Sequence[Measure], settings: Settings) -> dict[str, Value]:
    """Return what a game returned, if it is usable. A value outside its stated range would get a wrong interval."""
    if not isinstance(returned, Mapping):
        raise InputError("the game must return a dict of its measures")
    values = {str(name): value.item() if isinstance(value, np.generic) else value for name, value in returned.items()}
    for name, value in values.items():
        if not isinstance(value, Value) or (isinstance(value, float) and not math.isfinite(value)):
            raise InputError(f"the game returned {quote(value)} as {name}; return a number, text or None")
    for name, lowest, highest, *_ in measures:
        if name not in values:
            raise InputError(f"the game did not return its measure {name}; return None where it has no meaning")
        top, value = getattr(settings, highest) if isinstance(highest, str) else highest, values[name]
        if value is not None and (isinstance(value, str) or not lowest <= value <= top):
            raise InputError(
                f"{name} is {quote(value)}, outside {lowest} to {top}; declare Measure(name, lowest, highest)"
            )
        values[name] = int(value) if isinstance(value, bool) else value
    return values


@contextmanager
def located(folder: Path, through_swarmlens: bool = False) -> Iterator[None]:
    """Raise an error in the code in this folder as bad input, with its line. Python keeps the traceback.

    An error deep inside SwarmLens is its own fault, unless `through_swarmlens` lays it to the line that called it.
    """
    try:
        yield
    except Exception as raised:
        error = first_of(raised)
        if isinstance(error, SwarmLensError):
            raise
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            file = _file_of(frame)
            if file.is_relative_to(_PACKAGE):
                if not (through_swarmlens or file.name in _CALLED_BY_GAMES):
                    raise
            elif file.is_relative_to(folder) and "site-packages" not in file.relative_to(folder).parts:
                hint = next((hint for word, hint in _HINTS.items() if word in str(error)), "")
                kind = type(error).__name__
                raise InputError(f"{file.name}, line {line}: {kind}: {brief(error)}{hint}") from error
        raise


def _file_of(frame: FrameType) -> Path:
    # Cloudpickle takes the file's name out of the code that it sends to a worker, and leaves it in the globals.
    name = frame.f_code.co_filename
    return Path(frame.f_globals.get("__file__", name) if name == "<dynamic-code>" else name)
