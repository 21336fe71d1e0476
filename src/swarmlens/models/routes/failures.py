"""Reading a service's error: its cause, whether credit is spent, and what the user can do about it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from swarmlens.models.model import Model
from swarmlens.models.routes.base import Json
from swarmlens.models.routes.transport import Response
from swarmlens.text import brief

# Gateways put the error of the service behind them in these fields, often as JSON inside a string.
_WRAPPERS = ("error", "errors", "detail", "details", "metadata", "raw", "innererror", "message")
_DEEPEST = 8
_LABELS = ("type", "code", "error_type", "error_code", "reason", "status")
# "Quota" alone is not here, since some services give that name to a limit for each minute.
_CREDIT_LABEL = re.compile(
    r"(?<!thinking.)(?<!token.)budget|credit|billing|payment|funds|arrear|(?<!load.)balance|spend(ing)?.?(limit|cap)"
    r"|insufficient.*quota|current.quota|usage.limit",
    re.IGNORECASE,
)
_CREDIT_WORDS = re.compile(
    r"credit balance|insufficient (account )?(credit|balance|funds)|out of credit|budget has been exceeded",
    re.IGNORECASE,
)
_POLICY = ('content_filter"', 'policy_violation"', '"invalid_prompt"', '"flagged_input"', "content filtering policy")
_OVERFLOW = re.compile(
    r"context.(length|window|size|limit)|maximum context|(prompt|input) is too long|maximum number of tokens"
    r"|too many (input )?tokens|max_model_len|max_new_tokens|reduce the length",
    re.IGNORECASE,
)
_BUSY = re.compile(r"overload|rate.?limit|try again|unavailable|loading|timed? ?out|server.error", re.IGNORECASE)
_GENERATION_FIELDS = {"choices", "content", "candidates", "done", "usage", "usageMetadata"}
_ADVICE = {
    r"max_completion_tokens' instead": "add --set cap_field=max_completion_tokens",
    r"max_tokens|max_completion_tokens|max_?output_?tokens": "set a cap that the model allows with --set max_tokens=N",
    r"image|multimodal|vision\b": "for a model without vision, add --set crops=text",
    r"(?<!match )schema|response_format|structured.output|output_config\.format|grammar": (
        "if the server cannot enforce this JSON schema, add --set send_schema=false"
    ),
    r"\btemperature\b": "add --set temperature=unset",
    r"\btop_?p\b": "add --set top_p=unset",
    r"effort|thinking.level": "choose another level, or add --set reasoning_effort=unset",
    r"support '(system|developer)'|system role|developer instruction": (
        "this model takes no system message, so move that text to the user's message in your own prompts folder"
    ),
}


def error_of(response: Response) -> Json:
    """Return the outermost error in a response."""
    body = response.json()
    if isinstance(body, list) and body:
        body = body[0]
    error = body.get("error", body) if isinstance(body, dict) else None
    return error if isinstance(error, dict) else {"message": error}


def _layers(value: object, depth: int = 0) -> Iterator[Json]:
    """Yield an error and each error that it wraps, outermost first. Echoes of the prompt or the reply are left out."""
    if depth > _DEEPEST:
        return
    if isinstance(value, str) and "{" in value:
        with suppress(ValueError, RecursionError):
            value = json.JSONDecoder().raw_decode(value, value.index("{"))[0]
    if isinstance(value, list):
        for item in value:
            yield from _layers(item, depth + 1)
    elif isinstance(value, dict):
        yield value
        for name in _WRAPPERS:
            yield from _layers(value.get(name), depth + 1)


def cause_of(response: Response) -> str:
    """Return the service's own words, with those of the host behind it."""
    error = error_of(response)
    cause = brief(error.get("message") or response.text)
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and (raw := metadata.get("raw")):
        messages = [layer["message"] for layer in _layers(raw) if layer.get("message")]
        cause += f" ({brief(metadata.get('provider_name') or 'its host')}: {brief(messages[-1] if messages else raw)})"
    if isinstance(error.get("code"), str) and error["code"] not in cause:
        cause += f" (code {brief(error['code'])})"
    if error.get("param"):
        cause += f" (parameter {brief(error['param'])})"
    return cause


def _labels_of(response: Response) -> str:
    """Return the types and codes at every layer of an error."""
    labels = (layer.get(name) for layer in _layers(response.json()) for name in _LABELS)
    return "\n".join(label for label in labels if isinstance(label, str) and " " not in label and len(label) < 100)


def is_out_of_credit(response: Response) -> bool:
    labels = _labels_of(response)
    if response.retry_after and re.search("in.?flight", labels + cause_of(response), re.IGNORECASE):
        return False  # OpenRouter holds credit for the calls in flight, and frees it as they end.
    if _CREDIT_LABEL.search(labels):
        return True
    return not response.retry_after and (response.status == 402 or bool(_CREDIT_WORDS.search(cause_of(response))))


def is_filtered(response: Response) -> bool:
    """Return whether a content filter is known to have rejected the prompt."""
    return response.status in (400, 403) and any(sign in response.text for sign in _POLICY)


def is_overflow(response: Response) -> bool:
    """Return whether the request did not fit the model's context window."""
    return bool(_OVERFLOW.search(f"{cause_of(response)}\n{_labels_of(response)}"))


def is_busy(response: Response) -> bool:
    """Return whether an error with no status of its own says that it will pass."""
    return bool(_BUSY.search(f"{cause_of(response)}\n{_labels_of(response)}"))


def is_error_body(response: Response) -> bool:
    body = response.json()
    return isinstance(body, dict) and any(body.get(name) for name in ("error", "errors", "detail", "message", "msg"))


def shows_generation(response: Response) -> bool:
    """Return whether a body could be part of a model's reply: its fields, broken JSON, a stream, or nothing at all."""
    body = response.json()
    if isinstance(body, dict):
        return not _GENERATION_FIELDS.isdisjoint(body)
    return not response.text.strip() or response.text.lstrip().startswith(("{", "[", "data:", "event:"))


def advice_for(response: Response, model: Model) -> str | None:
    """Return the likely cure for a rejected request. Wording varies, so it only ever adds to a message."""
    if is_overflow(response):
        window = "--set context=TOKENS" if model.route.startswith("ollama:") else "the server's own options"
        cap = f"{model.max_tokens:,}" if model.max_tokens else "unset"
        return (
            f"the prompt and the token cap (now {cap}) must fit the context window together, so lower the cap with "
            f"--set max_tokens=N, shorten the prompts, or widen the window with {window}"
        )
    cause = cause_of(response)
    return next((advice for sign, advice in _ADVICE.items() if re.search(sign, cause, re.IGNORECASE)), None)
