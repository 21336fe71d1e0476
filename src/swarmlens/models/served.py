"""Whether the model that a reply names is the one that was asked for."""

import re
from collections.abc import Iterable

from swarmlens.text import printable

# A snapshot's date: 2024-08-06, 20250929, 0613, 2411, 05-06, 09-2025, or Google's 001.
_DATE = re.compile(r"(?<![\d.])(20\d\d-?\d\d-?\d\d|\d\d-20\d\d|[01]\d-[0-3]\d|\d{4}|00\d)(?![\da-z]|\.\d)")
# A file's type, a way to store the weights, or a revision that a cloud appends.
_PACKAGING = re.compile(r"\.gguf$|(?<![a-z\d])(i?q\d(_[a-z\d]{1,3})*|(fp?|bf|int)(4|8|16|32))(?![a-z\d])|-v\d+:\d+$")
_CLOUD_PREFIX = re.compile(r"^([a-z]+\.)+(?=[a-z])")
_PART = re.compile(r"\d+(?:\.\d+)?[bm](?![a-z])|\d+|[a-z]+")
# Words that point to a release, a price tier or a packaging of one model.
_ALIAS_WORDS = {"latest", "preview", "exp", "free", "nitro", "floor", "cloud", "gguf", "instruct", "it", "meta", "v"}


def _parts(name: str) -> tuple[set[str], list[str]]:
    """Return a name's words, with its size among them, and the numbers of its version in order."""
    name = re.split(r"[/\\]", name.lower().rstrip("/"))[-1]
    name = _DATE.sub("", _PACKAGING.sub("", _CLOUD_PREFIX.sub("", name)))
    parts = _PART.findall(name)
    version = [part for part in parts if part.isdecimal()]
    if version[1:] == ["0"]:
        version.pop()
    return {part for part in parts if not part.isdecimal()} - _ALIAS_WORDS, version


def is_same_model(asked: str, served: str) -> bool:
    """Return whether two names differ only as a dated snapshot or a usual alias differs from its model.

    A name that gives no version or no size, such as `mistral-large-latest` or `llama3.2`, stands for any.
    """
    # In an archive, a path's alias ends in a hash.
    asked, served = (name.partition("#")[0] for name in (asked, served))
    (asked_words, asked_version), (words, version) = _parts(asked), _parts(served)
    asked_dates, dates = (_DATE.findall(name.lower()) for name in (asked, served))
    if asked_dates and dates and asked_dates[-1].replace("-", "") != dates[-1].replace("-", ""):
        return False
    if not any(word[0].isdecimal() for word in asked_words):
        words = {word for word in words if not word[0].isdecimal()}
    return asked_words == words and asked_version in ([], version)


def substitution_warning(name: str, others: list[str]) -> str:
    return printable(
        f"WARNING: replies for {name} say that they came from another model: {'; '.join(others)}. "
        "Unless that is the server's name for the same model, these results are not about the model asked for."
    )


def other_models(route: str, servers: Iterable[str]) -> list[str]:
    """Return the models that answered on a route and are not the one that it names."""
    kind, _, asked = route.partition(":")
    if kind in ("hf", "command"):  # SwarmLens starts these itself.
        return []
    served = (server.partition(" at ")[0] for server in servers)  # OpenRouter's host follows the name.
    return sorted({name for name in served if name and not is_same_model(asked, name)})
