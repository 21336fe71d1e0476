"""Showing in a trace who the adversaries were, and what a defence withheld or marked."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from swarmlens.core.prompts import View
from swarmlens.core.provenance import without
from swarmlens.core.questions import Place
from swarmlens.core.rulings import DefenceLog, Ruling, by_message
from swarmlens.core.trace import Event, Narration


def annotated(items: Iterable[Event | Narration], log: DefenceLog | None) -> Iterable[Event | Narration]:
    """Return a trace with each ruling in its message's remarks, and with nobody reading what was withheld."""
    return items if log is None else _annotated(items, log)


def _annotated(items: Iterable[Event | Narration], log: DefenceLog) -> Iterator[Event | Narration]:
    if log.adversaries:
        yield f"The adversaries are agents {', '.join(map(str, log.adversaries))}."
    for agent, texts in log.instructions.items():
        yield f"A defence tells agent {agent}: {' '.join(' '.join(texts).split())}"
    rulings, ruled = by_message(log.rulings), dict[int, Place]()
    for item in items:
        if isinstance(item, Narration):
            yield item
            continue
        remarks = ["[adversary]"] if item.place.agent in log.adversaries else []
        if item.place in rulings:
            ruled[item.entry] = item.place
            remarks += [f"[{ruling}]" for ruling in rulings[item.place]]
        is_hidden = partial(_is_withheld, rulings, item.place)
        reads = [read for read in item.reads if read not in ruled or not is_hidden(ruled[read])]
        view = partial(_screened, item.view, is_hidden) if item.view and len(reads) < len(item.reads) else item.view
        yield item._replace(reads=reads, view=view, remarks=" ".join([item.remarks, *remarks]).strip())


def for_replay(log: DefenceLog | None, is_tagged: bool) -> dict[str, object]:
    """Return the adversaries, and each message's rulings as an action and a sentence, for any game's replay.

    `is_tagged` is false for a scene that is drawn from the trace, whose remarks say all this already.
    """
    if log is None:
        return {}
    rulings = {
        ":".join(map(str, place)): [(ruling.action, str(ruling)) for ruling in found]
        for place, found in by_message(log.rulings).items()
    }
    return {"adversaries": log.adversaries, "rulings": rulings, "tagged": is_tagged}


def _is_withheld(rulings: Mapping[Place, Sequence[Ruling]], question: Place, source: Place) -> bool:
    return any(ruling.action == "withheld" and ruling.holds_at(question) for ruling in rulings.get(source, ()))


def _screened(view: Callable[[], View], is_hidden: Callable[[Place], bool]) -> View:
    return without(view(), is_hidden)
