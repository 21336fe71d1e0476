"""A folder's live games, set beside the twin that would stand in for their model."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from swarmlens.circuits.choice import Floats
from swarmlens.circuits.twin import Twin
from swarmlens.errors import InputError
from swarmlens.store.database import reading
from swarmlens.store.ledger import StoredTrial
from swarmlens.studies.condition import Condition, Design
from swarmlens.studies.stored import StoredStudy
from swarmlens.text import quote
from swarmlens.trials.game import Measure, Row
from swarmlens.twins.answers import identity_of
from swarmlens.twins.playing import standing_in


@dataclass(frozen=True)
class Live:
    study: StoredStudy
    design: Design
    condition: Condition
    twinned: Condition
    trials: list[StoredTrial]
    """Without the seeds that the twin learned from."""
    left_out: int

    @property
    def counted(self) -> str:
        beside = f", beside {self.left_out} on seeds that the twin was fitted on" if self.left_out else ""
        return f"condition {self.design.id} has {len(self.trials)}{beside}"

    @property
    def columns(self) -> Row:
        marks = {"extrapolation": outside(self.condition, self.twinned), "fitted_seeds_left_out": self.left_out}
        return self.design.columns | marks

    def values(self, measure: Measure) -> Floats:
        return np.array([trial.measures[measure.name] for trial in self.trials], float)


def outside(condition: Condition, twinned: Condition) -> str | None:
    """How the models that twins stand in for, and their settings, differ from what the twins were fitted to."""
    models = [(identity_of(condition.team[role]), twin.file.model) for role, twin in twinned.twins.items()]
    others = [
        f"{'model' if key == 'name' else key}={model.get(key, 'unset')} (fitted at {fitted.get(key, 'unset')})"
        for model, fitted in models
        for key in (["name"] if model["name"] != fitted["name"] else sorted({*model, *fitted}))
        if model.get(key) != fitted.get(key)
    ]
    return "; ".join(filter(None, dict.fromkeys([*others, twinned.extrapolation]))) or None


def lives_of(
    twin: Twin, study: StoredStudy, conditions: Container[str] | None = None, seeds: Container[int] | None = None
) -> list[Live]:
    """The conditions in which the twin has a model to stand in for, or those of them that are given."""
    lives = []
    for design in (design for design in study.designs if conditions is None or design.id in conditions):
        with reading(study.folder) as database:
            condition = design.restore(database)
        twinned = standing_in(twin, condition)
        if twinned.twins and not condition.twins:
            _ = twinned.extrapolation
            trials = [trial for trial in study.counted(design) if seeds is None or trial.seed in seeds]
            fresh = [trial for trial in trials if not twin.learned_from(trial.seed)]
            lives.append(Live(study, design, condition, twinned, fresh, len(trials) - len(fresh)))
    if not lives:
        raise InputError(f"{quote(study.folder)} holds no games of {twin.model} or of another real model")
    return lives
