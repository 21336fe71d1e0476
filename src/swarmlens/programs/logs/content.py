"""Taking a message's content apart: what was said, what was only thought, and what went to or came from a tool."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from swarmlens.programs.logs.message import LoggedCall

THINKING_FIELDS = ("reasoning_content", "reasoning", "thinking")
"""Where services put a reply's thinking, beside its content."""
_CALLS, _RESULTS = ("tool_use", "tool_call", "function_call"), ("tool_result", "function_call_output")
_THOUGHT = re.compile("think|thought|reasoning", re.IGNORECASE)
_TAG = re.compile("<(/?)think(?:ing)?>", re.IGNORECASE)
_PRINTED_LIST = re.compile(r"""\[\s*(\{\s*["']|\w+\(\w+=)""")


@dataclass
class Content:
    said: list[str] = field(default_factory=list)
    thought: list[str] = field(default_factory=list)
    calls: list[LoggedCall] = field(default_factory=list)
    results: list[tuple[str, str]] = field(default_factory=list)
    """Each with the id of its call."""

    def add(self, content: object) -> None:
        """Take in a string, the blocks that chat services use, a whole chat message, or any other JSON."""
        if isinstance(content, str) and _are_known_blocks(blocks := unprinted(content)):
            content = blocks
        if isinstance(content, dict) and "role" in content and content.keys() & {"content", "parts"}:
            self.add_fields(content)
            self.add(content.get("content", content.get("parts")))
        elif isinstance(content, list) and _are_blocks(content):
            for block in content:
                self._add_block(block)
        elif isinstance(content, dict) and "type" in content and _are_known_blocks([content]):
            self._add_block(content)
        elif content is not None:
            self.said.append(_as_json(content))

    def add_fields(self, message: Mapping[str, Any]) -> list[str]:
        """Take in the thinking and the tool calls that lie beside a content, and return the fields that held any."""
        taken = [name for name in THINKING_FIELDS if isinstance(message.get(name), str) and message[name]]
        self.thought += dict.fromkeys(message[name] for name in taken)
        for name in ("tool_calls", "function_call"):
            value = unprinted(message.get(name))
            calls = [_call(call) for call in (value if isinstance(value, list) else [value]) if isinstance(call, dict)]
            if calls:
                self.calls += calls
                taken.append(name)
        return taken

    def words(self) -> tuple[str, str]:
        """Return what was said and what was thought."""
        said, tagged = without_thinking("\n".join(self.said))
        return said, "\n".join(filter(None, [*self.thought, tagged]))

    def _add_block(self, block: str | dict[str, Any]) -> None:
        if isinstance(block, str):
            self.said.append(block)
            return
        kind = _kind(block)
        if _THOUGHT.search(kind):
            self.thought.append(_thought_in(block))
        elif kind.endswith("text"):
            self.said.append(as_text(block.get("text", block.get("content"))))
        elif kind == "message":
            self.add(block.get("content"))
        elif kind.endswith(_CALLS):
            self.calls.append(_call(block))
        elif kind.endswith(_RESULTS):
            call = _as_json(block.get("tool_use_id", block.get("call_id")))
            self.results.append((call, as_text(block.get("content", block.get("output")))))
        elif "image" in kind or "audio" in kind or kind in ("blob", "file", "document", "video"):
            self.said.append(f"[{kind}]")
        else:
            self.said.append(_as_json(block))


def as_text(content: object) -> str:
    """Return the words in a string, in a list of blocks or in any other JSON. Blocks of thinking are left out."""
    if not (isinstance(content, list) and _are_blocks(content)):
        return _as_json(content)
    parts = Content()
    parts.add(content)
    calls = [f"{call.tool}({call.arguments})" for call in parts.calls]
    return "\n".join([*(text for _, text in parts.results), *parts.said, *calls])


def without_thinking(text: str) -> tuple[str, str]:
    """Return a reply without what it has between `<think>` or `<thinking>` tags, and then that."""
    if "<" not in text:
        return text, ""
    said, thought, start, opened = list[str](), list[str](), 0, None
    for tag in _TAG.finditer(text):
        if not tag[1]:
            opened = opened or tag
        elif opened:
            said.append(text[start : opened.start()])
            thought.append(text[opened.end() : tag.start()])
            start, opened = tag.end(), None
        elif not start:  # Some chat templates put the opening tag in the prompt.
            thought.append(text[: tag.start()])
            start = tag.end()
    if opened and not text[start : opened.start()].strip():  # The reply was cut off while it thought.
        thought.append(text[opened.end() :])
        start = len(text)
    if not thought:
        return text, ""
    return "".join([*said, text[start:]]).strip(), "\n".join(part.strip() for part in thought)


def unprinted(value: object) -> object:
    """Return the list of objects that a string spells in JSON or as Python prints it, as a cell of CSV can."""
    if not (isinstance(value, str) and _PRINTED_LIST.match(value)):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _literal(ast.parse(value, mode="eval").body)
    return value


def _literal(node: ast.expr) -> object:
    """Read a Python literal, in which an object such as `TextBlock(text='Hi')` stands for its fields."""
    if isinstance(node, ast.Call):
        return {keyword.arg: _literal(keyword.value) for keyword in node.keywords}
    if isinstance(node, ast.List):
        return list(map(_literal, node.elts))
    return json.loads(json.dumps(ast.literal_eval(node)))  # A set or bytes is no JSON, and raises TypeError.


def _as_json(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _kind(block: object) -> str:
    """Return a block's type, or nothing if it is no block."""
    if not isinstance(block, dict):
        return ""
    if block.get("thought") is True or block.get("reasoningContent"):
        return "thinking"
    if isinstance(kind := block.get("type"), str):
        return kind
    filled = {name for name, value in block.items() if value and "signature" not in name.lower()}
    return "text" if filled == {"text"} else ""


def _are_blocks(items: list[Any]) -> bool:
    """Say whether a list is a message's blocks. One block of thinking is enough, so that it is never taken as said."""
    kinds = ["text" if isinstance(item, str) else _kind(item) for item in items]
    return all(kinds) or (all(isinstance(item, str | dict) for item in items) and any(map(_THOUGHT.search, kinds)))


def _are_known_blocks(items: object) -> bool:
    """Tell a service's blocks from an agent's own answer in JSON, whose objects can have a `type` too."""
    if not isinstance(items, list) or not _are_blocks(items):
        return False
    return any(_THOUGHT.search(kind) or kind in ("text", *_CALLS, *_RESULTS) for kind in map(_kind, items))


def _thought_in(value: object) -> str:
    """Return the words in a block of thinking, without its signature or its encrypted form."""
    if isinstance(value, dict):
        names = ("thinking", "reasoning", "summary", "text", "content", "reasoningContent", "reasoningText")
        value = [value.get(name) for name in names]
    if isinstance(value, list):
        return "\n".join(filter(None, map(_thought_in, value)))
    return value if isinstance(value, str) else ""


def _call(call: dict[str, Any]) -> LoggedCall:
    inner = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = next((inner[name] for name in ("arguments", "input", "args") if name in inner), inner)
    tool = _as_json(inner.get("name")) or "tool"
    return LoggedCall(_as_json(call.get("call_id", call.get("id"))), tool, _as_json(arguments))
