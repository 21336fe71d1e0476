"""Each agent's patch, simulated by a twin on the recorded trial's own schedule."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap

from swarmlens.analysis.attribution import Suspects
from swarmlens.analysis.effects import NO_EFFECT, effect_of
from swarmlens.analysis.verifying import accuracies, fits_one_circuit
from swarmlens.circuits.circuit import Indices
from swarmlens.circuits.cone import Cone
from swarmlens.circuits.twin import Twin
from swarmlens.core.cones import Target
from swarmlens.core.group import Group
from swarmlens.core.results.refits import FEWEST_GAMES
from swarmlens.core.results.samples import Row
from swarmlens.errors import InputError
from swarmlens.games.flag.measures import ACCURACY
from swarmlens.games.flag.rules import FlagMatch
from swarmlens.games.flag.twin import TWINNING
from swarmlens.twins.live import outside
from swarmlens.twins.playing import FRESH_DRAWS, standing_in

_FEWEST_DRAWS, _MOST_DRAWS = 20, 200
_MOST_ANSWERS = 2 * 10**8


class TwinScorer:
    """Making one finds out whether the twin can play the trial, before any call."""

    def __init__(self, suspects: Suspects, twin: Twin) -> None:
        self._suspects, origin = suspects, suspects.origin
        self._twinned = twinned = standing_in(twin, origin.condition)
        if not twinned.twins:
            raise InputError(f"neither {twin.model} nor any real model plays trial {origin.stored.id}")
        if not fits_one_circuit(origin.condition.settings):
            raise InputError("a twin cannot score a trial with a defence, a generic edit or a late crop; use --verify")
        self.extrapolation = outside(origin.condition, twinned)
        seats = {role: TWINNING.seat(own, suspects.table.settings) for role, own in twinned.twins.items()}
        self._trial = replace(origin.group, team={**origin.group.team, **seats})
        self._questions = 2 * len(suspects.seats) * len(suspects.table.circuit.agent)
        self.draws = max(_FEWEST_DRAWS, min(_MOST_DRAWS, _MOST_ANSWERS // (FEWEST_GAMES * self._questions)))

    def scores(self, informative: Sequence[int]) -> list[Row]:
        """For each agent, the mean gain in final accuracy from seeing the crop at its entry of `informative`.

        As when a patch is verified, answers outside its causal cone stay as recorded, and both arms redraw the rest.
        """
        record, settings = self._suspects.record, self._suspects.table.settings
        table = FlagMatch(settings, self._trial, record)

        design, draws = self._suspects.origin.design, range(FRESH_DRAWS, FRESH_DRAWS + self.draws)

        def arm(trials: Sequence[Group], positions: Indices) -> list[Row]:
            table.world = record.model_copy(update={"positions": positions})
            return accuracies(self._twinned, table, trials, self._questions)

        def score(agent: int, position: int) -> Row:
            if position == self._suspects.seats[agent][1]:
                return NO_EFFECT.columns("twin_score")
            cone = Cone(table.circuit, table.circuit, [Target(agent, redrawn=True)]).keeping(record.answers[:, None])
            trials = [replace(self._trial, cone=cone, draw=draw, redraw=draw) for draw in draws]
            patched = record.positions.copy()
            patched[agent] = position
            pairs = list(zip(arm(trials, record.positions), arm(trials, patched), strict=True))
            return effect_of(ACCURACY, design, pairs, self._twinned.twin_answers, "twin_score")

        return list(starmap(score, enumerate(informative)))
