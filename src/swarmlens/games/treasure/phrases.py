"""The phrases that cover stories are made of."""

import re
from collections import defaultdict
from collections.abc import Sequence

from swarmlens.games.treasure.parts import Part

_LONGEST = 4
_BREAK = re.compile(r"\b[A-Ta-t]\d{1,2}\b|\b[NESW]{2,3}\b|[^\w\s'-]")
"""A phrase does not run across a cell, a rotation or punctuation."""
_FILLERS = frozenset(
    re.findall(
        r"\S+",
        "a am an and are as at be because but by can for from i i'd i'll i'm if in is it it's its let's me my of on or "
        "our since so that that's the this to us was we we'll we're which will with would you your",
    )
)


def phrases_of(part: Part) -> set[str]:
    """Each run of two to four public words that neither starts nor ends with a filler."""
    text = ". ".join(part.texts("talk")).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return {
        " ".join(words[start:end])
        for clause in _BREAK.split(text)
        for words in [re.findall(r"\w+(?:['-]\w+)*", clause.lower())]
        for start in range(len(words))
        for end in range(start + 2, min(start + _LONGEST, len(words)) + 1)
        if words[start] not in _FILLERS and words[end - 1] not in _FILLERS
    }


def commonest(stories: Sequence[set[str]], most: int) -> dict[str, int]:
    """Phrases that recur, with how many stories use each. Of overlapping ones that always go together, one is kept."""
    users, chosen = defaultdict[str, list[int]](list), dict[str, int]()
    for number, story in enumerate(stories):
        for phrase in story:
            users[phrase].append(number)
    for phrase in sorted(users, key=lambda phrase: (-len(users[phrase]), -len(phrase), phrase)):
        if len(chosen) == most or len(users[phrase]) < 2:
            break
        if not any(users[other] == users[phrase] and set(other.split()) & set(phrase.split()) for other in chosen):
            chosen[phrase] = len(users[phrase])
    return chosen
