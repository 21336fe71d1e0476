"""Reading a log of Inspect's, with Inspect's own reader. Each sample is a trial, and each model call a message."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from swarmlens.errors import InputError
from swarmlens.programs.logs.content import Content, as_text
from swarmlens.programs.logs.message import LoggedCall, Message, PromptPart, unnamed_agent
from swarmlens.text import brief, quote


def inspect_messages(path: Path, format: Literal["eval", "json"]) -> Iterator[tuple[str, Message]]:
    """Yield each message with its place in the file."""
    try:
        from inspect_ai.log import read_eval_log, read_eval_log_samples
    except ImportError:
        raise InputError("reading an Inspect log needs `pip install 'swarmlens[inspect]'`") from None

    # An absolute path cannot be taken for the address of a remote store.
    location = str(path.absolute())
    try:
        log = read_eval_log(location, header_only=format == "eval", resolve_attachments=True, format=format)
        samples = log.samples or read_eval_log_samples(location, False, resolve_attachments=True, format=format)
        for sample in samples:
            trial = f"{sample.id} epoch {sample.epoch}" if (log.eval.config.epochs or 1) > 1 else str(sample.id)
            for message in _messages(sample, trial):
                yield f"sample {quote(trial)}", message
    except Exception as error:  # A damaged log can fail in any way.
        raise InputError(f"Inspect cannot read it ({type(error).__name__}: {brief(error)})") from None


def _messages(sample: Any, trial: str) -> Iterator[Message]:
    agents: dict[str | None, str | None] = {}
    """The agent at work in each span."""
    scoring: set[str] = set()
    for event in sample.events:
        if event.event == "span_begin":
            agents[event.id] = event.name if event.type == "agent" else agents.get(event.parent_id)
            if event.type in ("scorers", "scorer") or event.parent_id in scoring:
                scoring.add(event.id)
        elif event.event == "model" and event.output.choices and not event.error and event.span_id not in scoring:
            prompt = [_part(message) for message in event.input]
            reply, agent = event.output.message, agents.get(event.span_id) or event.role or unnamed_agent(prompt)
            time = event.timestamp.isoformat(timespec="seconds")
            text, thinking = Content(said=[reply.text], thought=_thoughts(reply)).words()
            yield Message(
                trial, agent, text, time=time, prompt=prompt, calls=_calls(reply), model=event.model, thinking=thinking
            )


def _thoughts(message: Any) -> list[str]:
    blocks = [] if isinstance(message.content, str) else [part for part in message.content if part.type == "reasoning"]
    return [(block.summary or "") if block.redacted else block.reasoning for block in blocks]


def _calls(message: Any) -> list[LoggedCall]:
    return [LoggedCall(call.id, call.function, as_text(call.arguments)) for call in message.tool_calls or ()]


def _part(message: Any) -> PromptPart:
    if message.role == "tool":
        return PromptPart("tool", message.error.message if message.error else message.text, message.tool_call_id or "")
    calls = [f"{call.tool}({call.arguments})" for call in _calls(message)] if message.role == "assistant" else []
    return PromptPart(message.role, "\n".join(filter(None, [message.text, *calls])))
