"""Adding seeds to a study until a comparison is resolved or narrow enough."""

import math
from collections.abc import Iterator
from dataclasses import replace

from swarmlens.analysis.compare import compare_rows, pairings
from swarmlens.core.results.samples import Row
from swarmlens.errors import InputError
from swarmlens.runner.condition import Design
from swarmlens.runner.decisions import StoppingRule
from swarmlens.runner.plan import Plan
from swarmlens.runner.progress import Progress
from swarmlens.runner.run_study import RunConfig
from swarmlens.runner.stages import play_stage, record, stage_of
from swarmlens.runner.stored import MIXED, StoredStudy
from swarmlens.store.database import previewing
from swarmlens.store.ledger import Ledger
from swarmlens.text import pick

_FIRST_LOOK = 6
"""No difference can be resolved on fewer seeds."""


def stopping_rule(
    plan: Plan, by: str, baseline: object, measure: str, resolved: bool, width: float | None
) -> StoppingRule:
    """Return the rule for a plan's comparison. Every mistake in it is found here, before any call."""
    if width is not None and not (isinstance(width, int | float) and 0 < width < math.inf):
        raise InputError(f"--until-width takes a number above 0, not {width}")
    if any(condition.twins and condition.models for condition in plan.conditions):
        raise InputError(f"no rule can stop this study. {MIXED}")
    found = pairings([Design(c.id, c.game, c.design({})) for c in plan.conditions], by, baseline)
    return StoppingRule(
        by=found[0].columns["by"],
        measure=pick("measure", measure, [each.name for each in plan.conditions[0].game.measures]),
        pairs=[(pairing.design.id, pairing.base.id) for pairing in found],
        resolved=resolved,
        width=width,
        most_seeds=len(plan.seeds),
    )


def looks(most: int, every: int | None = None, batched: bool = False) -> Iterator[int]:
    """Yield the numbers of seeds after which to look. Each batch wave can take a day, so batches get few looks."""
    seeds = every or _FIRST_LOOK
    while seeds < most:
        yield seeds
        seeds += every or (seeds if batched else max(seeds // 10, 1))
    yield most


async def play_until(plan: Plan, rule: StoppingRule, every: int | None, config: RunConfig) -> None:
    """Play the plan's seeds in order until the rule is met."""
    # The rule is stored first, so that whoever reads an unfinished run also gets the always-valid interval.
    record(plan, rule)
    stored, game = _leading_seeds(plan), plan.conditions[0].game
    # A look at simulated trials takes a moment, so a bar for each would only fill the screen.
    quiet = replace(config, tells_counts=False, bar=config.bar if plan.services else Progress(False).bar)
    for seeds in looks(len(plan.seeds), every, plan.batched):
        if seeds < stored:
            continue
        await play_stage(stage_of(plan, plan.conditions, plan.seeds[:seeds]), quiet)
        if is_met(rule, watched_rows(StoredStudy(plan.folder, lambda *_: game), rule)):
            config.say(f"The stopping rule is met after {seeds:,} of {len(plan.seeds):,} seeds.")
            return
    config.say(f"The stopping rule is not met after all {len(plan.seeds):,} seeds. Give more with --seeds.")


def watched_rows(study: StoredStudy, rule: StoppingRule) -> list[Row]:
    """Return the rows of `compare` for the pairs that a rule watches."""
    designs, rows = {design.id: design for design in study.designs}, []
    for own, base in rule.pairs:
        rows += compare_rows([study], rule.by, designs[base].columns.get(rule.by), only=(own, base))
    return rows


def is_met(rule: StoppingRule, rows: list[Row]) -> bool:
    return all(rule.is_met(row[f"{rule.measure}_low"], row[f"{rule.measure}_high"]) for row in rows)


def _leading_seeds(plan: Plan) -> int:
    """Count the plan's first seeds that every condition has already played."""
    with previewing(plan.folder) as database:
        ledger = Ledger(database)
        done = [{seed for seed, _, complete, _ in ledger.states(c.id) if complete} for c in plan.conditions]
    everywhere = set.intersection(*done)
    return next((count for count, seed in enumerate(plan.seeds) if seed not in everywhere), len(plan.seeds))
