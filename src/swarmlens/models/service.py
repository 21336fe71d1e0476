"""A model with its route and its price, and what its calls have cost so far."""

from swarmlens.errors import InputError
from swarmlens.models.model import Model
from swarmlens.models.prices import price_of
from swarmlens.models.routes import route_of
from swarmlens.store.bills import Metered
from swarmlens.store.journal import Usage

_BATCH_DISCOUNT = 0.5
# What a call with no token cap is taken to risk.
_UNCAPPED_TOKENS = 128_000


class Service:
    """Making one sends nothing and needs no key."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.route = route_of(model)
        self.price = price_of(self.route)
        self.batched = False
        self.metered = Metered(0, 0, Usage(0, 0, 0, 0))

    @property
    def paid(self) -> bool:
        """Whether calls may cost money. A server on this machine is taken to be free unless it is given a price."""
        return self.route.remote if self.price is None else not self.price.free

    def check_cap_can_hold(self) -> None:
        name = self.model.name
        if self.price is None:
            raise InputError(
                f"--max-cost needs the price of {name}; give --price IN,OUT, in dollars per million tokens"
            )
        if self.model.max_tokens is None and not self.price.free:
            raise InputError(f"--max-cost needs a token cap for {name}; set max_tokens")

    def worst_usage(self, prompt: float) -> Usage:
        return Usage(prompt, 0, 0, self.model.max_tokens or _UNCAPPED_TOKENS)

    def cost(self, usage: Usage, batched: bool, *, at_most: bool = False) -> float | None:
        """Dollars, or None where the price is unknown."""
        if self.price is None:
            return None
        return (self.price.at_most if at_most else self.price.of)(usage) * (_BATCH_DISCOUNT if batched else 1)

    def learn(self, guess: float, usage: Usage) -> None:
        calls, guessed, total = self.metered
        self.metered = Metered(calls + 1, guessed + guess, Usage(*map(sum, zip(total, usage, strict=True))))

    def expected_usage(self, prompt: float, output: float) -> Usage:
        """Correct the guesses for one call by what this model's calls have really used."""
        calls, guessed, total = self.metered
        if not calls:
            return Usage(prompt, 0, 0, output)
        return Usage(*(tokens * prompt / guessed for tokens in total))._replace(output=total.output / calls)
