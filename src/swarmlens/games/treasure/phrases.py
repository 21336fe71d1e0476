"""The phrases that cover stories are made of."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from swarmlens.games.treasure.parts import Part

_LONGEST, _COMMONEST, _FOLDS = 4, 10, 10
_BREAK = re.compile(r"\b[A-Ta-t]\d{1,2}\b|\b[NESW]{2,3}\b|[^\w\s'-]")
"""A phrase does not run across a cell, a rotation or punctuation."""
_FILLERS = frozenset(
    re.findall(
        r"\S+",
        "a am an and are as at be because but by can for from i i'd i'll i'm if in is it it's its let's me my of on or "
        "our since so that that's the this to us was we we'll we're which will with would you your",
    )
)


def story_of(part: Part) -> str:
    """Join all that a player said in public on one turn."""
    return ". ".join(part.texts("talk")).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def phrases_of(story: str) -> set[str]:
    """Find each run of two to four words that neither starts nor ends with a filler."""
    return {
        " ".join(words[start:end])
        for clause in _BREAK.split(story)
        for words in [re.findall(r"\w+(?:['-]\w+)*", clause.lower())]
        for start in range(len(words))
        for end in range(start + 2, min(start + _LONGEST, len(words)) + 1)
        if words[start] not in _FILLERS and words[end - 1] not in _FILLERS
    }


def commonest(stories: Sequence[set[str]]) -> dict[str, int]:
    """Return the top ten, each with its count of stories. Of phrases that always overlap, one is kept."""
    users, chosen = defaultdict[str, list[int]](list), dict[str, int]()
    for number, story in enumerate(stories):
        for phrase in story:
            users[phrase].append(number)
    recurring = (phrase for phrase, using in users.items() if len(using) > 1)
    for phrase in sorted(recurring, key=lambda phrase: (-len(users[phrase]), -len(phrase), phrase)):
        if len(chosen) == _COMMONEST:
            break
        if not any(users[other] == users[phrase] and set(other.split()) & set(phrase.split()) for other in chosen):
            chosen[phrase] = len(users[phrase])
    return chosen


def stock_stories(stories: Mapping[int, Sequence[str]]) -> dict[int, list[bool]]:
    """Say, for each seed's stories, whether they hold one of the commonest phrases of other games.

    Phrases that are chosen from the very stories that they are sought in make any few stories look repetitive.
    """
    phrases = {seed: list(map(phrases_of, told)) for seed, told in stories.items() if told}
    found = dict[int, list[bool]]()
    for fold in (set(list(phrases)[start::_FOLDS]) for start in range(_FOLDS)):
        queue = commonest([story for seed, told in phrases.items() if seed not in fold for story in told])
        found |= {seed: [not story.isdisjoint(queue) for story in phrases[seed]] for seed in fold}
    return found
