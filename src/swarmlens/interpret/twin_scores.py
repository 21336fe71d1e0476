"""Each agent's patch, simulated by a twin on the recorded trial's own schedule."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from swarmlens.circuits.cone import Cone
from swarmlens.circuits.twin import Twin
from swarmlens.errors import InputError
from swarmlens.games.flag.rules import Table
from swarmlens.games.flag.twin import TWINNING
from swarmlens.interpret.attribution import Suspects
from swarmlens.interpret.verifying import accuracies
from swarmlens.studies.condition import Condition
from swarmlens.trials.trial import Trial
from swarmlens.twins.live import outside
from swarmlens.twins.playing import FRESH_DRAWS, standing_in

_FEWEST_DRAWS, _MOST_DRAWS = 20, 200
_MOST_ANSWERS = 10**8


class TwinScorer:
    """Making one finds out whether the twin can play the trial, before any call."""

    def __init__(self, suspects: Suspects, twin: Twin) -> None:
        self._suspects, origin = suspects, suspects.origin
        twinned: Condition = standing_in(twin, origin.condition)
        if not twinned.twins:
            raise InputError(f"neither {twin.model} nor any real model plays trial {origin.stored.id}")
        self.extrapolation = outside(origin.condition, twinned)
        seats = {role: TWINNING.seat(own, suspects.table.settings) for role, own in twinned.twins.items()}
        self._trial = replace(origin.trial, team={**origin.trial.team, **seats})
        answers = 2 * len(suspects.seats) * len(suspects.table.circuit.agent)
        self.draws = max(_FEWEST_DRAWS, min(_MOST_DRAWS, _MOST_ANSWERS // answers))

    def scores(self, informative: Sequence[int]) -> list[float]:
        """For each agent, the mean gain in final accuracy from seeing the crop at its entry of `informative`.

        As when a patch is verified, answers outside its causal cone stay as recorded, and both arms redraw the rest.
        """
        record, settings = self._suspects.record, self._suspects.table.settings
        table = Table(settings, self._trial, record)

        def accuracy(trials: Sequence[Trial], positions: np.ndarray) -> float:
            table.world = record.model_copy(update={"positions": positions})
            return float(np.mean(accuracies(table, trials)))

        scores, draws = [], range(FRESH_DRAWS, FRESH_DRAWS + self.draws)
        for agent, ((_, own), position) in enumerate(zip(self._suspects.seats, informative, strict=True)):
            if own == position:
                scores.append(0.0)
                continue
            cone = Cone(table.circuit, table.circuit, [agent]).keeping(record.answers[:, None])
            trials = [replace(self._trial, cone=cone, draw=draw, redraw=draw) for draw in draws]
            patched = record.positions.copy()
            patched[agent] = position
            scores.append(round(accuracy(trials, patched) - accuracy(trials, record.positions), 9))
        return scores
