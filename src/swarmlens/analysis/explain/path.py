"""The way from a cause to the end of its trial: a chain of reads along which its words were passed on."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from pydantic import BaseModel

from swarmlens.core.trace import Event

_WORD = re.compile(r"\w+")
_CLOSING = ('"', ")", "]")
_LEAST_SHARED = 0.25
"""An entry with less than this share of the cause's rare words has only read it."""
_MOST_CHARACTERS = 300
_MOST_WORDS_COMPARED = 2_000


class Link(BaseModel):
    """One entry of a path. Each was shown the one before it."""

    entry: int
    agent: int
    speaker: str
    step: int
    words: str
    """What it has in common with the cause, or the cause's own words."""


def path_from(cause: Event, events: Sequence[Event]) -> list[Link]:
    """Follow a cause to the last entry that repeats most of its rare words. If none does, it is the whole path."""
    words = set(_words(cause.words))
    reached, elsewhere = {cause.entry: cause}, Counter[str]()
    for event in events:
        if not reached.keys().isdisjoint(event.reads):
            reached[event.entry] = event
        elif event is not cause:
            elsewhere.update(words.intersection(_words(event.words)))
    # A word that also occurs where the cause could not have reached is weaker evidence that it was passed on.
    weights = {word: 1 / (1 + elsewhere[word]) ** 2 for word in sorted(words)}
    shared = {entry: _overlap(weights, event.words) for entry, event in reached.items()}
    most = max((overlap for entry, overlap in shared.items() if entry != cause.entry), default=0)
    carriers = [entry for entry, overlap in shared.items() if overlap > most / 2 or entry == cause.entry]
    chain = [reached[carriers[-1]]]
    while chain[-1] is not cause:
        sources = [entry for entry in chain[-1].reads if entry in reached]
        carrying = [entry for entry in sources if shared[entry] > most / 2]
        chain.append(reached[min(carrying) if carrying else max(sources, key=shared.__getitem__)])
    least = _LEAST_SHARED * sum(weights.values())
    return [_link(event, cause, weights, shared[event.entry] >= least) for event in reversed(chain)]


def shortened(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[: _MOST_CHARACTERS - 3]}..."


def _words(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(text)]


def _overlap(weights: dict[str, float], text: str) -> float:
    present = set(_words(text))
    return sum(weight for word, weight in weights.items() if word in present)


def _link(event: Event, cause: Event, weights: dict[str, float], repeats_it: bool) -> Link:
    agent, _, step = event.place
    words = ""
    if repeats_it:
        words = cause.words if event is cause else _most_telling(event.words, cause.words, weights)
    speaker = event.speaker or f"agent {agent}"
    return Link(entry=event.entry, agent=agent, speaker=speaker, step=step, words=shortened(words))


def _most_telling(text: str, source: str, weights: dict[str, float]) -> str:
    """Return the runs of a text's words that also stand in a source, and in which the rare words weigh most."""
    found = list(_WORD.finditer(text))[:_MOST_WORDS_COMPARED]
    own, theirs = [word[0].casefold() for word in found], _words(source)[:_MOST_WORDS_COMPARED]
    blocks = SequenceMatcher(None, own, theirs, autojunk=False).get_matching_blocks()
    runs = {
        (start, start + size): sum(map(weights.__getitem__, own[start : start + size])) for start, _, size in blocks
    }
    least, pieces = max(runs.values()) / 2, []
    for start, stop in (run for run, weight in runs.items() if weight > least):
        end = found[stop - 1].end()
        pieces.append(text[found[start].start() : end + text.startswith(_CLOSING, end)])
    return " ... ".join(pieces)
