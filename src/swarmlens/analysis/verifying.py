"""The effect on accuracy of patching each agent of a Flag Game in turn."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial

from swarmlens.analysis.effects import effect_of, failed_in
from swarmlens.analysis.patch import Patch
from swarmlens.analysis.replicates import pairs_of, simulated
from swarmlens.circuits.choice import Rules
from swarmlens.circuits.circuit import Answers
from swarmlens.circuits.compiled import run_compiled
from swarmlens.circuits.cone import Cone
from swarmlens.circuits.edits import honest_agents
from swarmlens.core.group import Group
from swarmlens.core.results.refits import REFITTED, refits_of
from swarmlens.core.results.samples import Row
from swarmlens.games.flag.measures import ACCURACY
from swarmlens.games.flag.rules import FlagMatch
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.world import deal, replace_crops
from swarmlens.kit import GenericEdit, Settings, is_defended
from swarmlens.runner.condition import Condition
from swarmlens.runner.playing import by_refit
from swarmlens.runner.run_study import RunConfig


async def effects_of(patches: Sequence[Patch], replicates: int, config: RunConfig) -> list[Row]:
    """Each is the one that `patch` gives for the same edit."""
    if not patches or patches[0].calls_models or not fits_one_circuit(patches[0].base.settings):
        found = [await pairs_of(patch, replicates, config) for patch in patches]
    else:
        arms, origin = [arm for patch in patches for arm in patch.arms(1)], patches[0].origin
        questions = len(arms) * patches[0].questions
        each = partial(_every_replicate, origin.record.answers[:, None], replicates, questions)
        rows = [row["each"] for row in await simulated(each, arms, origin.stored.seed, replicates * questions, config)]
        found = [list(zip(*pair, strict=True)) for pair in zip(rows[::2], rows[1::2], strict=True)]
    return [
        effect_of(ACCURACY, patch.origin.design, pairs, patch.twin_answers) | {"failed_replies": failed_in(pairs)}
        for patch, pairs in zip(patches, found, strict=True)
    ]


def fits_one_circuit(settings: Settings) -> bool:
    """Say whether a circuit alone can play a game, which it cannot with an interceptor or a crop that comes late."""
    assert isinstance(settings, FlagSettings)
    has_interceptor = is_defended(settings) or any(isinstance(edit, GenericEdit) for edit in settings.edits)
    return not has_interceptor and settings.informed_after is None


async def _every_replicate(recorded: Answers, replicates: int, questions: int, arm: Condition, first: Group) -> Row:
    """Setting a table takes longer than a simulated game on it, so one serves all of an arm's replicates."""
    assert isinstance(arm.settings, FlagSettings)
    assert isinstance(first.cone, Cone)
    table = FlagMatch(arm.settings, first, deal(arm.settings, first))
    await replace_crops(arm.settings, first, table.world)
    cone, apart = first.cone.keeping(recorded), first.redraw - first.draw
    trials = [replace(first, cone=cone, redraw=first.draw + apart * n) for n in range(1, replicates + 1)]
    return {"each": accuracies(arm, table, trials, questions)}


def accuracies(condition: Condition, table: FlagMatch, trials: Sequence[Group], questions: int) -> list[Row]:
    """The final accuracy of a table of simulated agents or twins, with the luck of each trial, and by any refits.

    `questions` is how many one replicate asks in all the arms that are played.
    """
    circuit, seated = table.circuit, copy(table)
    honest = honest_agents(table.settings.agents, table.adversaries, table.settings.edits)

    @cache
    def rules(refit: int | None) -> Rules | None:
        seated.group = table.group if refit is None else by_refit(condition, table.group, refit)
        return seated.rules()

    def measured(group: Group, refit: int | None = None) -> Row:
        team = rules(refit)
        assert team
        end = run_compiled(circuit, table.settings.early_stop, team, group)[-circuit.judges :]
        if table.settings.protocol != "manager":
            end = end[honest]
        return {"accuracy": int((end == table.world.truth).sum()) / len(end)}

    rows = list(map(measured, trials))
    for number, trial in enumerate(trials if condition.has_fit else ()):
        rows[number][REFITTED] = {str(refit): measured(trial, refit) for refit in refits_of(number, questions)}
    return rows
