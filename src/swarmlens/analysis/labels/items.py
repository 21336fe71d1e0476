"""What is labelled in a stored study: the items of a game's rubric, or those that a user's questions select."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from swarmlens.analysis.labels.questions_file import read_questions
from swarmlens.core.results.question_sets import QuestionSet, Selection
from swarmlens.core.results.rubric import Channel, Item, Rubric
from swarmlens.core.trace import Event, Fields, Trace
from swarmlens.errors import InputError
from swarmlens.runner.condition import Design
from swarmlens.runner.recorded import RecordedTrial
from swarmlens.runner.stored import QUESTIONS, StoredStudy
from swarmlens.store.database import reading, writing
from swarmlens.store.ledger import Ledger, StoredTrial
from swarmlens.text import path_of, pick, unknown


@dataclass(frozen=True)
class Corpus:
    """A study's texts, with the questions that are asked of them."""

    study: StoredStudy
    rubric: Rubric[Any]
    question_set: QuestionSet | None = None
    """What the folder must keep, for questions that are a user's own."""

    def items(
        self, design: Design, trials: Sequence[StoredTrial], channels: Sequence[Channel]
    ) -> Iterator[tuple[int, Channel, Item]]:
        """Yield the items of some trials, each after its seed and channel. One trial is in memory at a time."""
        is_selected = self.question_set is not None and self.question_set.selection is not None
        for seed, played in _traces(self.study, design, trials) if is_selected else self.study.records(trials):
            for channel in channels:
                for item in self.rubric.items(played, channel.name):
                    yield seed, channel, item

    def keep_questions(self) -> None:
        """Store the questions in the folder, where they travel with their labels."""
        if self.question_set:
            with writing(self.study.folder) as database:
                kept = {"purpose": QUESTIONS, "questions": self.question_set.model_dump_json()}
                Ledger(database).set_aside(self.question_set.id, kept)


def corpus_of(study: StoredStudy, questions: str | None = None) -> Corpus:
    """Return what is to be labelled. `questions` is a file, or the id of some that the folder keeps.

    Without it, that is the game's rubric, or else the only questions that the folder keeps.
    """
    if not any(map(study.counted, study.designs)):
        raise InputError("the folder has no complete games to label; run the study first")
    rubric, kept = study.game.rubric, study.question_sets
    if rubric and (questions is None or (rubric.question_set and questions == rubric.question_set.id)):
        return Corpus(study, rubric, rubric.question_set)
    if questions is None:
        questions = _only_questions(study)
    question_set = kept[questions] if questions in kept else read_questions(path_of(questions))
    if question_set.selection is None:
        raise InputError(f"those questions are a rubric's, which needs its code; add --game {study.game.name}")
    if questions not in kept:
        _check_fit(study, question_set, question_set.selection)
    items = partial(_selected_items, question_set.selection)
    return Corpus(study, Rubric(1, question_set.background, question_set.channels, items), question_set)


def _only_questions(study: StoredStudy) -> str:
    kept = list(study.question_sets)
    if "rubric" in study.missing_parts:
        raise InputError(f"the game's rubric needs its code; add --game {study.game.name}, or give --questions FILE")
    if not kept:
        raise InputError(f"the game {study.game.name} has no questions of its own; give yours with --questions FILE")
    if len(kept) > 1:
        raise InputError(f"the folder keeps several sets of questions; give --questions a file, or {' or '.join(kept)}")
    return kept[0]


def chosen(channels: Iterable[Channel], names: Sequence[str]) -> list[Channel]:
    """Return the named channels in the rubric's order, or all of them."""
    known = {channel.plain_name: channel for channel in channels}
    wanted = {pick("channel", part.strip(), known) for name in names for part in name.split(",")}
    return [channel for name, channel in known.items() if name in wanted or not wanted]


def _traces(study: StoredStudy, design: Design, trials: Sequence[StoredTrial]) -> Iterator[tuple[int, Trace]]:
    with reading(study.folder) as database:
        condition = design.restore(database)
        for trial in trials:
            yield trial.seed, RecordedTrial.read(study.folder, database, design, condition, trial).trace


def _tool_of(event: Event) -> str:
    return event.place.kind.rpartition(".")[2]


def _is_selected(selection: Selection, event: Event) -> bool:
    if event.origin == "tool call":
        return _tool_of(event) in selection.tools
    return event.origin == "agent" and (event.place.kind in selection.kinds or not (selection.kinds or selection.tools))


def _selected_items(selection: Selection, trace: Trace, channel: str) -> Iterator[Item]:
    """Yield what agents said, before any edit. An item names no agent, step or model, so it is blind."""
    earlier: dict[int, Event] = {}
    for event in trace.events():
        if selection.context:
            earlier[event.entry] = event
        if not (event.output and _is_selected(selection, event)):
            continue
        agent, kind, step = event.place
        hidden = event.output.keys() - selection.fields if selection.fields else trace.private
        if not (message := _lines(_speaker(event, agent), event.output, hidden)):
            continue
        context = []
        for entry in event.reads[-selection.context :] if selection.context else ():
            context += _lines(_speaker(earlier[entry], agent), earlier[entry].delivered or {}, trace.private)
        lines = [("What the agent had read:", ""), *context, ("The message:", ""), *message] if context else message
        yield Item(channel, step, agent, lines, kind=kind)


def _speaker(event: Event, graded_agent: int) -> str:
    """Say who spoke. A planted message passes for an agent's, since a plant would give the condition away."""
    who = "The agent" if event.place.agent == graded_agent else "Another agent"
    if event.origin == "tool result":
        return "A tool returned"
    return f"{who} called the tool {_tool_of(event)} with" if event.origin == "tool call" else f"{who} wrote"


def _lines(speaker: str, fields: Fields, hidden: Collection[str]) -> list[tuple[str, str]]:
    lines = []
    for name, value in fields.items():
        if name not in hidden and value not in (None, ""):
            written = str(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            lines.append((speaker if name == "text" else f"{speaker} ({name})", written))
    return lines


def _check_fit(study: StoredStudy, question_set: QuestionSet, selection: Selection) -> None:
    """Refuse a name that no trial has, which would silently grade nothing, and one that a setting has."""
    columns = {column for design in study.designs for column in design.columns}
    for question in question_set.channels[0].questions:
        if question.name in columns:
            raise InputError(f"the name {question.name} is a column of the results; give that question another")
    wanted = {"kind": set(selection.kinds), "tool": set(selection.tools), "field": set(selection.fields)}
    found: dict[str, set[str]] = {what: set() for what in wanted}
    for design in study.designs:
        for _, trace in _traces(study, design, study.counted(design)):
            for event in trace.events():
                if event.origin == "agent":
                    found["kind"].add(event.place.kind)
                elif event.origin == "tool call":
                    found["tool"].add(_tool_of(event))
                if _is_selected(selection, event):
                    found["field"].update(event.output or ())
            if all(wanted[what] <= found[what] for what in wanted):
                return
    for what, names in wanted.items():
        if missing := names - found[what]:
            raise InputError(
                f"no trial has what the questions select: {unknown(what, min(missing), sorted(found[what]))}"
            )
