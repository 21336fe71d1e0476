"""Stopping a study whose questions mostly go unanswered, before it spends more on them."""

import json
from collections import Counter, deque

from swarmlens.errors import InputError, Stopped
from swarmlens.models.routes.base import MISSHAPEN
from swarmlens.store.journal import Reply
from swarmlens.store.rejected import cause_in

_FEWEST, _WINDOW = 50, 500
_MOST_MISPLACED = 6
_ADVICE = {
    "cut_off": "were cut off. Raise max_tokens, or lower reasoning_effort",
    "refused": "were refused. Read some with `swarmlens show`, and reword the prompts",
    "invalid": (
        "stayed invalid. Read some with `swarmlens show`; if the server mishandles JSON schemas, "
        "add --set send_schema=false"
    ),
}


class Health:
    """How one model's latest questions ended."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._latest: deque[str] = deque()
        self._counts: Counter[str] = Counter()
        self._misplaced = 0
        self._last_refusal: Reply | None = None

    def observe_reply(self, reply: Reply) -> None:
        """Stop if a server keeps putting the answer among the reasoning, which is private and so is never read."""
        if reply.ending == "refused":
            self._last_refusal = reply
        elif reply.ending == "finished":
            misplaced = not reply.text.strip() and _reasoning_is_json(reply)
            self._misplaced = self._misplaced + 1 if misplaced else 0
        if self._misplaced >= _MOST_MISPLACED and not self._counts["answered"]:
            raise InputError(
                f"{self._model} leaves its replies empty and puts the answer in its reasoning, as some servers do "
                "when they are sent a JSON schema; add --set send_schema=false"
            )

    def observe(self, verdict: str) -> None:
        self._latest.append(verdict)
        self._counts[verdict] += 1
        if len(self._latest) > _WINDOW:
            self._counts[self._latest.popleft()] -= 1
        asked, answered = len(self._latest), self._counts["answered"]
        if asked >= _FEWEST and 2 * answered < asked:
            raise Stopped(
                f"{self._model} gave no answer to {asked - answered} of its last {asked} questions; "
                f"most {self._advice()}. To go on regardless, add --keep-going"
            )

    def _advice(self) -> str:
        commonest = max(_ADVICE, key=self._counts.__getitem__)
        if commonest == "refused" and self._last_refusal and (cause := cause_in(self._last_refusal.response)):
            return f"were refused, the latest with this error: {cause}"
        return _ADVICE[commonest]


def _reasoning_is_json(reply: Reply) -> bool:
    try:
        body = json.loads(reply.response)
        message = body["choices"][0]["message"] if "choices" in body else body["message"]
        reasoning = message.get("reasoning_content") or message.get("reasoning") or message["thinking"]
        return isinstance(json.loads(reasoning), dict)
    except MISSHAPEN:
        return False
