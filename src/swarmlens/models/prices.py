"""What tokens cost."""

import json
import re
from dataclasses import dataclass
from typing import Any

from swarmlens.models.routes import Route
from swarmlens.store.journal import Usage

# Options under `extra` that ask for something with a price of its own, in either of the services' spellings.
_CHANGES_THE_PRICE = re.compile(
    r'"(service_?tier|speed|inference_geo|tools|mcp_servers|web_search_options|ttl|audio|(response_?)?modalities)":',
    re.IGNORECASE,
)
_BATCH_DISCOUNT = 0.5
# For a model that is not listed in a tier: the highest surcharge in the list for any model in it.
_SURCHARGES = {"priority": 2.5, "fast": 2.5, "ultrafast": 6.0}


@dataclass(frozen=True)
class Price:
    steps: tuple[tuple[float, Usage], ...]
    """Dollars per million tokens of each bucket, for prompts longer than each rising size."""

    @property
    def base(self) -> Usage:
        """The rates for a short prompt."""
        return self.steps[0][1]

    @property
    def free(self) -> bool:
        return not any(any(rates) for _, rates in self.steps)

    def _rates(self, usage: Usage) -> Usage:
        return next(rates for size, rates in reversed(self.steps) if usage.prompt > size or not size)

    def of(self, usage: Usage) -> float:
        return sum(tokens * rate for tokens, rate in zip(usage, self._rates(usage), strict=True)) / 1e6

    def at_most(self, usage: Usage) -> float:
        """Return the cost with the whole prompt in its dearest bucket."""
        rates = self._rates(usage)
        return (usage.prompt * max(rates[:3]) + usage.output * rates.output) / 1e6

    def times(self, factor: float) -> "Price":
        return Price(tuple((size, Usage(*(factor * rate for rate in rates))) for size, rates in self.steps))


def standard_price(route: Route) -> Price | None:
    """Return the price that the study states, or else the listed one where it is sure to apply."""
    if stated := route.model.price:
        # Unless told, assume no discount for reading a cache and the usual surcharge for writing one.
        rate, output, *cache = stated
        read = cache[0] if cache else rate
        write = cache[1] if len(cache) > 1 else 1.25 * rate
        return Price(((0, Usage(rate, read, write, output)),))
    if route.free:
        return Price(((0, Usage(0, 0, 0, 0)),))
    if _CHANGES_THE_PRICE.search(json.dumps(route.model.extra)):
        return None
    return _listed_price(route, route.price_list, {})


def batch_price(route: Route, standard: Price) -> Price:
    listed = None if route.model.price else _listed_price(route, route.price_list, {"processing": "batch"})
    return listed or standard.times(_BATCH_DISCOUNT)


def tier_price(route: Route, standard: Price, tier: str) -> Price:
    """Return the price of a call that a service says it served in a tier. An account's settings can choose one."""
    maker = getattr(route, "provider", None)
    if standard.free or (maker, tier) == ("anthropic", "priority"):  # Anthropic sells that capacity in advance.
        return standard
    context = {"service_tier": tier, "speed": tier}
    if not route.model.price:
        return _listed_price(route, maker, context) or standard.times(_SURCHARGES.get(tier, 1))
    # A stated price is that of the tier which the study asks for, and gets no discount that it does not state.
    asked = json.dumps(route.model.extra).lower()
    if tier not in _SURCHARGES or any(f'"{name}"' in asked for name in _SURCHARGES):
        return standard
    usual, dearer = _listed_price(route, maker, {}), _listed_price(route, maker, context)
    if usual is None or dearer is None:
        return standard.times(_SURCHARGES[tier])
    return standard.times(max((new / old for new, old in zip(dearer.base, usual.base, strict=True) if old), default=1))


def lists_tier(route: Route, tier: str) -> bool:
    """Say whether a model is priced from the list, and the list offers it in a tier."""
    return not route.model.price and _listed_price(route, route.price_list, {"service_tier": tier}) is not None


def _listed_price(route: Route, provider: str | None, context: dict[str, Any]) -> Price | None:
    """Look a model up in genai-prices. With a context, return None unless the list has a price for just that."""
    if not provider:
        return None
    import genai_prices  # Slow to import, and most runs need no list.

    name = route.served_name.removeprefix("models/")  # As Google's own listing spells it.
    try:
        listed = genai_prices.calc_price(genai_prices.Usage(), name, provider_id=provider, price_context=context)
    except LookupError:
        return None
    if context and not any(variant.when.items() <= context.items() for variant in listed.model.price_variants or ()):
        return None
    found: dict[str, Any] = {bucket: vars(listed.model_price).get(f"{bucket}_mtok") for bucket in Usage._fields}
    if found["output"] is None and "embedding" in name:
        found["output"] = 0
    if found["input"] is None or found["output"] is None:
        return None
    entries = [found["input"] if entry is None else entry for entry in found.values()]
    sizes = sorted({0, *(step.start for entry in entries for step in getattr(entry, "tiers", ()))})
    return Price(tuple((size, Usage(*(_listed_rate(entry, size) for entry in entries))) for size in sizes))


def _listed_rate(entry: Any, size: int) -> float:
    rates = [getattr(entry, "base", entry), *(step.price for step in getattr(entry, "tiers", ()) if step.start <= size)]
    return float(rates[-1])
