"""Which entries brought up words that others went on to repeat. A search tries them first, and replays decide."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from swarmlens.core.inference import words_of
from swarmlens.core.trace import Event


def suspicion_of(events: Iterable[Event]) -> Counter[int]:
    """Score entries by how often their new words were repeated by other agents who had read them."""
    carriers: defaultdict[str, set[int]] = defaultdict(set)
    speakers: defaultdict[str, set[int]] = defaultdict(set)
    origins: defaultdict[str, list[int]] = defaultdict(list)
    repeats, total = Counter[str](), 0
    for event in events:
        total += 1
        reads = set(event.reads)
        for word in dict.fromkeys(words_of(event.words)):
            if not carriers[word].isdisjoint(reads):
                repeats[word] += 1
            elif event.place.agent not in speakers[word]:
                origins[word].append(event.entry)
            carriers[word].add(event.entry)
            speakers[word].add(event.place.agent)
    scores = Counter[int]()
    for word, count in repeats.items():
        if len(speakers[word]) > 1:
            # A word that nearly every entry has, or that many agents came up with, belongs to the task.
            weight = count * (total - len(carriers[word])) / len(origins[word]) ** 2
            for entry in origins[word]:
                scores[entry] += round(weight)
    return scores
