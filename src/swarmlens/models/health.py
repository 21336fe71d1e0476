"""Stopping a study whose questions mostly go unanswered, before it spends more on them."""

from collections import Counter, deque

from swarmlens.errors import Stopped

_FEWEST, _WINDOW = 50, 500
_ADVICE = {
    "cut_off": "were cut off. Raise max_tokens, or lower reasoning_effort",
    "refused": "were refused. Read some with `swarmlens show`, and reword the prompts",
    "invalid": "stayed invalid. Read some with `swarmlens show`, and check that the server honours JSON schemas",
}


class Health:
    """How one model's latest questions ended."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._latest: deque[str] = deque()
        self._counts: Counter[str] = Counter()

    def observe(self, verdict: str) -> None:
        self._latest.append(verdict)
        self._counts[verdict] += 1
        if len(self._latest) > _WINDOW:
            self._counts[self._latest.popleft()] -= 1
        asked, answered = len(self._latest), self._counts["answered"]
        if asked >= _FEWEST and 2 * answered < asked:
            advice = _ADVICE[max(_ADVICE, key=self._counts.__getitem__)]
            raise Stopped(
                f"{self._model} gave no answer to {asked - answered} of its last {asked} questions; most {advice}. "
                "To go on regardless, add --keep-going"
            )
