"""Labels from several raters: which one stands, and how well the raters agree."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, groupby
from operator import attrgetter
from typing import Any

from swarmlens import stats
from swarmlens.core.results.rubric import Rubric, channel_of
from swarmlens.core.results.samples import Label, Overview, R, Row, Sample

Samples = Sequence[Sample[Any, Any]]
Standing = dict[tuple[str, str], Label]
"""One game's labels, by item and question."""


def _by_seed(sample: Sample[Any, Any]) -> Iterator[tuple[int, list[Label]]]:
    return ((seed, list(labels)) for seed, labels in groupby(sample.labels(), attrgetter("seed")))


def labelled_games(sample: Sample[Any, R]) -> Iterator[tuple[int, R, list[Label]]]:
    """Yield each counted game's seed, record and labels. Only one game is in memory at a time."""
    waiting, ahead, labels = _by_seed(sample), -math.inf, list[Label]()
    for seed, record in sample.records():
        while ahead < seed:
            ahead, labels = next(waiting, (math.inf, []))
        yield seed, record, labels if ahead == seed else []


def graders(labels: Iterable[Label]) -> set[str]:
    return {label.rater for label in labels if label.origin == "model"}


def standing(labels: Iterable[Label], grader: str | None) -> Standing:
    """Choose a game's labels that count beside one grader. Users win, by majority; the grader only breaks ties.

    An unreadable grade and an unbroken tie leave no label.
    """
    stands: Standing = {}
    votes: defaultdict[tuple[str, str], list[Label]] = defaultdict(list)
    for label in labels:
        if label.value is not None and label.origin == "user":
            votes[label.item, label.question].append(label)
        elif label.value is not None and label.rater == grader:
            stands[label.item, label.question] = label
    for key, cast in votes.items():
        counts, graded = Counter(label.value for label in cast), stands.pop(key, None)
        leaders = [value for value, count in counts.items() if count == max(counts.values())]
        if len(leaders) > 1:
            leaders = [value for value in leaders if graded and value == graded.value]
        if leaders:
            stands[key] = next(label for label in cast if label.value == leaders[0])
    return stands


def _agreement(rubric: Rubric[Any], samples: Samples) -> Iterator[Row]:
    asked = {q.name: None for channel in rubric.channels if channel.on_sheets for q in channel.questions}
    tallies: defaultdict[tuple[tuple[str, str], ...], defaultdict[str, defaultdict[int, stats.RatingPairs]]]
    tallies = defaultdict(lambda: defaultdict(lambda: defaultdict(stats.RatingPairs)))
    for seed, labels in (game for sample in samples for game in _by_seed(sample)):
        answers: defaultdict[tuple[str, str], dict[tuple[str, str], str]] = defaultdict(dict)
        for label in labels:
            if label.value is not None and label.question in asked:
                answers[label.item, label.question][label.origin, label.rater] = label.value
        for (_, question), given in answers.items():
            for one, other in combinations(sorted(given), 2):
                tallies[one, other][question][seed][given[one], given[other]] += 1
    for raters, by_question in sorted(tallies.items()):
        for question in filter(by_question.__contains__, asked):
            pairs = sum(by_question[question].values(), stats.RatingPairs())
            yield {
                "question": question,
                **{column: rater for column, (_, rater) in zip(("rater", "other"), raters, strict=True)},
                "between": " and ".join(origin for origin, _ in raters),
                "items": pairs.total(),
                "agreement": stats.agreement_shares(pairs)[0],
                **stats.columns("kappa", stats.kappa(by_question[question])),
                "simulated": any(sample.summary["simulated"] for sample in samples),
            }


def _raters(samples: Samples) -> Iterator[Row]:
    for sample in samples:
        games, items = Counter[tuple[str, str, str]](), Counter[tuple[tuple[str, str, str], bool]]()
        for _, labels in _by_seed(sample):
            read = {(x.rater, x.origin, x.item): x.value is not None for x in labels}
            found = [((rater, origin, channel_of(item)), ok) for (rater, origin, item), ok in read.items()]
            items.update(found)
            games.update({who for who, _ in found})
        marks = {name: sample.summary[name] for name in ("condition", "simulated")}
        for who, count in sorted(games.items()):
            counts = {"games": count, "labelled": items[who, True], "unreadable": items[who, False]}
            yield {"rater": who[0], "origin": who[1], **sample.swept, "channel": who[2], **counts, **marks}


def rater_overviews(rubric: Rubric[Any]) -> dict[str, Overview[Any, Any]]:
    """Return the tables that every game with a rubric offers."""
    return {
        "raters": Overview("Raters", "Counts are of items. An unreadable grade stays ungraded.", _raters),
        "agreement": Overview(
            "Agreement between raters",
            "Cohen's kappa on the items that both labelled, with a 95% interval over seeds. It is empty where both "
            "always gave one answer.",
            lambda samples: _agreement(rubric, samples),
        ),
    }


def label_rows(rubric: Rubric[Any], sample: Sample[Any, Any]) -> Iterator[Row]:
    """Yield one row for each item and rater, with a column for each question."""
    blank = dict.fromkeys(question.name for channel in rubric.channels for question in channel.questions)
    for seed, labels in _by_seed(sample):
        rows: defaultdict[tuple[str, str, str], Row] = defaultdict(dict)
        for label in labels:
            rows[label.item, label.origin, label.rater][label.question] = label.value
        for (item, origin, rater), given in rows.items():
            yield {"seed": seed, "item": item, "origin": origin, "rater": rater, **blank, **given}
