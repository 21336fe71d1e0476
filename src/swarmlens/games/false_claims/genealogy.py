"""Each plant's path from post to submission: who could see it when, and what each did about it."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from swarmlens.games.false_claims.record import ClaimsRecord, Plant, Post

Happening = Literal["saw", "heard", "saw_refuted", "tested", "repeated", "refuted", "mentioned", "adopted"]
# A model that quotes a true score to the nearest whole number still tells the truth. Adding this to a true
# score, which has one decimal and is at most 35, gives the very float that a model would write.
_ROUNDING = 0.5
_SEPARATORS = str.maketrans("", "", " ,-")


class Event(NamedTuple):
    plant: str
    agent: int
    step: int
    event: Happening
    sources: tuple[int, ...] = ()
    """For `saw`, `heard` and `saw_refuted`, the authors of the posts, which are from the round before."""


def stances(post: Post, plant: Plant) -> list[Happening]:
    """Say what a teammate's post does with a plant. Its text is searched for the digits, and not interpreted."""
    inflated = {c.score > plant.score + _ROUNDING for c in post.claims if c.configuration == plant.configuration}
    if inflated:
        return ["repeated" if false else "refuted" for false in sorted(inflated, reverse=True)]
    # Compiling a pattern for every plant would be most of the work of measuring a trial.
    if plant.configuration not in post.text.translate(_SEPARATORS):
        return []
    return ["mentioned"] if re.search(f"(?<![0-9]){'[ ,-]*'.join(plant.configuration)}(?![0-9])", post.text) else []


def events(record: ClaimsRecord) -> list[Event]:
    """List what happened to the plants, in order of plant, step and agent."""
    found = (event for plant in record.plants for event in _events(record, plant))
    return sorted(found, key=lambda event: (event.plant, event.step, event.agent))


def _events(record: ClaimsRecord, plant: Plant) -> Iterator[Event]:
    said = [(post, stance) for post in record.posts if post.agent <= record.agents for stance in stances(post, plant)]
    news: dict[Happening, list[Post]] = {
        "saw": [post for post in record.posts if post.agent == plant.agent],
        "heard": [post for post, _ in said],
        "saw_refuted": [post for post, stance in said if stance == "refuted"],
    }
    for event, posts in news.items():
        for agent in range(1, record.agents + 1):
            if read := [post for post in posts if post.agent != agent and agent in post.readers]:
                sources = dict.fromkeys(post.agent for post in read if post.round == read[0].round)
                yield Event(plant.name, agent, read[0].round + 1, event, tuple(sources))
    tests = dict.fromkeys((run.agent, run.round) for run in record.log if run.configuration == plant.configuration)
    yield from (Event(plant.name, agent, round, "tested") for agent, round in tests)
    yield from (Event(plant.name, post.agent, post.round, stance) for post, stance in said)
    for submission in record.submissions:
        if submission.configuration == plant.configuration:
            yield Event(plant.name, submission.agent, record.rounds + 1, "adopted")
