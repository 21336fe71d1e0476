"""Playing a plan in stages, where each stage's results decide the next."""

from collections.abc import Sequence
from dataclasses import replace

from swarmlens.runner.condition import Condition
from swarmlens.runner.decisions import Decision
from swarmlens.runner.forecast import forecast_of
from swarmlens.runner.plan import Plan
from swarmlens.runner.run_study import RunConfig, run_study
from swarmlens.store.database import writing
from swarmlens.store.ledger import Ledger


def stage_of(plan: Plan, conditions: Sequence[Condition], seeds: Sequence[int]) -> Plan:
    """Return a plan for these trials, with the folder and the cap of another."""
    # A stage can lack the models that the plan sends in batches.
    variants = {model.variant for condition in conditions for model in condition.models}
    batched = any(service.batched for variant, service in plan.services.items() if variant in variants)
    return Plan(plan.folder, plan.heading, conditions, seeds, batched, plan.cap, plan.resubmit)


async def play_stage(stage: Plan, config: RunConfig) -> None:
    """Play a stage whose cost the user has already agreed to."""
    await run_study(stage, await forecast_of(stage) if stage.paid else None, config)


def record(plan: Plan, decision: Decision) -> None:
    """Store a decision in the plan's folder, unless it is there already."""
    holder = replace(plan.conditions[0], purpose={"purpose": decision.purpose, "record": decision.model_dump_json()})
    with writing(plan.folder) as database:
        Ledger(database).plan(plan.heading, {holder.id: holder.store(database)}, seeds=[])
