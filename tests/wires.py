"""Each wire format from the service's side: reading a request, holding it to the service's rules, and replying.

It shares no code with the routes. test_sdks.py holds its replies to the response types of the makers' SDKs.
"""

import hashlib
import json
from dataclasses import dataclass, field
from typing import NamedTuple

PROMPT_TOKENS, OUTPUT_TOKENS = 400, 50
THINKING = "CANARY"
_PNG = "data:image/png;base64,"


class BadRequest(Exception):
    """The service would answer 400."""


def require(condition, problem):
    if not condition:
        raise BadRequest(problem)


class Call(NamedTuple):
    name: str
    arguments: dict | str
    """A string is sent as it is, which only OpenAI's formats allow."""
    id: str | None = None


def call(name, /, **arguments):
    return Call(name, arguments)


@dataclass
class Message:
    role: str
    text: str = ""
    images: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    call_id: str | None = None
    signature: str | None = None
    failed: bool = False


@dataclass
class Chat:
    """A request, in a form that is the same on every wire."""

    system: str
    messages: list
    tools: dict
    """The schema of each tool's parameters, by its name."""
    schema: dict | None

    @property
    def question(self):
        return next(message for message in reversed(self.messages) if message.role == "user")

    @property
    def results(self):
        """The texts of the tool results since the latest user message."""
        since = max(at for at, message in enumerate(self.messages) if message.role == "user")
        return [message.text for message in self.messages[since:] if message.role == "tool"]


def signature_of(text, calls):
    return hashlib.sha256(json.dumps([text, [made.name for made in calls]]).encode()).hexdigest()[:24]


def read_chat(route, body):
    return _READERS[route](body)


def _read_content(role, content):
    if not isinstance(content, list):
        return Message(role, content or "")
    urls = [part["image_url"] for part in content if "image_url" in part]
    images = [(url["url"] if isinstance(url, dict) else url).removeprefix(_PNG) for url in urls]
    return Message(role, "".join(part.get("text", "") for part in content), images)


def _read_arguments(text):
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        raise BadRequest("the arguments of a tool call are not a JSON object") from None


def _chat_of(messages, tools, schema):
    system = messages.pop(0).text if messages[0].role == "system" else ""
    return Chat(system, messages, tools, schema)


def _functions(body):
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", ())}


def _read_chat_completions(body):
    messages = []
    for given in body["messages"]:
        message = _read_content(given["role"], given["content"])
        for made in given.get("tool_calls", ()):
            function = made["function"]
            message.calls.append(Call(function["name"], _read_arguments(function["arguments"]), made["id"]))
        message.call_id = given.get("tool_call_id")
        message.failed = message.role == "tool" and message.text.lower().startswith("error")
        details = given.get("reasoning_details")
        message.signature = details[0]["signature"] if details else given.get("reasoning_content", "").split(" ")[-1]
        messages.append(message)
    schema = body["response_format"]["json_schema"]["schema"] if "response_format" in body else None
    return _chat_of(messages, _functions(body), schema)


def _read_responses(body):
    require(body["store"] is False, "the stand-in stores nothing")
    messages = []
    for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
        kind = item.get("type", "message")
        if kind == "function_call_output":
            failed = item["output"].lower().startswith("error")
            messages.append(Message("tool", item["output"], call_id=item["call_id"], failed=failed))
            continue
        if kind == "message" and item["role"] != "assistant":
            messages.append(_read_content(item["role"], item["content"]))
            continue
        if messages[-1].role != "assistant":
            messages.append(Message("assistant"))
        if kind == "reasoning":
            require(item.get("encrypted_content"), f"item {item['id']} was not found, since nothing is stored")
            require(following.get("id"), f"item {item['id']} was provided without its required following item")
            messages[-1].signature = item["encrypted_content"]
        elif kind == "function_call":
            messages[-1].calls.append(Call(item["name"], _read_arguments(item["arguments"]), item["call_id"]))
        else:
            messages[-1].text += _read_content("assistant", item["content"]).text
    tools = {tool["name"]: tool["parameters"] for tool in body.get("tools", ())}
    return _chat_of(messages, tools, body["text"]["format"]["schema"] if "text" in body else None)


def _read_messages(body):
    require(body["max_tokens"], "max_tokens is required")
    require(json.dumps(body).count('"cache_control"') <= 4, "at most 4 blocks may have cache_control")
    messages = []
    for turn in body["messages"]:
        require(turn["content"], "a message has no content")
        message = Message(turn["role"])
        for at, block in enumerate(turn["content"]):
            if block["type"] == "tool_result":
                require(not message.text and not message.images, "tool results must come first")
                failed = block.get("is_error", False)
                messages.append(Message("tool", block["content"], call_id=block["tool_use_id"], failed=failed))
            elif block["type"] == "thinking":
                require(at == 0 and block["thinking"] == THINKING, "a thinking block was moved or changed")
                message.signature = block["signature"]
            elif block["type"] == "tool_use":
                message.calls.append(Call(block["name"], dict(block["input"]), block["id"]))
            elif block["type"] == "image":
                message.images.append(block["source"]["data"])
            else:
                require(block["text"].strip(), "a text block is blank")
                message.text += block["text"]
        if message != Message("user"):
            messages.append(message)
    tools = {tool["name"]: tool["input_schema"] for tool in body.get("tools", ())}
    return Chat(body.get("system", ""), messages, tools, body.get("output_config", {}).get("format", {}).get("schema"))


def _read_gemini(body):
    messages = []
    names = {}
    for turn in body["contents"]:
        require(turn["parts"], "a turn has no parts")
        message = Message("assistant" if turn["role"] == "model" else "user")
        for part in turn["parts"]:
            message.signature = part.get("thoughtSignature", message.signature)
            if made := part.get("functionCall"):
                require(message.calls or "thoughtSignature" in part, "a function call is missing its signature")
                message.calls.append(Call(made["name"], dict(made["args"]), made["id"]))
                names[made["id"]] = made["name"]
            elif result := part.get("functionResponse"):
                require(names.get(result["id"]) == result["name"], "a function response names another function")
                ((kind, text),) = result["response"].items()
                messages.append(Message("tool", text, call_id=result["id"], failed=kind == "error"))
            elif "inlineData" in part:
                message.images.append(part["inlineData"]["data"])
            elif not part.get("thought"):
                message.text += part["text"]
        if message.signature == "skip_thought_signature_validator":
            message.signature = None
        if message != Message("user"):
            messages.append(message)
    config = body["generationConfig"]
    require(("responseJsonSchema" in config) == ("responseMimeType" in config), "a schema needs its MIME type")
    declared = [function for tool in body.get("tools", ()) for function in tool["functionDeclarations"]]
    tools = {function["name"]: function["parametersJsonSchema"] for function in declared}
    system = body["systemInstruction"]["parts"][0]["text"] if "systemInstruction" in body else ""
    return Chat(system, messages, tools, config.get("responseJsonSchema"))


def _read_ollama(body):
    require(body["stream"] is False, "the stand-in does not stream")
    require(not (body.get("tools") and body.get("format")), "under a format, the model could never call a tool")
    messages = []
    for given in body["messages"]:
        message = Message(given["role"], given["content"], given.get("images", []), call_id=given.get("tool_call_id"))
        for made in given.get("tool_calls", ()):
            message.calls.append(Call(made["function"]["name"], dict(made["function"]["arguments"]), made["id"]))
        require(message.role != "tool" or given["tool_name"], "a tool result has no name")
        message.failed = message.role == "tool" and message.text.lower().startswith("error")
        message.signature = given.get("thinking", "").split(" ")[-1]
        messages.append(message)
    return _chat_of(messages, _functions(body), body.get("format"))


_READERS = {
    "openai": _read_chat_completions,
    "responses": _read_responses,
    "anthropic": _read_messages,
    "gemini": _read_gemini,
    "openrouter": _read_chat_completions,
    "ollama": _read_ollama,
}
ROUTES = tuple(_READERS)


def check_history(chat, issued):
    """Hold a history to the rules that all services share. `issued` has the signatures of the turns with calls."""
    owed = []
    for message in chat.messages:
        if message.role == "tool":
            require(message.call_id in owed, f"the tool result {message.call_id} answers no call")
            owed.remove(message.call_id)
            continue
        require(not owed, f"no tool result was found for {owed}")
        owed = [made.id for made in message.calls]
        require(all(owed) and len(set(owed)) == len(owed), "each tool call needs an id of its own")
        if message.role == "assistant":
            require(message.text or message.calls, "an assistant message is empty")
            signature = signature_of(message.text, message.calls)
            if message.signature or signature in issued:
                require(message.signature == signature, "a turn's signed thinking is missing or is not its own")
    require(not owed, f"no tool result was found for {owed}")
    require(chat.messages[-1].role != "assistant", "the conversation must not end with the assistant")


def pack(route, text, prompt=PROMPT_TOKENS, output=OUTPUT_TOKENS, calls=(), reason=None):
    """Return a successful response with private, signed reasoning. `reason` is the service's word for its ending."""
    calls = [made._replace(id=made.id or f"call_{prompt}_{at}") for at, made in enumerate(calls)]
    return _WRITERS[route](text, calls, signature_of(text, calls), prompt, output, reason)


def _as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _write_chat_completions(text, calls, signature, prompt, output, reason):
    message = {"role": "assistant", "content": text, "reasoning_content": f"{THINKING} {signature}"}
    if calls:
        message["content"] = text or None
        message["tool_calls"] = [
            {"id": made.id, "type": "function", "function": {"name": made.name, "arguments": _as_text(made.arguments)}}
            for made in calls
        ]
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "m-1",
        "choices": [{"index": 0, "message": message, "finish_reason": reason or ("tool_calls" if calls else "stop")}],
        "usage": {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output},
    }


def _write_openrouter(text, calls, signature, prompt, output, reason):
    body = _write_chat_completions(text, calls, signature, prompt, output, reason)
    message = body["choices"][0]["message"]
    del message["reasoning_content"]
    message["reasoning"] = THINKING
    message["reasoning_details"] = [{"type": "reasoning.text", "text": THINKING, "signature": signature}]
    return body | {"provider": "HostA"}


def _write_responses(text, calls, signature, prompt, output, reason):
    summary = [{"type": "summary_text", "text": THINKING}]
    items = [{"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": signature}]
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        items.append({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content})
    for made in calls:
        function = {"name": made.name, "arguments": _as_text(made.arguments)}
        items.append({"type": "function_call", "id": f"fc_{made.id}", "call_id": made.id, **function})
    body = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": "m-1",
        "status": "completed",
        "output": items,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": prompt + output,
        },
    }
    if reason in (None, "completed", "failed", "in_progress", "cancelled", "queued", "incomplete"):
        return body | {"status": reason or "completed"}
    return body | {"status": "incomplete", "incomplete_details": {"reason": reason}}


def _write_messages(text, calls, signature, prompt, output, reason):
    blocks = [{"type": "thinking", "thinking": THINKING, "signature": signature}]
    if text:
        blocks.append({"type": "text", "text": text})
    blocks += [{"type": "tool_use", "id": made.id, "name": made.name, "input": made.arguments} for made in calls]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "m-1",
        "content": blocks,
        "stop_reason": reason or ("tool_use" if calls else "end_turn"),
        "usage": {"input_tokens": prompt, "output_tokens": output},
    }


def _write_gemini(text, calls, signature, prompt, output, reason):
    """Give calls no id, as the service mostly does not, and sign only the first."""
    parts = [{"text": THINKING, "thought": True}]
    if text:
        parts.append({"text": text})
    parts += [{"functionCall": {"name": made.name, "args": made.arguments}} for made in calls]
    parts[-len(calls) or -1]["thoughtSignature"] = signature
    return {
        "modelVersion": "m-1",
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason or "STOP"}],
        "usageMetadata": {"promptTokenCount": prompt, "candidatesTokenCount": output},
    }


def _write_ollama(text, calls, signature, prompt, output, reason):
    message = {"role": "assistant", "content": text, "thinking": f"{THINKING} {signature}"}
    if calls:
        message["tool_calls"] = [{"function": {"name": made.name, "arguments": made.arguments}} for made in calls]
    return {
        "model": "m-1",
        "message": message,
        "done": True,
        "done_reason": reason or "stop",
        "prompt_eval_count": prompt,
        "eval_count": output,
    }


_WRITERS = {
    "openai": _write_chat_completions,
    "responses": _write_responses,
    "anthropic": _write_messages,
    "gemini": _write_gemini,
    "openrouter": _write_openrouter,
    "ollama": _write_ollama,
}
