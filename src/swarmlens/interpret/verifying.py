"""The effect on accuracy of patching each agent of a Flag Game in turn."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial

from swarmlens.circuits.choice import Rules
from swarmlens.circuits.circuit import Answers
from swarmlens.circuits.compiled import run_compiled
from swarmlens.circuits.cone import Cone
from swarmlens.games.flag.measures import ACCURACY
from swarmlens.games.flag.rules import Table
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.world import deal, replace_crops
from swarmlens.interpret.patching import Patch
from swarmlens.interpret.replicates import pairs_of, simulated
from swarmlens.studies.condition import Condition
from swarmlens.studies.effects import effect_of, failed_in
from swarmlens.studies.playing import by_refit
from swarmlens.studies.runner import Manner
from swarmlens.trials.game import Row
from swarmlens.trials.refits import REFITTED, refits_of
from swarmlens.trials.trial import Trial


async def effects_of(patches: Sequence[Patch], replicates: int, manner: Manner) -> list[Row]:
    """Each is the one that `patch` gives for the same edit."""
    if not patches or patches[0].calls_models:
        found = [await pairs_of(patch, replicates, manner) for patch in patches]
    else:
        arms, origin = [arm for patch in patches for arm in patch.arms(1)], patches[0].origin
        questions = len(arms) * patches[0].questions
        each = partial(_every_replicate, origin.record.answers[:, None], replicates, questions)
        rows = [row["each"] for row in await simulated(each, arms, origin.stored.seed, replicates * questions, manner)]
        found = [list(zip(*pair, strict=True)) for pair in zip(rows[::2], rows[1::2], strict=True)]
    return [
        effect_of(ACCURACY, patch.origin.design, pairs, patch.twin_answers) | {"failed_replies": failed_in(pairs)}
        for patch, pairs in zip(patches, found, strict=True)
    ]


async def _every_replicate(recorded: Answers, replicates: int, questions: int, arm: Condition, first: Trial) -> Row:
    """Setting a table takes longer than a simulated game on it, so one serves all of an arm's replicates."""
    assert isinstance(arm.settings, FlagSettings)
    assert isinstance(first.cone, Cone)
    table = Table(arm.settings, first, deal(arm.settings, first))
    await replace_crops(arm.settings, first, table.world)
    cone, apart = first.cone.keeping(recorded), first.redraw - first.draw
    trials = [replace(first, cone=cone, redraw=first.draw + apart * n) for n in range(1, replicates + 1)]
    return {"each": accuracies(arm, table, trials, questions)}


def accuracies(condition: Condition, table: Table, trials: Sequence[Trial], questions: int) -> list[Row]:
    """The final accuracy of a table of simulated agents or twins, with the luck of each trial, and by any refits.

    `questions` is how many one replicate asks in all the arms that are played.
    """
    circuit, seated = table.circuit, copy(table)

    @cache
    def rules(refit: int | None) -> Rules | None:
        seated.trial = table.trial if refit is None else by_refit(condition, table.trial, refit)
        return seated.rules()

    def measured(trial: Trial, refit: int | None = None) -> Row:
        team = rules(refit)
        assert team
        end = run_compiled(circuit, table.settings.early_stop, team, trial)[-circuit.judges :]
        return {"accuracy": int((end == table.world.truth).sum()) / circuit.judges}

    rows = list(map(measured, trials))
    for number, trial in enumerate(trials if condition.has_fit else ()):
        rows[number][REFITTED] = {str(refit): measured(trial, refit) for refit in refits_of(number, questions)}
    return rows
