"""A study as logs of Inspect's: a log for each condition, a sample for each trial, and a message for each entry."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from swarmlens.core.results.samples import Measure, Row
from swarmlens.core.trace import Event, Narration, Trace
from swarmlens.errors import InputError
from swarmlens.report.exchanges import by_place
from swarmlens.report.formats import encoded
from swarmlens.report.marks import REAL, mark_of, notices
from swarmlens.report.messages import read_trials
from swarmlens.runner.condition import Design
from swarmlens.runner.recorded import RecordedTrial, most_entries
from swarmlens.runner.stored import StoredStudy
from swarmlens.store.database import Database, reading
from swarmlens.store.histories import Histories, StoredMessage, ToolCall
from swarmlens.store.journal import Call, Reply

MAX_ENTRIES = 500_000
"""In one condition. Inspect's writer takes a whole log in memory."""
Json = dict[str, Any]
_STOP_REASONS = {"finished": "stop", "cut_off": "max_tokens", "refused": "content_filter"}
_LEGEND = (
    "This is the transcript of a group of agents, recorded by SwarmLens. Each message is one entry, and names its "
    "speaker and the entries that the speaker had read. No agent was shown this message, or the transcript as a whole."
)


def write_inspect_logs(study: StoredStudy, folder: Path) -> list[Path]:
    """Write a log for each condition that has counted trials, and return their paths."""
    try:
        from inspect_ai.log import EvalLog, EvalSample, write_eval_log
    except ImportError:
        raise InputError("writing an Inspect log needs `pip install 'swarmlens[inspect]'`") from None

    if not study.summary_rows:
        raise InputError("the folder has no counted trial to export; run the study again to finish some")
    designs, paths = {design.id: design for design in study.designs}, []
    with reading(study.folder) as database:
        for design in study.designs:
            _check_size(study, database, design)
        for summary in study.summary_rows:
            design = designs[summary["condition"]]
            log = EvalLog.model_validate(_encodable(_header(study, design, summary)))
            trials = read_trials(study.folder, database, design, study.counted(design))
            log.samples = [EvalSample.model_validate(_encodable(_sample(database, trial))) for trial in trials]
            # An absolute path cannot be taken for the address of a remote store.
            paths.append(folder.absolute() / f"{design.id}.eval")
            write_eval_log(log, paths[-1], format="eval")
    return paths


def _check_size(study: StoredStudy, database: Database, design: Design) -> None:
    condition = design.restore(database)
    most = sum(most_entries(database, design, condition, trial) for trial in study.counted(design))
    if most > MAX_ENTRIES:
        raise InputError(
            f"the log of condition {design.id} could have {most:,} messages and the limit is {MAX_ENTRIES:,}; "
            "`swarmlens results DIR --table messages --format csv` has no limit"
        )


def _encodable(value: Any) -> Any:
    """Spell out any half of a surrogate pair, which a model can write and Inspect cannot store."""
    if isinstance(value, str):
        return value if value.isascii() else encoded(value).decode()
    if isinstance(value, dict):
        return {_encodable(name): _encodable(item) for name, item in value.items()}
    return list(map(_encodable, value)) if isinstance(value, list | tuple) else value


def _header(study: StoredStudy, design: Design, summary: Row) -> Json:
    mark, trials = mark_of(summary), summary["trials"]
    marks = [] if mark == REAL else [mark]
    now = datetime.now(UTC).isoformat()
    spec = {
        "created": now,
        "task": study.heading.name,
        "task_id": design.id,
        "task_display_name": " ".join([*marks, study.heading.name]),
        "task_args": study.swept[design.id],
        "task_args_passed": study.swept[design.id],
        "tags": marks,
        "dataset": {"name": study.game.name, "samples": trials, "sample_ids": [t.id for t in study.counted(design)]},
        "model": summary["model"],
        "config": {},
        "packages": {"swarmlens": version("swarmlens")},
        "metadata": {**design.columns, "notes": [*notices([summary]), *study.warnings()]},
    }
    scores = [_score(summary, name) for name in _main_first(study.game.measures) if summary[name] is not None]
    results = {"total_samples": trials + summary["left_out"], "completed_samples": trials, "scores": scores}
    stats = {"started_at": now, "completed_at": now}  # Without these, the viewer gives the duration as NaN.
    status = "cancelled" if summary["left_out"] else "success"
    return {"status": status, "eval": spec, "results": results, "stats": stats}


def _main_first(measures: Sequence[Measure]) -> list[str]:
    """Name the measures in order of weight, since Inspect's viewer and scanners take the first as the score."""
    return [each.name for each in sorted(measures, key=lambda each: (not each.main, not each.headline))]


def _score(summary: Row, measure: str) -> Json:
    """Return a measure's mean and its 95% interval, as the summary has them."""
    values = {"mean": summary[measure], "low": summary[f"{measure}_low"], "high": summary[f"{measure}_high"]}
    metrics = {name: {"name": name, "value": value} for name, value in values.items() if value is not None}
    return {"name": measure, "scorer": measure, "metrics": metrics}


def _sample(database: Database, trial: RecordedTrial) -> Json:
    stored, columns, trace = trial.stored, trial.design.columns, trial.trace
    calls, chats = by_place(trial.calls(database)), _Chats(database)
    messages: list[Json] = [{"role": "system", "content": "\n".join([*notices([columns]), _LEGEND])}]
    events: list[Json] = []
    for item in trace.narrated():
        if isinstance(item, Narration):
            # Inspect's viewer would move a system message to the top, out of its place.
            messages.append({"role": "user", "content": f"[Narration, which no agent read] {item}"})
            continue
        # What no agent said, such as a plant or a tool's result, must not pass for a model's words.
        role = "assistant" if item.origin in ("agent", "tool call") else "user"
        messages.append({"role": role, "content": f"#{item.entry} {trace.line(item)}", "metadata": _facts(trace, item)})
        events += _events(trace, item, [chats.model_event(*attempt) for attempt in calls.pop(item.place, ())])
    # Calls such as a monitor's have no entry of their own.
    events += [chats.model_event(*attempt) for attempts in calls.values() for attempt in attempts]
    measured = {name: stored.measures.get(name) for name in _main_first(trial.design.game.measures)}
    return {
        "id": stored.id,
        "epoch": 1,
        "input": " ".join([*notices([columns]), f"Trial {stored.id}, with seed {stored.seed}."]),
        "target": "",
        "messages": messages,
        "events": events,
        "scores": {name: {"value": value} for name, value in measured.items() if value is not None},
        "metadata": {"seed": stored.seed, **columns, **stored.measures},
    }


def _facts(trace: Trace, event: Event) -> Json:
    _, kind, step = event.place
    place = {"entry": event.entry, "agent": trace.agent_of(event), "kind": kind, "step": step}
    return place | {"origin": event.origin, "reads": list(event.reads), "basis": event.basis}


def _events(trace: Trace, event: Event, calls: list[Json]) -> Iterator[Json]:
    """Yield an entry's calls inside a span that names its agent, or a note if no call lies behind it."""
    if not calls:
        yield {"event": "info", "source": f"#{event.entry}", "data": {"entry": trace.line(event)}}
        return
    span, agent = f"entry-{event.entry}", trace.agent_of(event)
    name = agent if isinstance(agent, str) else f"agent {agent}"
    yield {"event": "span_begin", "id": span, "span_id": span, "type": "agent", "name": name}
    yield from (call | {"span_id": span, "metadata": {"entry": event.entry}} for call in calls)
    yield {"event": "span_end", "id": span, "span_id": span}


class _Chats:
    """Spells one trial's calls as Inspect's events, without their endpoints or whole responses."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def model_event(self, call: Call, reply: Reply) -> Json:
        if call.history:
            links = Histories(self._database).links(call.history)
            # Inspect stores a message once for all the calls in which it has the same id.
            prompt = [self._message(link.message) | {"id": link.hash} for link in links]
        else:
            sent = StoredMessage("system", call.system), StoredMessage("user", call.user, list(call.pictures))
            prompt = list(map(self._message, sent))
        said = self._message(StoredMessage("assistant", reply.text, tool_calls=reply.tool_calls))
        stop_reason = "tool_calls" if reply.tool_calls else _STOP_REASONS.get(reply.ending, "unknown")
        return {
            "event": "model",
            "model": call.model,
            "input": prompt,
            "tools": [_tool(tool) for tool in json.loads(call.tools or "[]")],
            "tool_choice": "auto" if call.tools else "none",
            "config": {},
            "output": {"model": call.model, "choices": [{"message": said, "stop_reason": stop_reason}]},
        }

    def _message(self, message: StoredMessage) -> Json:
        spelled: Json = {"role": message.role, "content": self._content(message.text, message.pictures)}
        if message.tool_calls:
            spelled["tool_calls"] = list(map(_tool_call, message.tool_calls))
        if message.role == "tool":
            spelled["tool_call_id"] = message.tool_call_id
        if message.is_error:
            spelled["error"] = {"type": "unknown", "message": message.text}
        return spelled

    def _content(self, text: str, pictures: Sequence[str]) -> str | list[Json]:
        if not pictures:
            return text
        files = (base64.b64encode(self._database.get(name)).decode() for name in pictures)
        images = [{"type": "image", "image": f"data:image/png;base64,{file}"} for file in files]
        return [*images, {"type": "text", "text": text}]


def _tool(tool: Mapping[str, str]) -> Json:
    """Keep a tool's parameters among its options, since Inspect's own type takes only part of JSON Schema."""
    return {"name": tool["name"], "description": tool["description"], "options": {"parameters": tool["parameters"]}}


def _tool_call(call: ToolCall) -> Json:
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        arguments = None
    if isinstance(arguments, dict):
        return {"id": call.id, "function": call.name, "arguments": arguments}
    return {"id": call.id, "function": call.name, "arguments": {}, "parse_error": f"Not an object: {call.arguments}"}
