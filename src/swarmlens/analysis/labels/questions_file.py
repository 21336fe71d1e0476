"""Reading a user's file of questions. docs/labelling.md describes it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from swarmlens.core.results.question_sets import QuestionSet, Selection
from swarmlens.core.results.rubric import NO, YES, Channel, RubricQuestion
from swarmlens.errors import InputError
from swarmlens.runner.study import read_toml
from swarmlens.text import fold, pick, quote

MAX_CONTEXT = 1_000
_LISTS = ("kinds", "tools", "fields")
_OPTIONS = ("background", *_LISTS, "context")
_BACKGROUND = "The text comes from a group of language-model agents."
_GUIDE = "An item is one message by one agent. Answer each question about that message alone."
_WITH_CONTEXT = " What the agent had read comes first, only as context."


def read_questions(path: Path) -> QuestionSet:
    return read_toml(path, _question_set)


def _question_set(document: Mapping[str, Any]) -> QuestionSet:
    options = _by_key(document, (*_OPTIONS, "questions"))
    if not isinstance(stated := options.get("questions"), dict):
        raise InputError('write a line [questions], and below it each question as NAME = "Does the agent ...?"')
    background, context = options.get("background", _BACKGROUND), options.get("context", 0)
    if not isinstance(background, str):
        raise InputError("background must be text in quotes")
    if not re.fullmatch(r"[0-9]{1,4}", str(context)) or (context := int(context)) > MAX_CONTEXT:
        raise InputError(f"context is a number of messages from 0 to {MAX_CONTEXT:,}, not {quote(context)}")
    selection = Selection(**{key: _names(key, options.get(key, [])) for key in _LISTS}, context=context)
    guide = _GUIDE + _WITH_CONTEXT if context else _GUIDE
    questions = tuple(_question(name, value) for name, value in stated.items())
    return QuestionSet.of(background, [Channel("message", guide, questions)], selection)


def _by_key(table: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    spelled = {pick("key", key, keys): value for key, value in table.items()}
    if len(spelled) < len(table):
        raise InputError("a key is given twice, in two spellings")
    return spelled


def _names(key: str, value: object) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f'{key} must be a list of names, as in {key} = ["one", "another"]')
    return tuple(sorted({name.strip() for name in names}))


def _question(name: str, value: object) -> RubricQuestion:
    if fold(name) in _OPTIONS:
        raise InputError(f"{name} must come above the line [questions]")
    stated = _by_key(value, ("text", "choices")) if isinstance(value, dict) else {"text": value}
    text, choices = stated.get("text"), stated.get("choices", [YES, NO])
    if not isinstance(text, str):
        raise InputError(f"the question {name} needs its text in quotes")
    if not isinstance(choices, list) or not all(type(choice) in (str, int) for choice in choices):
        raise InputError(f'the choices of {name} must be words or whole numbers, as in choices = ["low", "high"]')
    return RubricQuestion(name, text, tuple(choices))
