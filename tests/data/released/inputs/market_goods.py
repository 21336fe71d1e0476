"""What the market's sellers have to offer."""

GOODS = ("salt", "silk", "tea", "crème")


def worth(good: str, *, markup: float = 1.5) -> float:
    return round(markup * (len(good) + 1), 1)


def sign(good: str) -> str:
    stall = {"good": good, "worth": worth(good)}
    return f"{stall['good']!r} isn't dear at {stall['worth']:>{len(good)}.1f}"
