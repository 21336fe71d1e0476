"""Reading and checking the stakes that a user states for a recorded program."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from swarmlens.api.names import stored_at
from swarmlens.core.conflict import Stakes
from swarmlens.core.settings import Value
from swarmlens.errors import InputError
from swarmlens.programs.outcome import measure_name
from swarmlens.programs.statements import keep_stakes
from swarmlens.store.database import writing
from swarmlens.store.ledger import Ledger
from swarmlens.text import as_typed, pick, quote

_PARTS = ("performance", "harm", "attack", "peace")
_EXAMPLE = "--stakes performance=correct,harm=leaked,attack=liars,peace=0"


def read_stakes(given: str | Mapping[str, object], swept: Mapping[str, Sequence[Value]]) -> Stakes:
    """Check all that can be checked before a run. `swept` holds the values of the command's placeholders."""
    parts = {pick("part of --stakes:", name.strip(), _PARTS): as_typed(value).strip() for name, value in _pairs(given)}
    performance, harm, attack = (parts.get(name, "") for name in _PARTS[:3])
    if not (performance or harm):
        raise InputError(f"--stakes needs a measure of performance or of harm, as in {_EXAMPLE}")
    if performance == harm:
        raise InputError(f"in --stakes, {quote(harm)} cannot be both performance, which is good, and harm")
    if not attack:
        if "peace" in parts:
            raise InputError(f"in --stakes, peace is a value of the setting that attack names, as in {_EXAMPLE}")
        return Stakes(performance, harm or None, attack="")
    if attack not in swept:
        raise InputError(f"in --stakes, attack names a setting; put {{{attack}}} in the command, and give it --set")
    peace, values = parts.get("peace", "0"), {as_typed(value): value for value in swept[attack]}
    # With a wrong value here, runs that nobody attacked would pass for attacked ones.
    if peace not in values and not (peace == "0" and all(isinstance(one, int | float) for one in values.values())):
        raise InputError(f"in --stakes, peace is the value of {attack} with no attack; it has {', '.join(values)}")
    return Stakes(performance, harm or None, attack, values.get(peace, 0))


def _pairs(given: str | Mapping[str, object]) -> list[tuple[str, object]]:
    if isinstance(given, Mapping):
        return [(str(name), value) for name, value in given.items() if value is not None]
    if not isinstance(given, str) or not all("=" in part for part in given.split(",")):
        raise InputError(f"--stakes takes NAME=VALUE pairs, as in {_EXAMPLE}, not {quote(given)}")
    return [(name, value) for name, _, value in (part.partition("=") for part in given.split(","))]


def state_stakes(folder: Path, stakes: Stakes) -> None:
    """Store stakes in a folder. Only its runs tell which measures a program prints, so those are checked here."""
    measures = [measure.name for measure in stored_at(folder).game.measures]
    try:
        performance, harm = (
            name and pick("measure in --stakes:", name if name in measures else measure_name(name), measures)
            for name in (stakes.performance, stakes.harm or "")
        )
    except InputError as error:
        raise InputError(f"{error} (the runs are stored, so the corrected command makes no call)") from None
    with writing(folder) as database:
        keep_stakes(Ledger(database), stakes._replace(performance=performance, harm=harm or None))
