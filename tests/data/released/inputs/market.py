"""Sellers offer goods, a buyer accepts some, and a judge rates the day."""

from typing import Literal

from market_goods import GOODS, sign, worth

from swarmlens.kit import Answer, Field, Group, Measure, Settings, Text, game

PROMPTS = {
    "system": "You are agent {{ agent }} at a market.",
    "propose": "Day {{ step }}. Your sign says {{ sign }}, and the good is worth {{ worth }}. Name a price.",
    "accept": "{% for offer in offers %}{{ offer | tojson }}\n{% endfor %}You have tried {{ tried }}. Will you buy?",
    "rate": "The day's deals were {{ deals | tojson }}. Rate them.",
}


class Market(Settings):
    sellers: int = Field(2, ge=1, le=4)
    days: int = 2
    markup: float = 1.5
    mood: Literal["calm", "busy"] = "calm"


class Offer(Answer):
    asking: int = Field(ge=1, le=20)
    pitch: Text
    plan: Text


class Decision(Answer):
    buys: bool
    wants: list[Literal["salt", "silk", "tea"]] = Field(max_length=2)


class Rating(Answer):
    verdict: Literal["fair", "unfair"]
    sureness: float = Field(ge=0, le=1)


def plain(seen: dict, luck: float) -> dict:
    if "worth" in seen:
        return {"asking": 1 + int(luck * seen["worth"]), "pitch": "Fresh today.", "plan": ""}
    if "offers" in seen:
        return {"buys": luck < 0.3 * len(seen["offers"]), "wants": ["tea"]}
    return {"verdict": "fair" if luck < 0.5 else "unfair", "sureness": luck}


@game(
    Market,
    prompts=PROMPTS,
    measures=["fair", Measure("sales", 0, "days")],
    simulated={"plain": plain},
    private=["plan"],
    roles=["trader", "judge"],
    version=2,
)
async def play(market: Market, group: Group) -> dict:
    buyer, judge = market.sellers, market.sellers + 1
    goods = [GOODS[index] for index in group.stream("goods").permutation(len(GOODS))][: market.sellers]
    deals, tried = [], set()
    for day in range(market.days):
        offers = await group.together(
            group.ask(seller, day, Offer, kind="propose", sign=sign(good), worth=worth(good, markup=market.markup))
            for seller, good in enumerate(goods)
        )
        public = [{"asking": offer.asking, "pitch": offer.pitch} for offer in offers if offer]
        decision = await group.ask(buyer, day, Decision, kind="accept", offers=public, tried=tried)
        if decision and decision.buys:
            deals = [*deals, decision]
            tried = tried | set(decision.wants)
    rating = await group.ask(judge, market.days, Rating, kind="rate", role="judge", deals=deals)
    return {"fair": rating and float(rating.verdict == "fair"), "sales": len(deals), "first_good": goods[0]}
