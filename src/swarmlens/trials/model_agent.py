"""A language model in a seat: prompt, call, parse, and correct."""

from collections import Counter
from dataclasses import dataclass

from swarmlens.models.caller import Caller
from swarmlens.models.model import Model
from swarmlens.models.parsing import Unreadable, parse, schema_of
from swarmlens.store.journal import Address
from swarmlens.trials.prompts import Prompts, View
from swarmlens.trials.trial import A, Agent, Place, Trial

ATTEMPTS = 3
TALLIES = ("calls", "unreadable_replies", "cut_off_replies", "refused_replies")


@dataclass
class ModelAgent(Agent):
    model: Model
    prompts: Prompts
    caller: Caller
    trial_number: int
    tally: Counter[str]

    async def answer(self, trial: Trial, place: Place, view: View, form: type[A]) -> A | None:
        problem = None
        for attempt in range(ATTEMPTS):
            request = self.prompts.request(view, schema_of(form), problem)
            address = Address(trial.seed, trial.draw, *place, attempt)
            reply = await self.caller.call(self.model, address, request, self.trial_number)
            self.tally["calls"] += 1
            if reply.ending != "finished":
                # A correction cannot lift a cap or a refusal; it would only pay for the same ending again.
                self.tally[f"{reply.ending}_replies"] += 1
                return None
            try:
                return parse(reply.text, form)
            except Unreadable as error:
                self.tally["unreadable_replies"] += 1
                problem = str(error)
        return None
