"""messages.csv: each entry of each transcript, as `swarmlens show` numbers them, with the last reply behind it."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack
from pathlib import Path

from swarmlens.core.questions import Place
from swarmlens.errors import InputError
from swarmlens.native import seldom_collecting
from swarmlens.report.exchanges import by_place
from swarmlens.report.formats import csv_file, csv_lines, encoded
from swarmlens.report.messages import read_trials
from swarmlens.runner.condition import Design
from swarmlens.runner.recorded import most_entries
from swarmlens.runner.stored import StoredStudy
from swarmlens.runner.workers import local_workers
from swarmlens.store.database import Database, reading
from swarmlens.store.ledger import Ledger, StoredTrial

MAX_MESSAGES = 50_000_000
_ENTRY = ("trial", "condition", "seed", "simulated", "number", *Place._fields, "answer", "text")
_CALL = ("model", "attempts", "ending", "reply")
_NO_CALL = (None, 0, None, None)
_ROWS_WORTH_SHARING, _ROWS_IN_A_SHARE, _MOST_WORKERS = 1_000_000, 50_000, 8

_Share = tuple[Path, Design, list[StoredTrial]]


def messages_csv(study: StoredStudy, database: Database) -> Iterator[bytes]:
    """Return the file in pieces, or refuse at once if it is too long. A long one is written on all cores."""
    shares, most, largest = list[_Share](), 0, 0
    for design in study.designs:
        condition, room = design.restore(database), 0
        for trial in Ledger(database).complete(design.id):
            if room <= 0:
                shares.append((study.folder, design, []))
                room = _ROWS_IN_A_SHARE
            shares[-1][2].append(trial)
            size = most_entries(database, design, condition, trial)
            most, largest, room = most + size, max(largest, size), room - max(size, 1)
    if most > MAX_MESSAGES:
        raise InputError(
            f"messages.csv could have {most:,} rows and the limit is {MAX_MESSAGES:,}; add --no-messages, which "
            "leaves out only that file"
        )
    # A share is held whole, which a trial of a million rows should not be.
    if largest < _ROWS_WORTH_SHARING < most:
        return _shared(shares)
    return csv_file(_ENTRY + _CALL, (row for share in shares for row in _rows(*share)))


def _shared(shares: list[_Share]) -> Iterator[bytes]:
    from loky import cpu_count

    yield from csv_file(_ENTRY + _CALL, [])
    with ExitStack() as stack:
        workers, pending = local_workers(min(cpu_count(), _MOST_WORKERS), stack), deque[Future[bytes]]()
        try:
            for share in shares:
                pending.append(workers.executor.submit(_written, share))
                if len(pending) > 2 * workers.size:
                    yield pending.popleft().result()
            yield from map(Future.result, pending)
        except BrokenExecutor:
            raise InputError("a worker process died, perhaps for want of memory; try --no-messages") from None


def _written(share: _Share) -> bytes:
    with seldom_collecting(200_000):
        return b"".join(map(encoded, csv_lines(_rows(*share))))


def _rows(folder: Path, design: Design, trials: list[StoredTrial]) -> Iterator[tuple[object, ...]]:
    with reading(folder) as database:
        for recorded in read_trials(folder, database, design, trials):
            trial, trace = recorded.stored, recorded.trace
            last = {
                place: (call.model, call.address.attempt + 1, reply.ending, reply.text)
                for place, (*_, (call, reply)) in by_place(recorded.calls(database)).items()
            }
            lead = trial.id, design.id, trial.seed, design.columns["simulated"]
            for event in trace.events():
                _, kind, step = event.place
                said = event.entry, trace.agent_of(event), kind, step, event.words, trace.line(event)
                yield *lead, *said, *last.get(event.place, _NO_CALL)
