"""A folder's live games, set beside the twin that would stand in for their model."""

from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from swarmlens.circuits.choice import Floats
from swarmlens.circuits.twin import Twin
from swarmlens.core.results.samples import Measure, Row
from swarmlens.errors import InputError
from swarmlens.models.aliases import alias, aliased
from swarmlens.runner.condition import Condition, Design
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.ledger import StoredTrial
from swarmlens.text import quote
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
    """Say how the models that twins stand in for, and their settings, differ from what the twins were fitted to."""
    standing = (role for role in twinned.twins if role not in condition.twins)
    models = [aliased([identity_of(condition.team[role]), twinned.twins[role].file.model]) for role in standing]
    others = [
        f"{'model' if key == 'name' else key}={model.get(key, 'unset')} (fitted at {fitted.get(key, 'unset')})"
        for model, fitted in models
        for key in (["name"] if model["name"] != fitted["name"] else sorted({*model, *fitted}))
        if model.get(key) != fitted.get(key)
    ]
    return "; ".join(filter(None, dict.fromkeys([*others, twinned.extrapolation]))) or None


class Lives(NamedTuple):
    used: list[Live]
    skipped: list[str]
    """Why each of the other conditions of real models is not."""

    @property
    def designs(self) -> list[Design]:
        return [live.design for live in self.used]

    def of_its_model(self, twin: Twin) -> "Lives":
        """Drop the games of other real models, unless that is all: a twin is not bad for being unlike them."""
        own = [live for live in self.used if all(alias(m.name) == alias(twin.model) for m in live.condition.models)]
        ids = {live.design.id for live in own or self.used}
        others = [f"condition {d.id} is played by {d.columns['model']}" for d in self.designs if d.id not in ids]
        return Lives(own or self.used, self.skipped + others)

    def with_games(self, fewest: int, need: str) -> "Lives":
        """Drop the conditions that have too few games. If none has enough, the error starts with `need`."""
        short = [live for live in self.used if len(live.trials) < fewest]
        if len(short) == len(self.used):
            raise InputError(f"{need}, and {max(short, key=lambda live: len(live.trials)).counted}")
        used = [live for live in self.used if len(live.trials) >= fewest]
        return Lives(used, self.skipped + [f"{need}, and {live.counted}" for live in short])


def lives_of(
    twin: Twin, study: StoredStudy, conditions: Container[str] | None = None, seeds: Container[int] | None = None
) -> Lives:
    """Find the conditions in which the twin has a model to stand in for and can, among any that are given."""
    lives, refusals = [], {}
    for design in (design for design in study.designs if conditions is None or design.id in conditions):
        condition = study.condition(design)
        twinned = standing_in(twin, condition)
        if twinned.twins and not condition.twins:
            try:
                _ = twinned.extrapolation
            except InputError as refusal:
                refusals[design.id] = refusal
                continue
            trials = [trial for trial in study.counted(design) if seeds is None or trial.seed in seeds]
            fresh = [trial for trial in trials if not twin.learned_from(trial.seed)]
            lives.append(Live(study, design, condition, twinned, fresh, len(trials) - len(fresh)))
    if not lives:
        none = InputError(f"{quote(study.folder)} holds no games of {twin.model} or of another real model")
        raise next(iter(refusals.values()), none)
    return Lives(lives, [f"in condition {name}, {refusal}" for name, refusal in refusals.items()])
