"""Refusing a table whose trials, order or recipients depend on a guess that its own values put in doubt."""

import math
from contextlib import suppress
from dataclasses import dataclass, field

from swarmlens.errors import InputError
from swarmlens.programs.logs.cells import name_in, order_of
from swarmlens.programs.logs.columns import LIST, Columns, Layout, Row, option
from swarmlens.programs.logs.message import Message
from swarmlens.text import quote


@dataclass(slots=True)
class _Trial:
    """What a trial's rows have shown so far, in the order of the file."""

    agent: str
    order: float
    values: dict[str, str | float] = field(default_factory=dict)
    """The latest value of each doubtful column."""
    has_risen: bool = False
    has_fallen: bool = False
    tie: str = ""
    """Where two agents first had the same time."""


class Doubts:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._trials: dict[str, _Trial] = {}
        self._has_dialogue = False

    @property
    def trials(self) -> int:
        return len(self._trials)

    def check_row(self, where: str, row: Row, layout: Layout, message: Message) -> None:
        """Refuse a message for which an unused column would have made a difference."""
        trial = self._trials.get(message.trial)
        if trial is None:
            trial = self._trials[message.trial] = _Trial(message.agent, message.order)
        if layout.doubtful:
            self._check_order(trial, row, layout, message.order - trial.order)
            for name, ours, _ in layout.doubtful:
                if ours == "trial" or (ours == "to" and not message.prompt):
                    self._check_constant(trial, row, name, ours)
        if LIST in row and "trial" in self._columns.guessed:
            self._check_constant(trial, row, LIST, "trial")
        if message.order > trial.order:
            trial.has_risen = True
        elif message.order < trial.order:
            trial.has_fallen = True
        if message.agent != trial.agent:
            self._has_dialogue = True
            if message.order == trial.order and not trial.tie:
                trial.tie = where
        trial.agent, trial.order = message.agent, message.order

    def check_file(self) -> None:
        """Refuse trials that cannot be the file's runs, and an order that cannot be known."""
        columns, trials = self._columns, self._trials.values()
        is_guess = "trial" in columns.guessed or "trial" not in (*columns.used, *columns.stated)
        if is_guess and not self._has_dialogue and len({trial.agent for trial in trials}) > 1:
            name = columns.used.get("trial", LIST)
            raise InputError(
                f"each {quote(name)} has only one agent, so it may not stand for a run; add {option('trial', name)} if "
                "it does, or else --column trial=NAME, or --column trial= if the file is one run"
            )
        for trial in trials:
            if trial.has_fallen and trial.tie and not trial.has_risen:
                raise InputError(
                    f"its newest messages come first, and {trial.tie} has the same time as the one before it, so "
                    "either could be the earlier; save it oldest first, or name a column that numbers the messages "
                    "with --column time=NAME"
                )

    def _check_constant(self, trial: _Trial, row: Row, name: str, ours: str) -> None:
        value = row[name]
        if value == trial.values.get(name) or isinstance(value, dict):  # An object's fields are columns of their own.
            return
        value = str(value) if isinstance(value, list) else name_in(value, ours)
        if (not value and ours == "trial") or trial.values.setdefault(name, value) == value:
            return
        change = f"has {quote(value)} in {quote(name)}, where its trial has had {quote(trial.values[name])}"
        if ours == "to":
            raise InputError(
                f"{change}; add {option('to', name)} if that names the recipients, or --column to= if everyone could "
                "see every message"
            )
        used = self._columns.used.get("trial", LIST if LIST in row else "")
        apart = f"{used},{name}" if used else name
        raise InputError(
            f"{change}; add {option('trial', apart)} if that makes it another run, or {option('trial', used)} if not"
        )

    def _check_order(self, trial: _Trial, row: Row, layout: Layout, step: float) -> None:
        """Refuse a column that would order two rows otherwise. `step` is how far the time in use has moved."""
        against, is_backed = None, False
        for name, ours, is_plain in layout.doubtful:
            if ours != "time" or (order := _order_in(row[name])) is None:
                continue
            moved, trial.values[name] = order - float(trial.values.get(name, order)), order
            if moved and (is_plain or not step):  # A counter matters only where the time has not moved.
                if (moved < 0) == (step < 0):
                    is_backed = True  # A turn starts again when its round moves on.
                else:
                    against = against or name
        if against and not is_backed:
            used = self._columns.used.get("time", "")
            other = f"{option('time', used)} to keep the order of {quote(used) if used else 'the file'}"
            raise InputError(
                f"is out of order by its {quote(against)}; add {option('time', against)} to sort by that, or {other}; "
                "if another run begins there, give each run a name in a column called trial"
            )


def _order_in(value: object) -> float | None:
    """Return a number that sorts a count or a time, if the value is one."""
    if type(value) is int and abs(value) < 1e300:
        return value
    if not isinstance(value, str | float):
        return None
    try:
        return number if math.isfinite(number := float(value)) else None
    except ValueError:
        pass
    # Trying each way to spell a date on every row's id would take most of an import's time.
    if isinstance(value, str) and value[4:5] in ("-", "/"):
        with suppress(InputError):
            return order_of(value)[0]
    return None
