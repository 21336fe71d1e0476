"""The items of a stored study."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from swarmlens.core.results.rubric import Channel, Item, Rubric
from swarmlens.errors import InputError
from swarmlens.runner.stored import StoredStudy
from swarmlens.text import pick


def rubric_of(study: StoredStudy) -> Rubric[Any]:
    if study.game.rubric is None:
        raise InputError(f"the game {study.game.name} has no language to label")
    if not any(map(study.counted, study.designs)):
        raise InputError("the folder has no complete games to label; run the study first")
    return study.game.rubric


def chosen(channels: Iterable[Channel], names: Sequence[str]) -> list[Channel]:
    """The named channels in the rubric's order, or all of them."""
    known = {channel.name: channel for channel in channels}
    wanted = {pick("channel", part.strip(), known) for name in names for part in name.split(",")}
    return [channel for name, channel in known.items() if name in wanted or not wanted]


def items_of(rubric: Rubric[Any], record: Any, channels: Iterable[Channel]) -> Iterator[tuple[Channel, Item]]:
    return ((channel, item) for channel in channels for item in rubric.items(record, channel.name))
