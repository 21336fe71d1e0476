"""What any game must keep to: a seed repeats, a trial replays exactly, and private text reaches nobody."""

import asyncio
import json
import os
import pickle
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from swarmlens.core.questions import Place
from swarmlens.core.results.samples import Row
from swarmlens.core.rulings import log_of
from swarmlens.core.trace import Narration
from swarmlens.defences.annotating import annotated
from swarmlens.defences.blindness import peeking
from swarmlens.defences.guard import Guard, screen_of
from swarmlens.defences.playing import guarded
from swarmlens.defences.settings import ADVERSARY
from swarmlens.errors import ungrouped
from swarmlens.models.calls import call_key
from swarmlens.models.model import Model
from swarmlens.models.placeholder import PLACEHOLDER, placeholder
from swarmlens.models.request import Request, ToolCall
from swarmlens.runner.condition import SIMULATED, Condition, Design
from swarmlens.runner.playing import seat
from swarmlens.runner.stored import span
from swarmlens.store.journal import Address, Ending, Reply
from swarmlens.text import digest

STAND_IN = "openai:stand-in"
_MARK = re.compile(r"MARK:(\w+):(-?\d+):")
_NEVER_SHOWN = {
    "_thinking": "its thinking",
    "_unasked": "a field that was not asked for",
    "_broken": "an unreadable reply",
}


class _StandIn:
    """A model that marks each text with its field and author, calls tools, and sometimes fails. `pace` orders it."""

    def __init__(self, pace: int) -> None:
        self.requests: dict[bytes, tuple[Address, Request]] = {}
        self.asked, self.written = Counter[Address](), set[str]()
        self._pace = pace

    async def generate(self, model: Model, address: Address, request: Request, trial: int) -> Reply:
        key = call_key(model, address, request)
        self.requests[key] = address, request
        self.asked[address] += 1
        for _ in range(digest([self._pace, address])[0] % 8):
            await asyncio.sleep(0)

        def marked(value: Any, field: str) -> Any:
            if isinstance(value, dict):
                return {name: marked(part, name) for name, part in value.items()}
            if isinstance(value, list):
                return [marked(part, field) for part in value]
            mark = f"MARK:{field}:{address.agent}:"
            # A limit on a text's length cuts the placeholder short.
            if not (isinstance(value, str) and len(value) >= len(mark) and PLACEHOLDER.startswith(value)):
                return value
            self.written.add(field)
            return mark

        if key[1] < 20:
            failures: list[Ending] = ["finished", "cut_off", "refused"]
            # Any words are an answer in prose, so there the one unreadable reply is thinking that never ends.
            return Reply(
                ("" if request.schema else "<think>") + marked(PLACEHOLDER, "_broken"), failures[key[2] % 3], ""
            )
        thinking = f"<think>{marked(PLACEHOLDER, '_thinking')}</think>"
        if request.tools and key[3] < 170:
            tool = request.tools[key[4] % len(request.tools)]
            arguments = json.dumps(marked(placeholder(tool.parameters, key[0]), ""))
            return Reply(thinking, "finished", "", tool_calls=(ToolCall(key.hex()[:9], tool.name, arguments),))
        if request.schema is None:
            return Reply(thinking + marked(PLACEHOLDER, "text"), "finished", "")
        fields = {**placeholder(request.schema, key[0]), **request.placeholder_fields(), "_unasked": PLACEHOLDER}
        return Reply(thinking + json.dumps(marked(fields, "")), "finished", "")

    def judge(self, model: Model, verdict: str) -> None:
        """Its failures are meant."""


class _Outcome(NamedTuple):
    record: str
    measures: Row
    keys: set[bytes]


def with_each_team(conditions: Sequence[Condition]) -> list[Condition]:
    """Return the conditions, and each again with each of the game's simulated agents."""
    keyless = [c for c in conditions if not c.settings.side_roles().get(ADVERSARY)]  # That role needs a model.
    names = [SIMULATED + name for name in conditions[0].game.simulated]
    return [*conditions, *(replace(c, team=dict.fromkeys(c.team, name)) for name in names for c in keyless)]


async def faults(conditions: Sequence[Condition], seeds: Sequence[int]) -> list[str]:
    """What is wrong with a game, each said once. Every role of the conditions must be played by STAND_IN."""
    game, found, written = conditions[0].game, list[str](), set[str]()
    trials, outcomes = [(condition, seed) for condition in with_each_team(conditions) for seed in seeds], []
    for condition, seed in trials:
        outcomes.append(await _play(condition, seed, client := _StandIn(pace=0), may_compile=True))
        found += [*_leaks(game.private, client), *_misread(condition, seed, client, outcomes[-1])]
        found += await _defence_faults(condition, seed)
        written |= client.written
    found += [
        f"no answer has a field of text named {field}, which is declared private" for field in {*game.private} - written
    ]
    # Backwards, so that state which one trial leaves behind reaches another.
    for (condition, seed), outcome in reversed(list(zip(trials, outcomes, strict=True))):
        again = await _play(condition, seed, _StandIn(pace=1), may_compile=False)
        found += _differences(outcome, again, "when played again, with replies arriving in another order")
    for outcome, again in zip(outcomes, await _elsewhere(trials), strict=True) if not found else ():
        found += _differences(outcome, again, "in another process (is a set being looped over, or hash() used?)")
    return list(dict.fromkeys(found))


async def _play(condition: Condition, seed: int, client: _StandIn, may_compile: bool) -> _Outcome:
    with ungrouped():
        record = await condition.game.run(condition.settings, seat(condition, seed, 0, client, may_compile)[0])
    return _Outcome(record.model_dump_json(), condition.game.measure(condition.settings, record), set(client.requests))


async def _defence_faults(condition: Condition, seed: int) -> list[str]:
    group = seat(condition, seed, 0, _StandIn(pace=0), may_compile=False)[0]
    group = guarded(condition.game, condition.settings, group)
    if not isinstance(guard := screen_of(group), Guard):
        return []
    with ungrouped():
        await condition.game.run(condition.settings, group)
        fields = {field for subject in guard.findings.secrets.origins for field, _ in _MARK.findall(repr(subject))}
        hidden = sorted(fields.intersection([*condition.game.private, *_NEVER_SHOWN]))
        return [*(f"leak: a defence is shown an agent's {field}" for field in hidden), *await peeking(guard)]


def _differences(one: _Outcome, other: _Outcome, when: str) -> Iterator[str]:
    if one.keys != other.keys:
        yield f"replay: a seed sends other prompts {when}, so resuming would pay for them again"
    elif one != other:
        yield f"seeds: a seed gives another result {when}; take all randomness from the trial's streams"


def _leaks(private: Sequence[str], client: _StandIn) -> Iterator[str]:
    for address, request in client.requests.values():
        # An agent's own replies come back to it in its history, and that is no leak.
        shown = "".join(message.text for message in request.messages if message.role != "assistant")
        for field, author in _MARK.findall(shown):
            if field in _NEVER_SHOWN:
                yield f"leak: a model's text from {_NEVER_SHOWN[field]} reaches a {address.kind} prompt"
            elif field in private and int(author) != address.agent:
                yield f"leak: an agent's private {field} reaches another agent's {address.kind} prompt"


def _misread(condition: Condition, seed: int, client: _StandIn, outcome: _Outcome) -> Iterator[str]:
    """Whatever is read from the stored record must be what happened."""
    game, settings = condition.game, condition.settings
    record, design = game.record.model_validate_json(outcome.record), Design("", game, condition.design({}))
    if game.measure(settings, record) != outcome.measures:
        yield "replay: the stored record gives other measures than the game did"
    for measure in game.measures:
        (lowest, highest), value = span(measure, design), outcome.measures.get(measure.name, "missing")
        if value is not None and (isinstance(value, str) or not lowest <= value <= highest):
            yield f"measures: {measure.name} is {value}, and should be from {lowest} to {highest}"
    for address in (address for address, times in client.asked.items() if times > 1):
        yield f"replay: two {address.kind} questions share one agent and step"
    sent = {Place(*address[2:5]): request for address, request in client.requests.values() if not address.attempt}
    group = seat(condition, seed, 0, client, may_compile=True)[0]
    for event in annotated(game.trace(settings, group, record), log_of(record)) if game.trace else ():
        if isinstance(event, Narration):
            continue
        request = sent.get(event.place)
        if request and event.view and condition.prompts.user_message(event.view()).text != request.user:
            yield "replay: the transcript shows another prompt than the one that was sent"


async def _elsewhere(trials: Sequence[tuple[Condition, int]]) -> list[_Outcome]:
    import cloudpickle
    from loky import ProcessPoolExecutor

    with ProcessPoolExecutor(1, env={"PYTHONHASHSEED": str(1 + (os.environ.get("PYTHONHASHSEED") == "1"))}) as pool:
        outcomes: list[_Outcome] = await asyncio.wrap_future(pool.submit(_play_all, cloudpickle.dumps(trials)))
    return outcomes


def _play_all(trials: bytes) -> list[_Outcome]:
    return [asyncio.run(_play(c, seed, _StandIn(pace=0), may_compile=True)) for c, seed in pickle.loads(trials)]
