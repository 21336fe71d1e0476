"""The tables of a folder's labels, in which each set of questions has rows of its own."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from swarmlens import stats
from swarmlens.core.results.agreement import Samples, label_rows, rater_overviews
from swarmlens.core.results.failures import Observed, allow_for_failures, drifts
from swarmlens.core.results.question_sets import QuestionSet
from swarmlens.core.results.rubric import NO, YES, Channel, Rubric, channel_of
from swarmlens.core.results.samples import Label, Overview, Row, Sample

LABEL_TABLES = ("rates", "questions", "raters", "agreement", "labels")
AnySample = Sample[Any, Any]
Tallies = Mapping[int, Counter[str | None]]
"""For each seed, how many items got each answer to one question from one rater. A failed grade is None."""

_RATES = (
    "Each rate is the share of a rater's graded items that got the answer. Brackets hold 95% intervals over trials. "
    "They are widened to hold whatever the failed grades could have been, and for the players' failed replies. They do "
    "not allow for a rater's mistakes, so check a model against a sheet."
)


def labels_in(channels: Iterable[Channel], labels: Callable[[], Iterator[Label]]) -> Iterator[Label]:
    """Yield the labels of some channels alone."""
    names = {channel.name for channel in channels}
    return (label for label in labels() if channel_of(label.item) in names) if names else iter(())


def label_tables(
    question_sets: Sequence[QuestionSet], rubric: Rubric[Any] | None
) -> tuple[dict[str, Callable[[AnySample], Iterable[Row]]], dict[str, Overview[Any, Any]]]:
    """Return the tables and the overviews for a folder that keeps these questions, beside any rubric of its game."""
    rubrics = {"the game's": rubric} if rubric and not rubric.question_set else {}
    for kept in question_sets:
        rubrics[kept.id] = Rubric(1, kept.background, kept.channels, lambda record, channel: ())

    def rows_of_each(table: str, samples: Samples) -> Iterator[Row]:
        for id, own in rubrics.items():
            for row in rater_overviews(own)[table].rows([_with_labels_of(own.channels, sample) for sample in samples]):
                yield {"questions": id, **row}

    def labels(sample: AnySample) -> Iterator[Row]:
        for id, own in rubrics.items():
            for row in label_rows(own, _with_labels_of(own.channels, sample)):
                yield {"questions": id, **row}

    overviews: dict[str, Overview[Any, Any]] = {
        "rates": Overview("Rates of labels", _RATES, partial(_rates, question_sets), headline=True, keys=3),
        "questions": Overview(
            "Questions",
            "Each set has an id, which changes when it is edited.",
            lambda samples: _wordings(question_sets),
            keys=2,
        ),
    }
    for name, overview in rater_overviews(rubrics[question_sets[0].id]).items():
        overviews[name] = replace(overview, rows=partial(rows_of_each, name), keys=2)
    return {"labels": labels}, overviews


def _with_labels_of(channels: Sequence[Channel], sample: AnySample) -> AnySample:
    return replace(sample, labels=partial(labels_in, channels, sample.all_labels))


def _wordings(question_sets: Sequence[QuestionSet]) -> Iterator[Row]:
    for kept in question_sets:
        selected = kept.selection.model_dump(exclude_defaults=True) if kept.selection else {}
        about = {name: " ".join(value) if isinstance(value, tuple) else value for name, value in selected.items()}
        for channel in kept.channels:
            for question in channel.questions:
                wording = {"text": question.text, "choices": ", ".join(question.choices)}
                yield {"questions": kept.id, "question": question.name, **wording, **about}


def _rates(question_sets: Sequence[QuestionSet], samples: Samples) -> Iterator[Row]:
    counted = [(sample, _tallies(sample)) for sample in samples]
    raters = sorted({rater for _, tallies in counted for _, _, rater in tallies})
    asked = [(kept.id, c.name, question) for kept in question_sets for c in kept.channels for question in c.questions]
    for id, channel, question in asked:
        for answer in (YES,) if set(question.choices) == {YES, NO} else question.choices:
            for rater in raters:
                for sample, tallies in counted:
                    if own := tallies.get((channel, question.name, rater)):
                        what = {"questions": id, "question": question.name, "answer": answer}
                        who = {"origin": rater[0], "rater": rater[1]}
                        yield what | who | sample.swept | _rate(own, answer, sample) | sample.origin


def _tallies(sample: AnySample) -> Mapping[tuple[str, str, tuple[str, str]], Tallies]:
    """Count the labels of a condition's counted trials, by channel, question and rater."""
    tallies: defaultdict[tuple[str, str, tuple[str, str]], defaultdict[int, Counter[str | None]]]
    tallies = defaultdict(lambda: defaultdict(Counter))
    seeds = set(sample.trials)
    for label in sample.all_labels():
        if label.seed in seeds:
            tallies[channel_of(label.item), label.question, (label.origin, label.rater)][label.seed][label.value] += 1
    return tallies


def _rate(tallies: Tallies, answer: str, sample: AnySample) -> Row:
    failed = sum(tally[None] for tally in tallies.values())
    graded = sum(tally.total() for tally in tallies.values()) - failed
    estimate = None
    if graded:
        rate = sum(tally[answer] for tally in tallies.values()) / graded
        # A grader may fail on just the texts that would have got the answer, or on just the others.
        least, most = _share(tallies, {answer}), _share(tallies, {answer, None})
        drift = drifts(sample.trials)
        leeways = [Observed(None, drift.get(seed, 0), drift.get(seed, 0)) for seed in sample.trials]
        estimate = allow_for_failures(stats.Estimate(rate, least.low, most.high), leeways, (0, 1))
    return {**stats.columns("rate", estimate), "trials": len(tallies), "items": graded, "failed_grades": failed}


def _share(tallies: Tallies, counted: set[str | None]) -> stats.Estimate:
    share = stats.share((seed, value in counted, 1) for seed, tally in tallies.items() for value in tally.elements())
    assert share is not None
    return share.estimate()
