"""The blind sheet on which users label items."""

import base64
import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from swarmlens.errors import InputError
from swarmlens.labelling.items import items_of, rubric_of
from swarmlens.studies.stored import StoredStudy
from swarmlens.text import digest, quote
from swarmlens.trials.rubric import Channel, Question

ID, TEXT, NOT_ASKED = "item", "text", "n/a"
# A spreadsheet that expects another separator starts a new cell after any of these.
_FORMULA = re.compile(r"""((?:^|[,;|\t\r\n])[\s"\\]*)(?=[=+\-@])""")


class Entry(NamedTuple):
    id: str
    """It shows nothing of the item, changes with its text, and looks to a spreadsheet like no number or date."""
    condition: str
    seed: int
    name: str
    channel: Channel
    stratum: str
    text: str


def sheet_channels(study: StoredStudy) -> list[Channel]:
    return [channel for channel in rubric_of(study).channels if channel.on_sheets]


def entries(study: StoredStudy, channels: Sequence[Channel], every: bool = False) -> Iterator[Entry]:
    """The items of the counted games, or of `every` complete one."""
    rubric = rubric_of(study)
    for design in study.designs:
        trials = [trial for trial in study.trials[design.id] if trial.counted or (every and trial.measures)]
        for seed, record in study.records(trials):
            for channel, item in items_of(rubric, record, channels):
                text = _FORMULA.sub(r"\1'", item.text)
                code = base64.b32encode(digest([design.id, seed, item.name, text]))[:12].decode().lower()
                yield Entry(f"i-{code}", design.id, seed, item.name, channel, item.stratum, text)


def sampled(found: Iterable[Entry], size: int | None, seed: int) -> list[Entry]:
    """As many from each stratum as from any other, until it runs out. A larger sample holds every smaller one."""
    strata = defaultdict(list)
    for entry in found:
        strata[entry.condition, entry.channel.name, entry.stratum].append((digest([seed, entry.id]), entry))
    ranked = sorted((rank, *drawn) for stratum in strata.values() for rank, drawn in enumerate(sorted(stratum)))
    return [entry for *_, entry in ranked[:size]]


def questions_of(channels: Iterable[Channel]) -> dict[str, Question]:
    return {question.name: question for channel in channels for question in channel.questions}


def write(path: Path, chosen: Sequence[Entry], channels: Sequence[Channel], seed: int) -> None:
    """Shuffled within each channel, so that a rater has finished the public talk before reading a private note."""
    questions = questions_of(channels).values()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The byte-order mark makes Excel read accents rightly.
        with path.open("x", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file)
            writer.writerow([ID, "channel", TEXT, *(f"{q.name} ({'/'.join(q.choices)}): {q.text}" for q in questions)])
            for entry in sorted(chosen, key=lambda e: (channels.index(e.channel), digest(["order", seed, e.id]))):
                cells = ("" if question in entry.channel.questions else NOT_ASKED for question in questions)
                writer.writerow([entry.id, entry.channel.name, entry.text, *cells])
    except FileExistsError:
        raise InputError(f"{quote(path)} exists and may hold labels; choose another name") from None
    except OSError as error:
        raise InputError(f"cannot write {quote(path)}: {error.strerror}") from None
