"""Reading a sheet back, as a spreadsheet saved it. Either all of its labels are stored, or none."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby, islice, starmap, zip_longest
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from swarmlens.analysis.labels.items import Corpus
from swarmlens.analysis.labels.sheets import ID, TEXT, Entry, entries, questions_of, sheet_channels
from swarmlens.core.results.rubric import NO_LABEL, Channel, RubricQuestion
from swarmlens.errors import InputError
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.database import writing
from swarmlens.store.labels import Label, Labels
from swarmlens.text import digest, fold, quote, read_bytes

MAX_SHEET_BYTES = 500_000_000
_ROWS_ABOVE_THE_HEADER = 50
_NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())
Row = tuple[int, dict[str, str]]
"""A row's number as a spreadsheet shows it, and its cells by column."""


class Filled(NamedTuple):
    """A row that has answers."""

    number: int
    gist: bytes
    answers: tuple[tuple[str, str], ...]
    """Each question's name, with the choice."""


Matched = tuple[str, int, str, Sequence[tuple[str, str]]]
"""An item's condition, seed and name, and its answers."""


def questions_named_in(study: StoredStudy, path: Path) -> str | None:
    """Return the id of the questions that a sheet was written for, if it still has its column `channel`."""
    data = read_bytes(path, MAX_SHEET_BYTES) if study.question_sets else b""
    named = [id for id in study.question_sets if f"@{id}".encode() in data]
    return named[0] if len(named) == 1 else None


def read(corpus: Corpus, path: Path, rater: str | None) -> int:
    """Store a sheet's labels, and return how many it has. An empty cell leaves any earlier label as it is."""
    name = (path.name if rater is None else rater).strip()
    if not name:
        raise InputError("a rater needs a name")
    channels, data = sheet_channels(corpus), read_bytes(path, MAX_SHEET_BYTES)
    try:
        filled = _filled(_rows(data, questions_of(channels)), questions_of(channels))
        matched = list(_matched(filled, entries(corpus, channels, every=True)))
    except (InputError, csv.Error) as error:
        raise InputError(f"{quote(path)}: {error}") from None

    with writing(corpus.study.folder) as database:
        store = Labels(database)
        # A name in another letter case is the same person, who must not vote twice or agree with themselves.
        name = next((known for known in store.raters("user") if known.casefold() == name.casefold()), name)

        def labels() -> Iterator[tuple[str, Label]]:
            for condition, seed, item, answers in matched:
                yield from ((condition, Label(seed, item, asked, "user", name, value)) for asked, value in answers)

        # Two people can send files of one name.
        if rater is None and name in store.raters("user") and any(starmap(store.would_change, labels())):
            raise InputError(
                f"an earlier file named {quote(name)} gave other labels; add --rater {quote(name)} to replace "
                "them, or --rater with another name to keep both"
            )
        for condition, own in groupby(labels(), itemgetter(0)):
            store.put(condition, (label for _, label in own))
    return sum(len(answers) for *_, answers in matched)


def _rows(data: bytes, questions: Mapping[str, RubricQuestion]) -> Iterator[Row]:
    names = {fold(name): name for name in (ID, TEXT, *questions)}
    for separator in ",;\t|":
        # Only ids and labels are kept, and they are the same in UTF-8 and in every Windows code page.
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace", newline="")
        rows = enumerate(csv.reader(text, delimiter=separator, skipinitialspace=True), 1)
        for _, header in islice(rows, _ROWS_ABOVE_THE_HEADER):
            columns = [names.get(fold(re.split(r"[^\w\s-]", cell)[0]), "") for cell in header]
            if ID in columns and questions.keys() & set(columns):
                if twice := [column for column in columns if column and columns.count(column) > 1]:
                    raise InputError(f"two columns are headed {twice[0]}; give each rater a file of their own")
                missing = [question for name, question in questions.items() if name not in columns]
                return _by_column(rows, header, columns, missing)
    raise InputError(f"no row heads a column {ID} and a question; keep the header, and save the sheet as CSV UTF-8")


def _by_column(
    rows: Iterable[tuple[int, list[str]]],
    header: Sequence[str],
    columns: Sequence[str],
    missing: Sequence[RubricQuestion],
) -> Iterator[Row]:
    """Yield the rows. A column of the user's own is passed over, unless it may be a question's, renamed."""
    strange = [at for at, column in enumerate(columns) if missing and not column and header[at].strip()]
    for number, cells in rows:
        # A row number of the user's own begins with 1, which also spells yes.
        for at in (at for at in strange if at < len(cells) and cells[at].strip() != "1"):
            if fitting := [question.name for question in missing if question.choice(cells[at].strip())]:
                raise InputError(
                    f"row {number} has an answer under {quote(header[at])}, which names no question; head that "
                    f"column {' or '.join(fitting)}, or delete it"
                )
        yield number, dict(zip_longest(columns, cells, fillvalue=""))


def _gist(text: str) -> bytes:
    """Hash what survives of a text in any encoding."""
    return digest(text.lower().encode("ascii", "ignore").translate(None, _NOT_ALPHANUMERIC).decode())


def _filled(rows: Iterator[Row], questions: Mapping[str, RubricQuestion]) -> dict[str, list[Filled]]:
    """Return the rows that have answers, by id."""

    @cache  # Most rows repeat another's answers.
    def answers(cells: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
        given = zip(questions.values(), map(str.strip, cells), strict=True)
        return tuple((asked.name, _choice(asked, cell)) for asked, cell in given if cell.lower() not in NO_LABEL)

    filled = defaultdict(list)
    for number, cells in rows:
        try:
            id = cells[ID].strip().lower()
            if id != ID and (given := answers(tuple(cells.get(name, "") for name in questions))):
                filled[id].append(Filled(number, _gist(cells.get(TEXT, "")), given))
        except InputError as error:
            raise InputError(f"row {number} has {error}") from None
    if not filled:
        raise InputError("it holds no labels; fill in the columns that are headed by questions")
    return dict(filled)


def _choice(question: RubricQuestion, cell: str) -> str:
    if (choice := question.choice(cell)) is None:
        raise InputError(f"{quote(cell)} for {question.name}; write one of {', '.join(question.choices)}, or nothing")
    return choice


def _matched(filled: dict[str, list[Filled]], every: Iterable[Entry]) -> Iterator[Matched]:
    """Take each of the study's items out of `filled`. What is left is an error."""
    shown, genuine, changed = {row.gist for rows in filled.values() for row in rows}, set[bytes](), list[Filled]()
    for entry in every:
        if (gist := _gist(entry.text)) in shown:
            genuine.add(gist)
        if rows := filled.pop(entry.id, None):
            changed += [row for row in rows if row.gist != gist]
            yield entry.condition, entry.seed, entry.item.name, _merged(rows, entry.channel)
    if filled:
        id, rows = next(iter(filled.items()))
        raise InputError(f"row {rows[0].number} has labels, but {quote(id)} is not an item of this study")
    if moved := [row.number for row in changed if row.gist in genuine]:
        raise InputError(f"row {min(moved)} has another item's text; was one column sorted without the others?")


def _merged(rows: Sequence[Filled], channel: Channel) -> Sequence[tuple[str, str]]:
    asked, answers = {question.name for question in channel.questions}, dict[str, tuple[int, str]]()
    for number, name, choice in ((row.number, *answer) for row in rows for answer in row.answers):
        if name not in asked:
            raise InputError(f"row {number} answers {name}, which is not asked of {channel.name}; clear it")
        if (earlier := answers.setdefault(name, (number, choice)))[1] != choice:
            raise InputError(f"rows {earlier[0]} and {number} give one item different answers for {name}")
    return rows[0].answers if len(rows) == 1 else [(name, choice) for name, (_, choice) in answers.items()]
