"""Finding the keys in a command line, so that they are never stored or printed."""

import os
import re

REMOVED = "[key removed]"
_VALUE = r"""(?:"([^"]+)"|'([^']+)'|([^\s"'&;]+))"""
_NAME = r"(?:key|token|secret|passw(?:or)?d|passphrase|auth|authorization|credentials?)"
_SCHEME = r"(?:(?:Bearer|Basic) +)?"
_SIGNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?<![\w-])--?[\w-]{{0,40}}{_NAME}\s+(?!-){_SCHEME}{_VALUE}",  # --api-key VALUE
        rf"""{_NAME}["']?(?:=|:\s*){_SCHEME}{_VALUE}""",  # API_KEY=VALUE, --key=VALUE, a header, or JSON
        rf"\bBearer\s+{_VALUE}",
        r"://[^\s/:@]*:([^\s/@]+)@",  # The password of an address.
        r"(?<![\w./-])((?:sk-|gsk_|hf_|xai-|AIza)[\w-]{16,})(?![\w./-])",  # The makers' own prefixes.
        r"(?<![\w./@-])((?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{24,})(?![\w./-])",  # A long run of letters and digits.
    )
]
# A placeholder, a variable or a file only says where a key is found.
_NO_KEY = re.compile(r"[{$~]|\.{0,2}/.*/|\./|\[key$|\[key removed\]")
_SHORTEST_IN_ENVIRONMENT = 8


def keys_in_environment() -> list[str]:
    """Return the values of the variables whose names say that they hold a key."""
    return [value for name, value in os.environ.items() if re.search("KEY|TOKEN|SECRET|PASSWORD", name)]


def key_spans(command: str) -> list[tuple[int, int]]:
    """Return where a command line holds keys, in order and with no overlap."""
    spans = [found.span(found.lastindex or 0) for sign in _SIGNS for found in sign.finditer(command)]
    for value in keys_in_environment():
        if len(value) >= _SHORTEST_IN_ENVIRONMENT and value in command:
            spans += (found.span() for found in re.finditer(rf"(?<![\w./]){re.escape(value)}(?![\w./-])", command))
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if _NO_KEY.match(command[start:end]):
            continue
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def keys_in(command: str) -> list[str]:
    """Return the keys in a command line, longest first, since one can hold another."""
    return sorted({command[start:end] for start, end in key_spans(command)}, key=len, reverse=True)
