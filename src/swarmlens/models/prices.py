"""What tokens cost, and how many a request may take."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from swarmlens.models.request import Request
from swarmlens.models.routes import Route
from swarmlens.store.journal import Usage

# Services add role markers and their own words about the schema.
_OVERHEAD_TOKENS = 300
_MOST_TOKENS_A_TILE = 2_500
_CHANGES_THE_PRICE = re.compile(r'"(service_tier|speed|inference_geo|tools|web_search_options|ttl)":')


@dataclass(frozen=True)
class Price:
    tiers: tuple[tuple[float, Usage], ...]
    """Dollars per million tokens of each bucket, for prompts longer than each rising size."""

    def _rates(self, usage: Usage) -> Usage:
        return next(rates for size, rates in reversed(self.tiers) if usage.prompt > size or not size)

    def of(self, usage: Usage) -> float:
        return sum(tokens * rate for tokens, rate in zip(usage, self._rates(usage), strict=True)) / 1e6

    def at_most(self, usage: Usage) -> float:
        """The cost with the whole prompt in its dearest bucket."""
        rates = self._rates(usage)
        return (usage.prompt * max(rates[:3]) + usage.output * rates.output) / 1e6

    @property
    def free(self) -> bool:
        return not any(any(rates) for _, rates in self.tiers)


def price_of(route: Route) -> Price | None:
    """The price that the study states, or else the listed one where it is sure to apply."""
    stated = route.model.price or (0.0,) * 2 * route.free
    if stated:
        # Unless told, assume no discount for reading a cache and the usual surcharge for writing one.
        rate, output, read, write = (*stated, *(stated[0], 1.25 * stated[0])[len(stated) - 2 :])
        return Price(((0, Usage(rate, read, write, output)),))
    if not route.price_list or _CHANGES_THE_PRICE.search(json.dumps(route.model.extra)):
        return None
    import genai_prices  # Slow to import, and most runs need no list.

    try:
        listed = genai_prices.calc_price(genai_prices.Usage(), route.served_name, provider_id=route.price_list)
    except LookupError:
        return None
    found: dict[str, Any] = {bucket: vars(listed.model_price).get(f"{bucket}_mtok") for bucket in Usage._fields}
    if found["input"] is None or found["output"] is None:
        return None
    entries = [found["input"] if entry is None else entry for entry in found.values()]
    sizes = sorted({0, *(tier.start for entry in entries for tier in getattr(entry, "tiers", ()))})
    return Price(tuple((size, Usage(*(_listed_rate(entry, size) for entry in entries))) for size in sizes))


def _listed_rate(entry: Any, size: int) -> float:
    rates = [getattr(entry, "base", entry), *(tier.price for tier in getattr(entry, "tiers", ()) if tier.start <= size)]
    return float(rates[-1])


class Size(NamedTuple):
    """A prompt's length in tokens, found without the model's tokenizer."""

    guess: float
    bound: int


def size_of(route: Route, request: Request) -> Size:
    """English takes about four bytes a token, and no token is shorter than a byte."""
    text = len((request.system + request.user + (route.sent_schema(request) or "")).encode())
    guess, bound = text / 4, text + _OVERHEAD_TOKENS
    # OpenAI's published counts for an image and for each tile of 512 pixels. Other makers' lie under the bound.
    each, tile = (2_833, 5_667) if "gpt-4o-mini" in route.served_name else (85, 170)
    for picture in request.pictures:
        tiles = math.prod(math.ceil(side / 512) for side in picture.pixels.shape[:2])
        guess += each + tile * tiles
        bound += max(each + tile * tiles, _MOST_TOKENS_A_TILE * tiles)
    return Size(guess, bound)
