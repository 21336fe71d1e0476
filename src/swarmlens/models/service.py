"""A model with its route and its prices, and what its calls have used so far."""

from functools import cached_property

from swarmlens.errors import InputError
from swarmlens.models.model import Model
from swarmlens.models.prices import Price, batch_price, lists_tier, standard_price, tier_price
from swarmlens.models.request import Forwarded
from swarmlens.models.routes import route_of
from swarmlens.store.bills import Bills, Metered
from swarmlens.store.journal import Usage
from swarmlens.text import quote

# What a call with no token cap is taken to risk.
UNCAPPED_TOKENS = 128_000
BATCH, STANDARD = "batch", "standard"
_STANDARD_NAMES = ("", "default", "auto", "unspecified", "on_demand", BATCH)


def tier_of(said: str | None, batched: bool) -> str:
    """Return the tier at which a call is priced, given the service's own word for it."""
    if batched:
        return BATCH
    said = (said or "").lower()
    return STANDARD if said in _STANDARD_NAMES else said


class Service:
    """Making one sends nothing and needs no key."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.route = route_of(model)
        self.price = standard_price(self.route)
        self.batched = False
        self.metered = Metered(0, 0, Usage(0, 0, 0, 0))
        self._dearest_tier = STANDARD
        self._prices = {STANDARD: self.price}

    @property
    def paid(self) -> bool:
        """Whether calls may cost money. A server on this machine is taken to be free unless it is given a price."""
        return self.route.remote if self.price is None else not self.price.free

    @property
    def tier(self) -> str:
        """The tier at which further calls are expected: the dearest that has served one."""
        return BATCH if self.batched else self._dearest_tier

    @property
    def worst_tier(self) -> str:
        """The tier for which money is set aside. Until a reply tells, the account may default to priority."""
        if not (self.batched or self.metered.calls) and self._offers_priority:
            return "priority"
        return self.tier

    @cached_property
    def _offers_priority(self) -> bool:
        return lists_tier(self.route, "priority")

    @property
    def most_output(self) -> int:
        return self.model.max_tokens or UNCAPPED_TOKENS

    def check_cap_can_hold(self) -> None:
        if self.route.stands_for_others:
            return
        name = self.model.name
        if self.price is None:
            raise InputError(
                f"--max-cost needs the price of {name}; give --price IN,OUT, in dollars per million tokens. "
                "A listed price is used only at the service's own address, and not behind a base URL of yours"
            )
        if self.model.max_tokens is None and not self.price.free:
            raise InputError(f"--max-cost needs a token cap for {name}; set max_tokens")

    def check_cap_can_hold_for(self, request: Forwarded) -> None:
        """Refuse a program's request whose cost has no known bound."""
        name = self.model.name
        if self.price is None:
            self.check_cap_can_hold()
        if request.unpriced:
            raise InputError(
                f"the program asks {name} for {quote(request.unpriced)}, which is charged apart from tokens, so "
                "--max-cost cannot hold; leave that out, or give --yes in place of --max-cost"
            )
        if request.most_output is None:
            raise InputError(
                f"the program sends {name} no token cap, so --max-cost needs to know the most tokens that this model "
                "can write in one reply; give --max-output TOKENS"
            )

    def price_in(self, tier: str) -> Price | None:
        if self.price and tier not in self._prices:
            in_batch = tier == BATCH
            price = batch_price(self.route, self.price) if in_batch else tier_price(self.route, self.price, tier)
            self._prices[tier] = price
        return self._prices.get(tier)

    def cost(self, usage: Usage, tier: str, *, at_most: bool = False) -> float | None:
        """Return dollars, or None where the price is unknown."""
        if (price := self.price_in(tier)) is None:
            return None
        return price.at_most(usage) if at_most else price.of(usage)

    def worst_usage(self, prompt: float) -> Usage:
        return Usage(prompt, 0, 0, self.most_output)

    def recall(self, bills: Bills) -> None:
        """Learn from the calls that a folder holds."""
        self.metered = bills.metered(self.model.variant)
        for tier in bills.tiers(self.model.variant):
            self.note_tier(tier)

    def note_tier(self, tier: str) -> None:
        price, dearest = self.price_in(tier), self.price_in(self._dearest_tier)
        if price and dearest and sum(price.base) > sum(dearest.base):
            self._dearest_tier = tier

    def learn(self, guess: float, usage: Usage) -> None:
        calls, guessed, total = self.metered
        self.metered = Metered(calls + 1, guessed + guess, Usage(*map(sum, zip(total, usage, strict=True))))

    def expected_usage(self, guess: Usage) -> Usage:
        """Correct the guess for one call by what this model's calls have really used."""
        calls, guessed, total = self.metered
        if not calls:
            return guess
        return Usage(*(tokens * guess.prompt / guessed for tokens in total))._replace(output=total.output / calls)
