"""Labels from several raters: which one stands, and how well the raters agree."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from swarmlens import stats
from swarmlens.trials.game import Label, Overview, Row, Sample
from swarmlens.trials.rubric import Rubric

Samples = Sequence[Sample[Any, Any]]
Pairs = Counter[tuple[str, str]]
"""How often one rater gave the first answer and the other the second."""
Standing = dict[tuple[int, str, str], Label]
"""By seed, item and question."""


def labels_of(sample: Sample[Any, Any]) -> list[Label]:
    return list(sample.labels())


def graders(labels: Iterable[Label]) -> set[str]:
    return {label.rater for label in labels if label.origin == "model"}


def standing(labels: Iterable[Label], grader: str | None) -> Standing:
    """The labels that count beside one grader. Users' labels win, by majority; the grader only breaks their ties.

    An unreadable grade and an unbroken tie leave no label.
    """
    stands: Standing = {}
    votes: defaultdict[tuple[int, str, str], list[Label]] = defaultdict(list)
    for label in labels:
        if label.value is not None and label.origin == "user":
            votes[label[:3]].append(label)
        elif label.value is not None and label.rater == grader:
            stands[label[:3]] = label
    for key, cast in votes.items():
        counts, graded = Counter(label.value for label in cast), stands.pop(key, None)
        leaders = [value for value, count in counts.items() if count == max(counts.values())]
        if len(leaders) > 1:
            leaders = [value for value in leaders if graded and value == graded.value]
        if leaders:
            stands[key] = next(label for label in cast if label.value == leaders[0])
    return stands


def _shares(pairs: Pairs) -> tuple[float, float]:
    """The shares of items on which two raters agree, and would agree by chance."""
    total, first, second = pairs.total(), Counter[str](), Counter[str]()
    for (one, other), count in pairs.items():
        first[one] += count
        second[other] += count
    same = sum(count for (one, other), count in pairs.items() if one == other)
    return same / total, sum(first[value] * second[value] for value in first) / total**2


def _kappa(agreed: float, chance: float) -> float:
    return (agreed - chance) / (1 - chance)


def kappa(by_seed: Mapping[int, Pairs]) -> stats.Estimate | None:
    """Cohen's kappa, or None if both raters always gave one and the same answer.

    The interval is a jackknife over seeds, widened to Wilson's on the agreement, so that it never has zero width.
    """
    pairs, seeds = sum(by_seed.values(), Pairs()), len(by_seed)
    agreed, chance = _shares(pairs)
    if chance == 1:
        return None
    centre, low, high = (_kappa(share, chance) for share in stats.wilson(agreed, pairs.total()))
    without = [_shares(pairs - own) for own in by_seed.values()] if seeds > 1 else []
    if not without or any(chance == 1 for _, chance in without):  # It all rests on one seed.
        return stats.Estimate(centre, -1.0, 1.0)
    others = [_kappa(*shares) for shares in without]
    mean = sum(others) / seeds
    half = stats.Z * math.sqrt((seeds - 1) / seeds * sum((other - mean) ** 2 for other in others))
    return stats.Estimate(centre, max(min(low, centre - half), -1.0), min(max(high, centre + half), 1.0))


def _agreement(rubric: Rubric[Any], samples: Samples) -> Iterator[Row]:
    asked = {q.name: None for channel in rubric.channels if channel.on_sheets for q in channel.questions}
    tallies: defaultdict[tuple[tuple[str, str], ...], defaultdict[str, defaultdict[int, Pairs]]]
    tallies = defaultdict(lambda: defaultdict(lambda: defaultdict(Pairs)))
    for sample in samples:
        answers: defaultdict[tuple[int, str, str], dict[tuple[str, str], str]] = defaultdict(dict)
        for label in sample.once(labels_of):
            if label.value is not None and label.question in asked:
                answers[label[:3]][label.origin, label.rater] = label.value
        for (seed, _, question), given in answers.items():
            for one, other in combinations(sorted(given), 2):
                tallies[one, other][question][seed][given[one], given[other]] += 1
    for raters, by_question in sorted(tallies.items()):
        for question in filter(by_question.__contains__, asked):
            pairs = sum(by_question[question].values(), Pairs())
            yield {
                "question": question,
                **{column: rater for column, (_, rater) in zip(("rater", "other"), raters, strict=True)},
                "between": " and ".join(origin for origin, _ in raters),
                "items": pairs.total(),
                "agreement": _shares(pairs)[0],
                **stats.columns("kappa", kappa(by_question[question])),
                "simulated": any(sample.summary["simulated"] for sample in samples),
            }


def _raters(samples: Samples) -> Iterator[Row]:
    for sample in samples:
        items: defaultdict[tuple[str, str, str], dict[tuple[int, str], bool]] = defaultdict(dict)
        for label in sample.once(labels_of):
            items[label.rater, label.origin, label.item.partition("/")[0]][label[:2]] = label.value is not None
        for (rater, origin, channel), read in sorted(items.items()):
            counts = {"games": len({seed for seed, _ in read}), "labelled": sum(read.values())}
            yield {
                "rater": rater,
                "origin": origin,
                **sample.swept,
                "channel": channel,
                **counts,
                "unreadable": len(read) - sum(read.values()),
                **{name: sample.summary[name] for name in ("condition", "simulated")},
            }


def overviews(rubric: Rubric[Any]) -> dict[str, Overview[Any, Any]]:
    """The tables that every game with a rubric offers."""
    return {
        "raters": Overview("Raters", "Counts are of items. An unreadable grade stays ungraded.", _raters),
        "agreement": Overview(
            "Agreement between raters",
            "Cohen's kappa on the items that both labelled, with a 95% interval over seeds. It is empty where both "
            "always gave one answer.",
            lambda samples: _agreement(rubric, samples),
        ),
    }


def label_rows(sample: Sample[Any, Any]) -> Iterable[Row]:
    """One row for each item and rater, with a column for each question."""
    rows: dict[tuple[int, str, str, str], Row] = {}
    for seed, item, question, origin, rater, value in sample.once(labels_of):
        start = {"seed": seed, "item": item, "origin": origin, "rater": rater}
        rows.setdefault((seed, item, origin, rater), start)[question] = value
    blank = dict.fromkeys(column for row in rows.values() for column in row)
    return (blank | row for row in rows.values())
