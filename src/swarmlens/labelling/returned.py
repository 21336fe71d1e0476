"""Reading a sheet back, as a spreadsheet saved it. Either all of its labels are stored, or none."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice, zip_longest
from pathlib import Path

from swarmlens.errors import InputError
from swarmlens.labelling.sheets import ID, NOT_ASKED, TEXT, Entry, entries, questions_of, sheet_channels
from swarmlens.store.database import writing
from swarmlens.store.labels import Label, Labels
from swarmlens.studies.stored import StoredStudy
from swarmlens.text import fold, quote, read_bytes
from swarmlens.trials.rubric import Question

MAX_SHEET_BYTES = 500_000_000
_ROWS_ABOVE_THE_HEADER = 50
_EMPTY = ("", NOT_ASKED, "na", "#n/a")
Row = tuple[int, dict[str, str]]
"""A row's number as a spreadsheet shows it, and its cells by column."""


def read(study: StoredStudy, path: Path, rater: str | None) -> int:
    """Store a sheet's labels, and return how many it has. An empty cell leaves any earlier label as it is."""
    name = (path.name if rater is None else rater).strip()
    if not name:
        raise InputError("a rater needs a name")
    channels = sheet_channels(study)
    # Only ids and labels are kept, and they are the same in UTF-8 and in every Windows code page.
    text = read_bytes(path, MAX_SHEET_BYTES).decode("utf-8-sig", errors="replace")
    known = {entry.id: entry for entry in entries(study, channels, every=True)}
    try:
        given = _answers(_rows(text, questions_of(channels)), known, questions_of(channels))
    except (InputError, csv.Error) as error:
        raise InputError(f"{quote(path)}: {error}") from None
    labels = defaultdict(list)
    for (id, question), (_, value) in given.items():
        labels[known[id].condition].append(Label(known[id].seed, known[id].name, question, "user", name, value))
    with writing(study.folder) as database:
        store = Labels(database)
        for condition, new in labels.items() if rater is None else ():
            old = {label[:5]: label.value for label in store.of(condition)}
            # Two people can send files of one name.
            if any(old.get(label[:5], label.value) != label.value for label in new):
                raise InputError(
                    f"an earlier file named {quote(name)} gave other labels; add --rater {quote(name)} to replace "
                    "them, or --rater with another name to keep both"
                )
        for condition, new in labels.items():
            store.put(condition, new)
    return len(given)


def _rows(text: str, questions: Mapping[str, Question]) -> Iterator[Row]:
    names = {fold(name): name for name in (ID, TEXT, *questions)}
    for separator in ",;\t|":
        rows = enumerate(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True), 1)
        for _, header in islice(rows, _ROWS_ABOVE_THE_HEADER):
            columns = [names.get(fold(re.split(r"[^\w\s-]", cell)[0]), "") for cell in header]
            if ID in columns and questions.keys() & set(columns):
                for column in (column for column in columns if column and columns.count(column) > 1):
                    raise InputError(f"two columns are headed {column}; give each rater a file of their own")
                return ((number, dict(zip_longest(columns, cells, fillvalue=""))) for number, cells in rows)
    raise InputError(f"no row heads a column {ID} and a question; keep the header, and save the sheet as CSV UTF-8")


def _gist(text: str) -> str:
    """What survives of a text in any encoding."""
    return re.sub("[^a-z0-9]", "", text.lower())


def _answers(
    rows: Iterator[Row], known: Mapping[str, Entry], questions: Mapping[str, Question]
) -> dict[tuple[str, str], tuple[int, str]]:
    """Each answer with its row, by id and question."""
    answers: dict[tuple[str, str], tuple[int, str]] = {}
    gists = {_gist(entry.text) for entry in known.values()}
    for number, cells in rows:
        id = cells[ID].strip().lower()
        filled = {name: cell for name in questions if (cell := cells.get(name, "").strip()).lower() not in _EMPTY}
        if not filled or id == ID:
            continue
        if (entry := known.get(id)) is None:
            raise InputError(f"row {number} has labels, but {quote(cells[ID])} is not an item of this study")
        if (shown := _gist(cells.get(TEXT, ""))) != _gist(entry.text) and shown in gists:
            raise InputError(f"row {number} has another item's text; was one column sorted without the others?")
        for name, cell in filled.items():
            if (question := questions[name]) not in entry.channel.questions:
                raise InputError(f"row {number} answers {name}, which is not asked of {entry.channel.name}; clear it")
            if (choice := question.choice(cell)) is None:
                choices = ", ".join(question.choices)
                raise InputError(f"row {number} has {quote(cell)} for {name}; write one of {choices}, or nothing")
            if (earlier := answers.setdefault((id, name), (number, choice)))[1] != choice:
                raise InputError(f"rows {earlier[0]} and {number} give one item different answers for {name}")
    if not answers:
        raise InputError("it holds no labels; fill in the columns that are headed by questions")
    return answers
