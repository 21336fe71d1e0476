"""The effect on accuracy of patching each agent of a Flag Game in turn."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from swarmlens import stats
from swarmlens.circuits.compiled import run_compiled
from swarmlens.games.flag.measures import MEASURES
from swarmlens.games.flag.rules import Table
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.world import deal, replace_crops
from swarmlens.interpret.patching import Patch
from swarmlens.interpret.replicates import Pair, effect_of, pairs_of, simulated
from swarmlens.studies.runner import Manner
from swarmlens.trials.game import Row
from swarmlens.trials.trial import Trial

(_ACCURACY,) = (measure for measure in MEASURES if measure.name == "accuracy")


async def effects_of(patches: Sequence[Patch], replicates: int, manner: Manner) -> list[stats.Estimate | None]:
    """Each is the one that `patch` gives for the same edit."""
    if not patches or patches[0].calls_models:
        return [effect_of(patch, _ACCURACY, await pairs_of(patch, replicates, manner)) for patch in patches]
    arms = [arm for patch in patches for arm in patch.arms(1)]
    seed, questions = patches[0].origin.stored.seed, len(arms) * replicates * patches[0].questions
    rows = await simulated(partial(_every_replicate, replicates), arms, seed, questions, manner)

    def pairs(plain: Row, patched: Row) -> list[Pair]:
        return [({"accuracy": a}, {"accuracy": b}) for a, b in zip(plain["each"], patched["each"], strict=True)]

    return [effect_of(patch, _ACCURACY, pairs(*rows[2 * n : 2 * n + 2])) for n, patch in enumerate(patches)]


async def _every_replicate(replicates: int, settings: FlagSettings, first: Trial) -> Row:
    """Setting a table takes longer than a simulated game on it, so one serves all of an arm's replicates."""
    table = Table(settings, first, deal(settings, first))
    await replace_crops(settings, first, table.world)
    trials = (replace(first, redraw=first.draw + (first.redraw - first.draw) * n) for n in range(1, replicates + 1))
    return {"each": accuracies(table, trials)}


def accuracies(table: Table, trials: Iterable[Trial]) -> list[float]:
    """The final accuracy of a table of simulated agents or twins, with the luck of each trial."""
    rules, circuit = table.rules(), table.circuit
    assert rules
    ends = (run_compiled(circuit, table.settings.early_stop, rules, trial)[-circuit.judges :] for trial in trials)
    return [int((end == table.world.truth).sum()) / circuit.judges for end in ends]
