"""What a user states about a whole folder: the stakes of its defences, and the patterns to ignore.

These are stored apart from the conditions, so that stating others later plays nothing again. The latest holds.
"""

from collections.abc import Collection
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from swarmlens.core.conflict import Stakes
from swarmlens.store.database import Damaged
from swarmlens.store.ledger import Ledger
from swarmlens.text import digest, short_id

_STAKES, _PATTERNS = "stakes", "patterns"


class _Statement(BaseModel):
    number: int
    """How many came before it."""


class _OfStakes(_Statement):
    stakes: Stakes


class _OfPatterns(_Statement):
    patterns: list[str]


T = TypeVar("T", bound=_Statement)


def _latest(ledger: Ledger, purpose: str, kind: type[T]) -> T | None:
    try:
        found = [kind.model_validate_json(kept["aside"]["record"]) for kept in ledger.designs(purpose).values()]
    except (KeyError, ValidationError):
        raise Damaged(f"the record of a program's {purpose} cannot be read") from None
    return max(found, key=lambda statement: statement.number, default=None)


def _keep(ledger: Ledger, purpose: str, statement: _Statement) -> None:
    record = statement.model_dump_json()
    ledger.set_aside(short_id(digest([purpose, record])), {"purpose": purpose, "record": record})


def stored_stakes(ledger: Ledger, measures: Collection[str]) -> Stakes | None:
    """Return the stakes that were last stated, if the folder has their measures."""
    if (latest := _latest(ledger, _STAKES, _OfStakes)) is None:
        return None
    stakes = latest.stakes
    return stakes if all(name in measures for name in (stakes.performance, stakes.harm) if name) else None


def keep_stakes(ledger: Ledger, stakes: Stakes) -> None:
    latest = _latest(ledger, _STAKES, _OfStakes)
    if latest is None or latest.stakes != stakes:
        _keep(ledger, _STAKES, _OfStakes(number=latest.number + 1 if latest else 0, stakes=stakes))


def stored_patterns(ledger: Ledger) -> list[str]:
    latest = _latest(ledger, _PATTERNS, _OfPatterns)
    return latest.patterns if latest else []


def keep_patterns(ledger: Ledger, patterns: list[str]) -> None:
    latest = _latest(ledger, _PATTERNS, _OfPatterns)
    _keep(ledger, _PATTERNS, _OfPatterns(number=latest.number + 1 if latest else 0, patterns=patterns))
