"""Playing one trial of a condition."""

from collections import Counter
from typing import Any

from swarmlens.models.model import Model
from swarmlens.studies.condition import Condition
from swarmlens.trials.edits import Reseat
from swarmlens.trials.model_agent import TALLIES, Calls, ModelAgent
from swarmlens.trials.trial import Trial


def seat(condition: Condition, seed: int, number: int, caller: Calls, may_compile: bool) -> tuple[Trial, Counter[str]]:
    """A trial with its agents seated, and the tally that its calls will add to."""
    tally = Counter(dict.fromkeys(TALLIES, 0))
    team = {
        role: ModelAgent(model, condition.prompts, caller, number, tally)
        if isinstance(model, Model)
        else condition.simulated(model).seat(condition.settings, seed)
        for role, model in condition.team.items()
    }
    reseated = {edit.agent: edit.role for edit in condition.settings.edits if isinstance(edit, Reseat)}
    return Trial(seed, condition.settings.draw, team, may_compile, reseated), tally


async def play(
    condition: Condition, seed: int, number: int, caller: Calls, may_compile: bool = True
) -> tuple[dict[str, Any], bytes]:
    """A trial's measures, and its record as JSON."""
    trial, tally = seat(condition, seed, number, caller, may_compile)
    record = await condition.game.play(condition.settings, trial)
    return {**condition.game.measure(condition.settings, record), **tally}, record.model_dump_json().encode()


def first_of(error: BaseException) -> BaseException:
    """The error that brought down a group of tasks. The others are its echoes."""
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
