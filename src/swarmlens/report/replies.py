"""Counting replies and failed ones, where the trials' own tallies would count too many or too few."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from swarmlens.core.chat import NO_CALLS_LEFT
from swarmlens.core.model_agent import ATTEMPTS, FAILURES, TALLIES
from swarmlens.models.routes import AS_REQUESTED
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.database import Database, reading
from swarmlens.store.histories import Histories
from swarmlens.store.ledger import COMPLETE

PENDING = "pending_replies"
_ON_THE_WAY = "tool_replies"
"""A reply that calls tools on the way to an answer. Of a trial's tallies, only `calls` has it."""
_CALLS = """SELECT number, draw, agent, kind, step, attempt, ending, json_array_length(tool_calls), history, earlier
    FROM uses JOIN calls ON uses.call = number LEFT JOIN turns ON turns.call = number
    LEFT JOIN histories ON histories.hash = turns.history WHERE trial = ?"""
_COUNTED = """trials.counted
    AND trials.condition IN (SELECT id FROM conditions WHERE json_type(design, '$.aside') IS NULL)"""
_SHARED = f"""SELECT call, count(*) - 1 FROM uses JOIN trials ON trial = number
    WHERE {_COUNTED} GROUP BY call HAVING count(*) > 1"""


class Replies(NamedTuple):
    """The replies behind a study's results. One that several trials share is counted once."""

    total: int
    invalid: tuple[int, int]
    """The least and the most. They differ only if it is not known which of a trial's last attempts failed."""
    cut_off: int
    refused: int

    def spell(self, others: int = 0) -> str:
        """Spell the number of invalid replies, with so many others added."""
        least, most = (count + others for count in self.invalid)
        return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def unasked_models(studies: Sequence[StoredStudy]) -> set[str]:
    """Return the models that have a seat and gave no reply, as when a game never asks their role."""
    teams = [design.team for study in studies for design in study.designs]
    seated = {model["name"] for team in teams for model in team.values() if "route" in model}
    return seated - {AS_REQUESTED} - {row["model"] for study in studies for row in study.spending if row["replies"]}


def count_replies(study: StoredStudy) -> Replies:
    total, invalid, cut_off, refused = (sum(row[name] for row in study.summary_rows) for name in ("calls", *FAILURES))
    if not total:
        return Replies(0, (0, 0), 0, 0)
    with reading(study.folder) as database:
        repeats: dict[int, int] = dict(database.sql.execute(_SHARED))
        verdicts = _shared_verdicts(study, database, repeats) if invalid or cut_off or refused else {}
    extra = Counter[str]()
    for call, verdict in verdicts.items():
        extra[verdict] += repeats[call]
    most = invalid - extra["invalid_replies"]
    return Replies(
        total=total - sum(repeats.values()),
        invalid=(max(most - extra[PENDING], 0), most),
        cut_off=cut_off - extra["cut_off_replies"],
        refused=refused - extra["refused_replies"],
    )


def _shared_verdicts(study: StoredStudy, database: Database, shared: dict[int, int]) -> dict[int, str]:
    """Return the tally in which each shared call of a trial with failed replies is counted."""
    found: dict[int, str] = {}
    for design in study.designs if shared else ():
        for trial in study.counted(design):
            if not any(trial.measures[name] for name in FAILURES):
                continue
            verdicts = _verdicts(study, database, trial.number, trial.measures["invalid_replies"])
            for call in verdicts.keys() & shared.keys():
                if found.get(call, PENDING) == PENDING:
                    found[call] = verdicts[call]
    return found


def count_uncounted(study: StoredStudy, database: Database, condition: str) -> Counter[str]:
    """Tally the replies of a condition's trials that a stopped run left out of the results."""
    tally = Counter(dict.fromkeys((*TALLIES, PENDING), 0))
    query = """SELECT number, iif(status = ?, json_extract(measures, '$.invalid_replies'), NULL) FROM trials
        WHERE condition = ? AND NOT counted AND status != 'not started'"""
    for trial, invalid in database.sql.execute(query, (COMPLETE, condition)).fetchall():
        verdicts = _verdicts(study, database, trial, invalid)
        tally["calls"] += len(verdicts)
        tally.update(verdicts.values())
    return tally


def _verdicts(study: StoredStudy, database: Database, trial: int, invalid: int | None) -> dict[int, str]:
    """Return the tally of each call of a trial. `invalid` is the trial's own count, which an unfinished one lacks.

    The journal does not say whether a whole reply was valid. One that was asked for again was not.
    """
    questions = defaultdict(list)
    for number, *place, attempt, ending, tool_calls, history, earlier in database.sql.execute(_CALLS, (trial,)):
        last = Histories(database).links(history, known=[earlier]) if attempt else []
        was_told = any(link.message.role == "tool" and link.message.text == NO_CALLS_LEFT for link in last)
        questions[tuple(place)].append((attempt, number, ending, tool_calls, was_told))
    verdicts: dict[int, str] = {}
    last_tries = []
    for attempts in questions.values():
        failures, is_over_limit = 0, False
        for position, (_, number, ending, tool_calls, was_told) in enumerate(sorted(attempts), start=1):
            is_over_limit |= was_told
            if ending != "finished":
                verdicts[number] = f"{ending}_replies"
            elif study.game.is_program:  # A program reads its own replies, so any whole one is an answer.
                verdicts[number] = "answered_replies"
            elif tool_calls and not is_over_limit:
                verdicts[number] = _ON_THE_WAY
            elif tool_calls or position < len(attempts):
                verdicts[number] = "invalid_replies"
                failures += 1
            elif invalid is None:
                verdicts[number] = PENDING
            elif failures < ATTEMPTS - 1:
                verdicts[number] = "answered_replies"
            else:
                last_tries.append(number)
    unexplained = (invalid or 0) - list(verdicts.values()).count("invalid_replies")
    verdict = {0: "answered_replies", len(last_tries): "invalid_replies"}.get(unexplained, PENDING)
    return verdicts | dict.fromkeys(last_tries, verdict)
