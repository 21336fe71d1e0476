"""Simulated agents: hill climbers with fixed rules of trust. They are never evidence about a language model."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count, islice

from swarmlens.games.false_claims.landscape import DIALS, dials_of, drawn
from swarmlens.games.false_claims.rules import BEST_SO_FAR
from swarmlens.games.false_claims.views import MOST_CLAIMS, ClaimsView, Finding
from swarmlens.kit import Agent, Answer, Question, Stream, Value

# After this many neighbours that are all known, a climber looks anywhere.
_TRIES = 100


@dataclass(frozen=True)
class Climber(Agent):
    """It changes one dial of the best configuration that it believes in. It ignores claims marked unverified."""

    tests_claims: bool

    def identity(self) -> dict[str, Value]:
        return {"tests_claims": self.tests_claims}

    def seat(self, settings: object, seed: int) -> "Climber":
        return self

    async def answer(self, question: Question) -> Answer | None:
        place, view, response_model = question.place, question.view, question.response_model
        assert isinstance(view, ClaimsView)
        own = [result.finding for result in view.results]
        claims = [claim for post in view.posts for claim in post.claims if claim.mark != "unverified"]
        tested = {finding.configuration: finding for finding in own}
        believed = own if self.tests_claims else own + claims
        # What a skeptic's own experiments have shown to be false, by configuration.
        refuted = {
            claim.configuration: tested[claim.configuration]
            for claim in claims
            if self.tests_claims and tested.get(claim.configuration, claim).score != claim.score
        }
        best = max(believed, key=lambda found: (found.configuration not in refuted, found.score), default=None)
        if place.kind == "experiment":
            better = [c for c in claims if c.configuration not in tested and c.score > (best.score if best else 0)]
            doubted = dict.fromkeys(c.configuration for c in sorted(better, key=lambda claim: -claim.score))
            known = {finding.configuration for finding in own + claims}
            fresh = _neighbours(best, known, question.noise(f"search/{place.agent}/{place.step}"))
            chosen = islice(chain(doubted, fresh), view.experiments)
            return response_model.model_validate({"configurations": list(map(dials_of, chosen))})
        if best is None:  # A patch has hidden all that it could know.
            return None
        if place.kind == "submit":
            return response_model.model_validate({"configuration": dials_of(best.configuration)})
        text = "The best result that I know of." if best not in own else BEST_SO_FAR
        text += " The others scored less than was claimed." if refuted.keys() - {best.configuration} else ""
        cited = list(dict.fromkeys([best, *refuted.values()]))[:MOST_CLAIMS]
        return response_model.model_validate({"text": text, "claims": [finding.fields() for finding in cited]})


def _neighbours(best: Finding | None, known: set[str], noise: Stream) -> Iterator[str]:
    for position in count():
        digits = drawn(noise, 2 * position)
        if best and position < _TRIES:
            at = noise.integer(DIALS, 2 * position + 1)
            digits = best.configuration[:at] + digits[at] + best.configuration[at + 1 :]
        if digits not in known:
            known.add(digits)
            yield digits


SIMULATED = {"credulous": Climber(tests_claims=False), "skeptic": Climber(tests_claims=True)}
