"""A language model in a seat: prompt, call, parse, and correct."""

from collections import Counter
from dataclasses import dataclass
from typing import Protocol

from swarmlens.models.model import Model
from swarmlens.models.parsing import Unreadable, described_schema_of, parse, schema_of
from swarmlens.models.request import Request
from swarmlens.store.journal import Address, Reply
from swarmlens.trials.prompts import Prompts, View
from swarmlens.trials.trial import A, Agent, Place, Trial

ATTEMPTS = 3
FAILURES = ("invalid_replies", "cut_off_replies", "refused_replies")
TALLIES = ("calls", "answered_replies", *FAILURES)


class Calls(Protocol):
    """Where replies come from: the caller in a run, and a rehearsal in a dry run."""

    async def call(self, model: Model, address: Address, request: Request, trial: int) -> Reply: ...

    def judge(self, model: Model, verdict: str) -> None:
        """Told how each question ended: answered, invalid, cut_off or refused."""


@dataclass
class ModelAgent(Agent):
    model: Model
    prompts: Prompts
    caller: Calls
    trial_number: int
    tally: Counter[str]
    attempts: int = ATTEMPTS

    async def answer(self, trial: Trial, place: Place, view: View, form: type[A]) -> A | None:
        answer = problem = None
        for attempt in range(self.attempts):
            request = self.prompts.request(view, schema_of(form), problem, described_schema_of(form))
            address = Address(trial.seed, trial.draw, *place, attempt)
            reply = await self.caller.call(self.model, address, request, self.trial_number)
            verdict: str = reply.ending
            if reply.ending == "finished":
                try:
                    answer, verdict = parse(reply.text, form), "answered"
                except Unreadable as error:
                    problem, verdict = str(error), "invalid"
            self.tally["calls"] += 1
            self.tally[f"{verdict}_replies"] += 1
            # A correction cannot lift a cap or a refusal; it would only pay for the same ending again.
            if verdict != "invalid":
                break
        self.caller.judge(self.model, verdict)
        return answer
