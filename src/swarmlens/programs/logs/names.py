"""The names that logs commonly give their columns."""

import re
from functools import lru_cache
from typing import NamedTuple

from swarmlens.text import fold

folded = lru_cache(maxsize=4096)(fold)

RUN = "trial|run|episode|game|conversation|conv|dialog|dialogue|rollout|simulation|sim|match|debate"
ROUND = "round|turn|step|timestep|tick|iteration|phase"
_ID = "(id|uuid|name|no|num|number|idx|index)?"
_PLAIN = {
    "trial": f"({RUN}){_ID}",
    "time": "(message|msg|event|log|send|sent|start|end|create|created|creation|asc|unix|epoch|utc|iso|local)?"
    "(time|timestamp|ts|datetime|date)(utc|iso|unix|epoch)?|timestamp(s|ms|us|ns)|created|"
    "(created|sent|posted|logged|started|ended|finished|received)(at|on)",
    "to": f"to|(recipient|receiver|addressee|toagent|targetagent)s?{_ID}s?|sen[dt]to|visibleto|to(id|name|user)",
}
_POSSIBLE = {
    "trial": "(session|thread|chat|trace|sample|seed|task|experiment|exp|epoch|replicate|repetition|rep|problem|"
    f"question|scenario|condition){_ID}",
    # `time_ms` and `wall_time` are as often how long a call took.
    "time": f"({ROUND}|seq|sequence|order){_ID}|(message|msg)?(id|no|num|number|idx|index)|t|when|walltime|"
    "time(s|ms|us|ns)|.*timestamp.*",
    "to": f"(target|destination|dest|dst|audience|listener|channel|room|visibility)s?{_ID}|(is)?(private|public)",
}
_CANDIDATES = {
    "text": ("content", "text", "message", "msg", "body", "utterance", "response", "reply", "answer", "output"),
    "agent": ("agent", "agentname", "speaker", "sender", "author", "from", "name", "agentid", "source", "user", "role"),
}


class Likeness(NamedTuple):
    ours: str
    """Which of trial, time and to a column may stand for."""
    is_plain: bool
    """Whether its name leaves no doubt of that."""


@lru_cache(maxsize=4096)
def likeness(name: str) -> Likeness | None:
    """Say what a column seems to hold. One inside an object, such as `request.seed`, is never plain."""
    parts = folded(name).lstrip("@").split(".")
    # An `id` inside an object is that object's own.
    spellings = ["".join(parts[-2:])] if parts[-1] in ("id", "index") else ["".join(parts[-2:]), parts[-1]]
    for patterns in (_PLAIN, _POSSIBLE):
        for ours, pattern in patterns.items():
            if any(re.fullmatch(pattern, spelling) for spelling in spellings):
                return Likeness(ours, patterns is _PLAIN and len(parts) == 1)
    return None


def likeliest(ours: str, names: list[str]) -> str | None:
    """Return the column that most likely holds the text or the agent. It is only ever suggested."""
    ranked = []
    for name in names:
        first, *rest = parts = folded(name).split(".")
        is_of_prompt = bool(rest) and first.startswith(("request", "prompt", "input", "messages"))
        if parts[-1] in _CANDIDATES[ours] and not is_of_prompt and not first.isdecimal():
            ranked.append((_CANDIDATES[ours].index(parts[-1]), len(parts), name))
    return min(ranked)[2] if ranked else None
