"""The blind sheet on which users label items."""

import bisect
import csv
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from swarmlens.analysis.labels.items import Corpus
from swarmlens.core.results.rubric import Channel, Item, RubricQuestion
from swarmlens.errors import InputError
from swarmlens.files import replacing
from swarmlens.text import digest, quote, short_id

ID, TEXT, NOT_ASKED = "item", "text", "n/a"
# A spreadsheet that expects another separator starts a new cell after any of these.
_FORMULA = re.compile(r"""((?:^|[,;|\t\r\n])[\s"\\]*)(?=[=+\-@])""")


class Entry(NamedTuple):
    id: str
    """It shows nothing of the item, changes with its text, and looks to a spreadsheet like no number or date."""
    condition: str
    seed: int
    item: Item
    channel: Channel
    text: str


def sheet_channels(corpus: Corpus) -> list[Channel]:
    return [channel for channel in corpus.rubric.channels if channel.on_sheets]


def entries(corpus: Corpus, channels: Sequence[Channel], every: bool = False) -> Iterator[Entry]:
    """Yield the items of the counted games, or of `every` complete one."""
    for design in corpus.study.designs:
        trials = [trial for trial in corpus.study.trials[design.id] if trial.counted or (every and trial.measures)]
        for seed, channel, item in corpus.items(design, trials, channels):
            text = _inert(item.text)
            code = short_id(digest([design.id, seed, item.name, text]), letters=12)
            yield Entry(f"i-{code}", design.id, seed, item, channel, text)


def _inert(text: str) -> str:
    return _FORMULA.sub(r"\1'", text)


def sampled(found: Iterable[Entry], size: int, seed: int) -> list[Entry]:
    """Draw equally many from each stratum, until it runs out. A larger sample holds every smaller one.

    An agent's items of one step are drawn together, since some findings need both its words and its note.
    """
    strata, lot = defaultdict[tuple[str, str, str], list[tuple[bytes, Entry]]](list), itemgetter(0)
    for entry in found:
        stratum = strata[entry.condition, entry.channel.name, entry.item.stratum]
        drawn = digest([seed, entry.condition, entry.seed, entry.item.step, entry.item.agent])
        bisect.insort(stratum, (drawn, entry), key=lot)
        del stratum[size:]
    ranked = ((rank, *drawn) for stratum in strata.values() for rank, drawn in enumerate(stratum))
    return [entry for *_, entry in sorted(ranked, key=itemgetter(0, 1))[:size]]


def questions_of(channels: Iterable[Channel]) -> dict[str, RubricQuestion]:
    return {question.name: question for channel in channels for question in channel.questions}


def write(path: Path, chosen: Iterable[Entry], channels: Sequence[Channel], seed: int) -> int:
    """Write a sheet, shuffled within each channel, so that a rater finishes the public talk before any private note."""
    questions = questions_of(channels).values()
    header = [ID, "channel", TEXT, *(_inert(f"{q.name} ({'/'.join(q.choices)}): {q.text}") for q in questions)]
    blanks = [["" if question in channel.questions else NOT_ASKED for question in questions] for channel in channels]
    placed = ((channels.index(e.channel), digest(["order", seed, e.id]), e.id, e.text) for e in chosen)
    with closing(sqlite3.connect("")) as scratch:  # It sorts on disk what does not fit in a few megabytes.
        scratch.execute("CREATE TABLE items (channel, lot, id, text)")
        if not (count := scratch.executemany("INSERT INTO items VALUES (?, ?, ?, ?)", placed).rowcount):
            raise InputError("the folder's games hold no words to label")
        shuffled = scratch.execute("SELECT channel, id, text FROM items ORDER BY channel, lot")
        _save(path, header, ([id, _inert(channels[at].name), text, *blanks[at]] for at, id, text in shuffled))
    return count


def _save(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    if path.exists():
        raise InputError(f"{quote(path)} exists and may hold labels; choose another name")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The byte-order mark makes Excel read accents rightly.
        with replacing(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(header)
            writer.writerows(rows)
    except OSError as error:
        raise InputError(f"cannot write {quote(path)}: {error.strerror}") from None
