"""A study ready to run: its conditions, its seeds, and the services that its models are reached through."""

import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from swarmlens.errors import InputError
from swarmlens.models.service import Service
from swarmlens.runner.condition import Condition
from swarmlens.runner.study import MAX_TRIALS
from swarmlens.store.database import previewing
from swarmlens.store.ledger import Heading, Ledger

_SEEDS_LISTED = 200


class Plan:
    def __init__(
        self,
        folder: Path,
        heading: Heading,
        conditions: Sequence[Condition],
        seeds: Sequence[int],
        batch: bool,
        cap: float | None,
        resubmit: bool,
    ) -> None:
        self.folder = folder
        self.heading = heading
        self.conditions = conditions
        self.seeds = sorted(seeds)
        self.cap = cap
        self.resubmit = resubmit
        if len(conditions) * len(seeds) > MAX_TRIALS:
            raise InputError(f"the study has {len(conditions) * len(seeds):,} trials and the limit is {MAX_TRIALS:,}")
        if cap is not None and not 0 <= cap < math.inf:
            raise InputError(f"--max-cost must be a number of dollars, not {cap}")
        models = {model.variant: model for condition in conditions for model in condition.models}
        self.services = {variant: Service(model) for variant, model in models.items()}
        self.batched = batch
        if batch and any(condition.game.is_program for condition in conditions):
            raise InputError("a program waits for each reply, so it cannot use --batch")
        if batch:
            _batch(list(self.services.values()))
        for service in self.services.values() if cap is not None else ():
            service.check_cap_can_hold()

    def trials_left(self) -> int:
        with previewing(self.folder) as database:
            ledger, seeds = Ledger(database), set(self.seeds)
            done = (trial for condition in self.conditions for trial in ledger.complete(condition.id))
            return len(self.conditions) * len(seeds) - sum(trial.seed in seeds for trial in done)

    @property
    def paid(self) -> bool:
        return any(service.paid for service in self.services.values())


def check_patches(conditions: Sequence[Condition], seeds: Sequence[int]) -> None:
    """Refuse a seed to which a patch cannot apply, which would be paid for, and counted, as if it had been patched."""
    faults: dict[int, InputError] = {}
    for settings, seed in product([condition.settings for condition in conditions if condition.settings.patch], seeds):
        try:
            settings.validate_edits(settings.edits, seed)
        except InputError as error:
            faults[seed] = error
    if faults:
        seed, fault = next(iter(faults.items()))
        fitting = ",".join([str(other) for other in seeds if other not in faults][:_SEEDS_LISTED])
        remedy = f"Those that it fits include --seeds {fitting}" if fitting else "Try more seeds, or another patch"
        raise InputError(
            f"the patch does not fit {len(faults):,} of the {len(seeds):,} seeds: in seed {seed}, {fault}. {remedy}"
        )


def _batch(services: list[Service]) -> None:
    """Batch the paid models and call their free teammates directly. With none paid, batch those that can be."""
    chosen = [service for service in services if service.paid] or [s for s in services if s.route.batches]
    if not chosen:
        raise InputError("--batch needs an openai:, responses: or anthropic: model")
    for service in chosen:
        if not service.route.batches:
            raise InputError(f"{service.model.name} has no batch service, and would be paid in full; drop --batch")
        service.batched = True
