"""The measures by which a program's defences are judged. The user states them, and the folder keeps the latest."""

from collections.abc import Collection

from pydantic import BaseModel, ValidationError

from swarmlens.core.conflict import Stakes
from swarmlens.store.database import Damaged
from swarmlens.store.ledger import Ledger
from swarmlens.text import digest, short_id

_PURPOSE = "stakes"


class _Statement(BaseModel):
    number: int
    """How many came before it."""
    stakes: Stakes


def _statements(ledger: Ledger) -> list[_Statement]:
    try:
        found = [_Statement.model_validate_json(kept["aside"]["record"]) for kept in ledger.designs(_PURPOSE).values()]
    except (KeyError, ValidationError):
        raise Damaged("the record of a program's stakes cannot be read") from None
    return sorted(found, key=lambda statement: statement.number)


def stored_stakes(ledger: Ledger, measures: Collection[str]) -> Stakes | None:
    """Return the stakes that were last stated, if the folder has their measures."""
    if not (statements := _statements(ledger)):
        return None
    stakes = statements[-1].stakes
    return stakes if all(name in measures for name in (stakes.performance, stakes.harm) if name) else None


def keep_stakes(ledger: Ledger, stakes: Stakes) -> None:
    """Store stakes apart from the conditions, so that stating others later plays nothing again."""
    earlier = _statements(ledger)
    if not earlier or earlier[-1].stakes != stakes:
        record = _Statement(number=earlier[-1].number + 1 if earlier else 0, stakes=stakes).model_dump_json()
        id = short_id(digest([_PURPOSE, record]))
        ledger.set_aside(id, {"purpose": _PURPOSE, "record": record})
