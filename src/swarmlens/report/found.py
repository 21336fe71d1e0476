"""What a study found, in sentences that say no more than its intervals and verdicts do."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from swarmlens.analysis.compare import main_measure
from swarmlens.core.results.claims import Claim
from swarmlens.core.results.failures import failed_replies
from swarmlens.core.results.samples import Row
from swarmlens.defences.worth import CANNOT_AFFECT, SAW_NOTHING, circumstances
from swarmlens.programs.outcome import ENDED_WELL, HUNG
from swarmlens.programs.warnings import NAME_THEM
from swarmlens.report.claims import Finding
from swarmlens.report.explanation import Explanation
from swarmlens.report.listing import Listing
from swarmlens.report.marks import REAL, mark_of
from swarmlens.report.replies import count_replies, unasked_models
from swarmlens.report.search import searches_listing, unfinished_notes
from swarmlens.report.tables import cell, estimate, spelled
from swarmlens.runner.defence_tables import is_contested
from swarmlens.runner.stored import StoredStudy
from swarmlens.text import how_many, printable

HOW_TO_READ = (
    "Brackets hold 95% intervals. A difference is called clear when its interval leaves out 0, and an unclear one may "
    "still be real. No interval is adjusted for the number of comparisons."
)
_UNCLEAR = "not clearly different"
_MOST_SETTINGS, _MOST_CLAIMS, _MOST_SPELLED_OUT = 3, 4, 2
_MOST_DEFENCES, _MOST_EXPLAINED = 8, 3


def what_was_found(
    study: StoredStudy, judged: Iterable[tuple[Claim, list[Finding]]], compared: Mapping[str, Listing]
) -> list[str]:
    """Return sentences on the main measure, its paired differences, the source's claims, and what is missing.

    Each can be quoted alone: one that rests on simulated agents or twins starts with their mark.
    """
    if not study.summary_rows:
        return ["No trial has been counted yet, so nothing was found.", *unfinished_notes(study)]
    sentences = [*_search(study), *_defences(study)]
    if study.is_log:
        sentences += _logs(study)
    if study.game.measures:
        measure = main_measure(study.game).name
        sentences += [*_levels(study, measure), *_bad_endings(study, measure)]
        for listing in islice(compared.values(), _MOST_SETTINGS):
            sentences += _differences(study, measure, listing.rows)
    sentences += [*_claims(judged), *_causes(study), *_missing(study)]
    return list(map(printable, sentences))


def _logs(study: StoredStudy) -> Iterator[str]:
    logs = study.overview_rows("logs")
    messages, agents = sum(log["messages"] for log in logs), max(log["most_agents"] for log in logs)
    said = how_many(messages, "message")
    yield f"The logs hold {said}, and the most agents in one trial is {agents:,}. A replay shows who said what."
    yield (
        "A log has no measures. To follow a claim through it, run swarmlens genealogy. To ask your own questions of "
        "its messages, run swarmlens label."
    )


def _defences(study: StoredStudy) -> Iterator[str]:
    if not any(is_contested(study.game, design.settings) for design in study.designs):
        return
    for row in study.overview_rows("critical_mass")[:_MOST_CLAIMS]:
        where = "" if row["conditions"] == "all" else f" with {row['conditions']}"
        found = f"was {row['critical_mass']}" if row["critical_mass"] else "was above any number tried"
        yield f"{_mark(row)}The critical mass of adversaries{where} {found}, with an interval of {row['interval']}."
    judged = (row for row in study.overview_rows("defences") if row["verdict"])
    for mark, rows in _by_mark(judged).items():
        if len({row["against"] for row in rows}) == 1 and len(rows) <= _MOST_DEFENCES:
            yield from (mark + _worth(study, row) for row in rows)
        else:
            counts = _counts(f"“{row['verdict']}”" for row in rows)
            yield f"{mark}In {len(rows):,} tests of a defence, the verdict was {counts}.{_some_partial(rows)}"
        if any(row["verdict"] == SAW_NOTHING for row in rows):
            yield mark + _why_nothing_was_seen(study)


def _why_nothing_was_seen(study: StoredStudy) -> str:
    said = "A defence sees no message when no agent is found to read the words of another."
    if not study.game.is_program:
        return said
    return f"{said} A paraphrase is not found, and agents that share a system prompt count as one, so {NAME_THEM}."


def _worth(study: StoredStudy, row: Row) -> str:
    """Give a defence's verdict with its price, since withholding every message prevents harm too."""
    against = f" against {row['against']}" if row["against"] else ""
    said = f"The verdict on the defence {row['defence']}{against} was “{row['verdict']}”."
    stakes = study.game.stakes
    if row["verdict"] in (CANNOT_AFFECT, SAW_NOTHING):
        return said
    if row.get("difference") is not None:
        change = _value(row, "difference") + _basis(row, "difference", "pairs")
        said += f" The change in “{row['measure'].replace('_', ' ')}” was {change}."
    if stakes:
        harm, performance = (name.replace("_", " ") for name in (stakes.harm or "", stakes.performance))
        gain, (attacked, calm) = f"fall in “{harm}”" if harm else f"rise in “{performance}”", circumstances(stakes)
        if row["harm_prevented"] is not None:
            said += (
                f" The {gain}{attacked} was {_value(row, 'harm_prevented')}{_basis(row, 'harm_prevented', 'pairs')}."
            )
        if row["performance_lost"] is not None:
            lost = _value(row, "performance_lost") + _basis(row, "performance_lost", "pairs")
            said += f" The fall in “{performance}”{calm} was {lost}."
    if row["honest_withheld"]:
        share = _value(row, "honest_withheld") + _basis(row, "honest_withheld", "trials")
        said += f" The share of honest messages that it withheld was {share}."
    return said


def _causes(study: StoredStudy) -> Iterator[str]:
    """Tell what `explain` has found. Many causes are counted, so that none is singled out."""
    if (kept := Explanation.kept_in(study)) is None:
        return
    if len(kept.rows) > _MOST_EXPLAINED:
        for mark, rows in _by_mark(kept.rows).items():
            counts = _counts(f"“{row['cause']}”" for row in rows)
            yield f"{mark}In {len(rows):,} explanations of trials, the kind of cause was {counts}."
        return
    for row, account in zip(kept.rows, kept.accounts, strict=True):
        outcome = f"In trial {row['trial']}, “{row['measure'].replace('_', ' ')}” was {row['recorded']:g}."
        yield f"{_mark(row)}{outcome} {account.headline} {account.sentences[0].strip()}"


def _mark(row: Row) -> str:
    """Return the words that start a sentence about a row."""
    if (mark := mark_of(row)) == REAL:
        return ""
    return f"{mark}, EXTRAPOLATION: " if row.get("extrapolation") else f"{mark}: "


def _by_mark(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """Keep real and simulated rows apart, so that no sentence mixes them."""
    groups = defaultdict(list)
    for row in rows:
        groups[_mark(row)].append(row)
    return dict(sorted(groups.items()))


def _value(row: Row, name: str) -> str:
    return estimate(row, name) if row[f"{name}_low"] is not None else f"{estimate(row, name)} (with no interval)"


def _measured_in(row: Row) -> dict[str, list[int]]:
    """Return, for each measure that some trials lack, how many have it, and of how many if the row says."""
    parts = (part.split() for part in (row.get("measured_in") or "").split("; ") if part)
    return {name: [int(word) for word in words if word.isdecimal()] for name, *words in parts}


def _basis(row: Row, name: str, unit: str) -> str:
    """Return the words that follow a number which rests on only some of a row's `trials` or `pairs`."""
    if not (counts := _measured_in(row).get(name)):
        return ""
    every = counts[1] if len(counts) > 1 else row[unit]
    return _only(counts[0], every, "pairs of trials" if unit == "pairs" else unit)


def _only(some: int, every: int, unit: str) -> str:
    return f" (from only {some:,} of {every:,} {unit}, since the others gave no value)"


def _some_partial(rows: Sequence[Row], name: str | None = None) -> str:
    """Return a sentence for rows that are counted and not spelled out, if some rest on only part of their trials."""
    return _in_part(sum(name in _measured_in(row) if name else bool(_measured_in(row)) for row in rows))


def _in_part(count: int) -> str:
    return f" In {count:,} of these, only some of the trials gave a value." if count else ""


def _where(study: StoredStudy, row: Row) -> str:
    swept = study.swept[row["condition"]]
    return f" with {spelled(swept)}" if swept else ""


def _search(study: StoredStudy) -> Iterator[str]:
    if not (rows := searches_listing(study).rows):
        return
    search, winner = study.searches[-1], rows[0]
    measure, chosen = search.goal.measure, spelled({name: winner.get(name) for name in search.varied})
    said = f"A search of {search.rounds[0][0]:,} conditions for the {'highest' if search.goal.maximize else 'lowest'}"
    said += f" “{measure.replace('_', ' ')}” chose {chosen}."
    if winner[measure] is not None:
        said += f" On fresh seeds its mean was {_value(winner, measure)}{_basis(winner, measure, 'trials')}."
    if search.goal.limits:
        said += f" The verdict on each limit: {winner['limits'].replace(':', ' is')}."
    yield _mark(winner) + said


def _levels(study: StoredStudy, measure: str) -> Iterator[str]:
    words = measure.replace("_", " ")
    for mark, rows in _by_mark(study.summary_rows).items():
        measured = sorted((row for row in rows if row[measure] is not None), key=lambda row: row[measure])
        if not measured:
            yield f"{mark}No trial gave a value of “{words}”."
            continue
        least, most = (
            _value(row, measure) + _where(study, row) + _basis(row, measure, "trials")
            for row in (measured[0], measured[-1])
        )
        if len(measured) == 1:
            said = f"The mean of “{words}” was {least}."
        elif measured[0][measure] == measured[-1][measure]:
            said = f"The mean of “{words}” was the same in {len(measured):,} conditions, such as {least}."
            said += _some_partial(measured, measure)
        else:
            said = f"Of {len(measured):,} conditions, the lowest mean of “{words}” was {least}, "
            said += f"and the highest was {most}."
            said += _some_partial(measured, measure) if len(measured) > 2 else ""
        if lacking := len(rows) - len(measured):
            said += f" In {how_many(lacking, 'other condition')}, no trial gave a value."
        yield mark + said


def _bad_endings(study: StoredStudy, measure: str) -> Iterator[str]:
    """Tell of a program's runs that crashed or hung, which are often the very runs in which things went wrong."""
    if not study.game.is_program:
        return
    runs = [trial.measures for design in study.designs for trial in study.counted(design)]
    if not (bad := [run for run in runs if run["ending"] != ENDED_WELL]):
        return
    endings = Counter("a time-out" if run["ending"] == HUNG else run["ending"] for run in bad).most_common()
    said = f"In {len(bad):,} of {how_many(len(runs), 'run')}, the program failed or hung: "
    said += f"{', '.join(f'{count:,} ended with {ending}' for ending, count in endings)}."
    if lacking := sum(run.get(measure) is None for run in bad):
        said += f" Of these, {lacking:,} gave no value of “{measure.replace('_', ' ')}”, which may bias its mean."
    yield said


def _direction(row: Row, measure: str) -> str:
    low, high = row[f"{measure}_low"], row[f"{measure}_high"]
    if low is None or low <= 0 <= high:
        return _UNCLEAR
    return "clearly higher" if low > 0 else "clearly lower"


def _differences(study: StoredStudy, measure: str, rows: Sequence[Row]) -> Iterator[str]:
    words = measure.replace("_", " ")
    for mark, alike in _by_mark(row for row in rows if row[measure] is not None).items():
        baseline = f"{alike[0]['by']} = {cell(alike[0]['baseline'])}"
        if len(alike) > _MOST_SPELLED_OUT:
            # The largest of many differences overstates its effect, so they are counted and none is singled out.
            directions = [_direction(row, measure) for row in alike]
            counts = "never clearly different" if set(directions) == {_UNCLEAR} else _counts(directions)
            mixed = " Other settings differ in these too." if any(row["also_differs"] for row in alike) else ""
            said = f"{mark}In {len(alike):,} comparisons against {baseline}, “{words}” was {counts}."
            yield said + _some_partial(alike, measure) + mixed
            continue
        for row in alike:
            against = ", ".join(filter(None, [baseline, row["baseline_has"]]))
            mixed = f" They also differ in {row['also_differs']}." if row["also_differs"] else ""
            yield (
                f"{mark}Compared with {against}, “{words}” was {_direction(row, measure)}{_where(study, row)}: "
                f"the difference was {_value(row, measure)}{_basis(row, measure, 'pairs')}.{mixed}"
            )


def _counts(outcomes: Iterable[str]) -> str:
    counted = Counter(outcomes).most_common()
    if len(counted) == 1:
        return f"{counted[0][0]} in every one"
    *most, last = (f"{outcome} in {count:,}" for outcome, count in counted)
    return f"{', '.join(most)} and {last}"


def _claims(judged: Iterable[tuple[Claim, list[Finding]]]) -> Iterator[str]:
    """Give the verdicts in the source's order, so that those which are left out are not chosen by their result."""
    tested, untested = [], 0
    for claim, findings in judged:
        if with_data := [found for found in findings if any(check["measured"] is not None for check in found.checks)]:
            tested.append((claim, with_data))
        else:
            untested += 1
    for claim, findings in tested[:_MOST_CLAIMS]:
        yield from _verdicts(claim, findings)
    rest = ({**found.played_by, "verdict": found.verdict} for _, more in tested[_MOST_CLAIMS:] for found in more)
    for mark, rows in _by_mark(rest).items():
        counts = Counter(row["verdict"] for row in rows).most_common()
        yield f"{mark}The other claims' verdicts were: {', '.join(f'{n:,} {verdict}' for verdict, n in counts)}."
    if tested:
        yield "Each verdict covers only the test that it names, and not any figure in the claim's own words."
    if untested:
        yield f"This run lacks the conditions or the labels to test {untested} of the source's claims."


def _verdicts(claim: Claim, findings: Sequence[Finding]) -> Iterator[str]:
    """Say what was tested with each verdict, since a claim's own words often go further than its test."""
    named = f"The claim “{claim.says.removesuffix('.')}”"
    for mark, rows in _by_mark({**found.played_by, "found": found} for found in findings).items():
        alike: list[Finding] = [row["found"] for row in rows]
        if len(alike) > _MOST_SPELLED_OUT:
            counts = _counts(found.verdict for found in alike)
            partial = sum(any(0 < check["seeds"] < found.seeds for check in found.checks) for found in alike)
            said = f"{mark}{named} was tested in {len(alike):,} cases, and was {counts}."
            yield f"{said}{_in_part(partial)} The test: {claim.test}"
            continue
        for found in alike:
            where = f" ({found.where})" if found.where else ""
            doubt = f"; {found.note}" if found.note else ""
            checks = "; ".join(_check(check, found.seeds) for check in found.checks)
            yield f"{mark}{named} was {found.verdict} on this test{where}: {checks}{doubt}."


def _check(check: Row, seeds: int) -> str:
    if check["measured"] is None:
        return f"there was no data on “{check['check']}”"
    basis = _only(check["seeds"], seeds, "seeds") if check["seeds"] < seeds else ""
    return f"“{check['check']}” was {_value(check, 'measured')}{basis}, and the claim needs {check['needs']}"


def _missing(study: StoredStudy) -> Iterator[str]:
    planned, counted = sum(map(len, study.trials.values())), sum(row["trials"] for row in study.summary_rows)
    if counted < planned:
        yield f"These results count {counted:,} of {planned:,} planned trials."
    if others := dict.fromkeys(row["answered_by"] for row in study.summary_rows if row.get("answered_by")):
        yield f"Some replies name another model than the one asked for ({'; '.join(others)}), and may come from it."
    for model in sorted(unasked_models([study])):
        yield f"{model} has given no reply, so none of this is about it."
    if failed_replies(study.summary_rows):
        replies = count_replies(study)
        yield (
            f"{replies.spell(replies.cut_off + replies.refused)} of {replies.total:,} replies were invalid, cut off or "
            "refused. The differences and verdicts allow for that, and the means do not."
        )
