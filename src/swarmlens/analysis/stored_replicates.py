"""What the replicates of each patch measured, as the folder holds it.

An arm in which a model plays is a stored trial. Simulated arms are not, so their measures are kept in one blob,
which the patch's design names.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from swarmlens.analysis.effects import Pair
from swarmlens.core.results.samples import Row
from swarmlens.runner.condition import Design
from swarmlens.runner.stored import StoredStudy, current_trials
from swarmlens.store.database import Database, reading, writing
from swarmlens.store.ledger import COMPLETE
from swarmlens.text import to_canonical


def keep_replicates(folder: Path, design: Design, seed: int, pairs: Sequence[Pair] | None) -> None:
    """Store a patch's replicates, unless more are stored. None says that the patch changes nothing."""
    with reading(folder) as database:
        known = _kept(database, design, seed)
    if known is None or (pairs is not None and len(pairs) <= len(known)):
        return
    with writing(folder) as database:
        blob = database.put(to_canonical(pairs).encode())
        update = "UPDATE conditions SET design = json_patch(design, ?) WHERE id = ?"
        database.sql.execute(update, (json.dumps({"replicates": {seed: blob}}), design.id))


def _kept(database: Database, design: Design, seed: int) -> list[Pair] | None:
    blob = design.stored.get("replicates", {}).get(str(seed))
    pairs = json.loads(database.get(blob)) if blob else []
    return None if pairs is None else [(plain, patched) for plain, patched in pairs]


class StoredReplicates:
    def __init__(self, study: StoredStudy, database: Database) -> None:
        self._database = database
        self._arms = defaultdict[tuple[str, int], list[Design]](list)
        for design in study.patches:
            if number := design.stored["aside"].get("replicate"):
                self._arms[_edit_of(design), number].append(design)

    def of(self, patch: Design, seed: int) -> list[Pair] | None:
        """Return the measures of a patched trial's replicates, or None if the patch changes nothing."""
        pairs = _kept(self._database, patch, seed)
        if pairs != []:
            return pairs
        # Only the leading ones count, since those that a stopped run happened to finish are the shortest games.
        for number in count(1):
            arms = self._arms.get((_edit_of(patch), number), [])
            plain = [arm for arm in arms if arm.settings["patch"] != patch.settings["patch"]]
            patched = [arm for arm in arms if (arm.settings, arm.team) == (patch.settings, patch.team)]
            first, second = self._measures(plain, seed), self._measures(patched, seed)
            if first is None or second is None:
                break
            pairs.append((first, second))
        return pairs

    def _measures(self, arms: list[Design], seed: int) -> Row | None:
        trials = (trial for arm in arms for trial in current_trials(self._database, arm, seed))
        return next((trial.measures for trial in trials if trial.status == COMPLETE), None)


def _edit_of(design: Design) -> str:
    purpose = design.stored["aside"]
    return to_canonical([purpose["parent"], purpose["edits"]])
