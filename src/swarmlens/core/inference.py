"""Inferring who read what from text alone: when the words of an earlier reply appear in a prompt, that is a read.

Case, spacing, punctuation and the escapes of JSON and HTML do not matter. A paraphrase is not found.
"""

import html
import re
import sys
import unicodedata
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, count
from typing import NamedTuple

REMEMBERED_WORDS = 1_000_000
"""Past this many words of replies, the half that was least recently said or read is forgotten."""

_PHRASE = 3
"""The words in a phrase, which is the unit of the index. A shorter reply is never found."""
_FEW = 3
"""A phrase leads to its first few replies and its latest few. Any other is found by a longer phrase."""
_LONGEST, _LONGEST_FROM_BORDER = 12, 192
"""The words in such a phrase. Most quotations start with a reply, a line or a field, so those get the longest."""
_MOST_TWINS = 10_000
"""How many replies with the very same words are remembered."""
_EXCERPT_PHRASES, _EXCERPT_BYTES = 6, 32
"""What an excerpt from the middle of a reply needs in order to count. Less than this can be chance."""
_SHORT_BYTES = 10
"""What a whole reply, line or field needs."""

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese: each character is a word.
_WORD = re.compile(rf"([^\W{_UNSPACED}]+|[{_UNSPACED}])")
_ESCAPE = re.compile(
    r"\\+(?:u([dD][89abAB][0-9a-fA-F]{2})\\{1,8}u([dD][c-fC-F][0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|([nrt])|(.|$))"
    r"|&(?:quot|amp|lt|gt|apos|#\d{1,6}|#x[0-9a-fA-F]{1,5});",
    re.DOTALL,
)
_BORDER, _JSON_BORDER = re.compile(r"[\n<>]"), re.compile(r'[\n<>"]')
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f]*")


class Read(NamedTuple):
    """Words of the reply `entry`, which stand in `parts[part][start:end]` of a prompt."""

    entry: int
    part: int
    start: int
    end: int


class _Words:
    """A text as its words, each of which can be traced to its place in the text."""

    def __init__(self, text: str) -> None:
        self._escaped_at: list[int] = [0]
        self._shifts: list[int] = [0]
        self.plain = _ESCAPE.sub(self._unescape, text)
        pieces = _WORD.split(self.plain)
        self.gaps = pieces[::2]
        """What stands before each word, and after the last."""
        self.words = list(map(str.casefold, pieces[1::2]))
        self._ends = list(accumulate(map(len, pieces)))

    def _unescape(self, escape: re.Match[str]) -> str:
        high, low, code, space, other = escape.groups()
        if high:
            plain = bytes.fromhex(high + low).decode("utf-16-be")
        elif code:
            plain = chr(int(code, 16))
        elif space:
            plain = "\n"
        else:
            plain = html.unescape(escape[0]) if other is None else other
        shift = self._shifts[-1] + len(escape[0]) - len(plain)
        self._escaped_at.append(escape.end() - shift)
        self._shifts.append(shift)
        return plain

    def span(self, first: int, last: int, head: str, tail: str) -> tuple[int, int]:
        """Return where `words[first:last]` lie in the text, with the punctuation that belongs to them."""
        start, end = self._ends[2 * first], self._ends[2 * last - 1]
        if self.gaps[first].endswith(head):
            start -= len(head)
        if tail and self.gaps[last].startswith(tail):
            end += len(tail)
        elif stop := _SENTENCE_END.match(self.plain, end):
            end = stop.end()
        return self._in_text(start), self._in_text(end)

    def _in_text(self, position: int) -> int:
        return position + self._shifts[bisect_right(self._escaped_at, position) - 1]


@dataclass(eq=False, slots=True)
class _Reply:
    key: int
    """The hash of its words."""
    words: tuple[str, ...]
    entries: deque[int] | list[int]
    """All the replies that had these words, oldest first."""
    new: bytes
    """For the phrase at each word, whether no prompt held it before a reply did."""
    borders: bytes
    """For each gap, whether a line, a field of JSON or a tag starts or ends there."""
    head: str
    tail: str
    """The punctuation before the first word and after the last."""


class _Match(NamedTuple):
    """`prompt[start:end]` equals `reply.words[offset:]` as far as it goes."""

    start: int
    end: int
    reply: _Reply
    offset: int

    @property
    def is_whole(self) -> bool:
        return self.end - self.start == len(self.reply.words)

    @property
    def is_bordered(self) -> bool:
        borders = self.reply.borders
        return bool(borders[self.offset] and borders[self.offset + self.end - self.start])

    @property
    def new_phrases(self) -> int:
        return self.reply.new.count(1, self.offset, max(self.offset + self.end - self.start - _PHRASE + 1, 0))

    @property
    def size(self) -> int:
        """The bytes in its words, which weighs a Chinese character about as a short word."""
        return len("".join(self.reply.words[self.offset : self.offset + self.end - self.start]).encode(errors="ignore"))

    @property
    def is_long(self) -> bool:
        return self.new_phrases >= _EXCERPT_PHRASES and self.size >= _EXCERPT_BYTES

    @property
    def is_evidence(self) -> bool:
        return self.is_long or (self.is_bordered and self.new_phrases > 0 and self.size >= _SHORT_BYTES)

    def rank(self) -> tuple[int, bool, bool, int]:
        """Prefer the reply that explains more, then one that is quoted whole, then the later."""
        return self.end - self.start, self.is_whole, self.is_bordered, self.reply.entries[-1]


class ReadFinder:
    """Finds the reads of one trial. Go through it in order: `find_reads` of each prompt, then `add_reply`.

    Time is about linear in the text, and `remembered_words` bounds the memory.
    """

    def __init__(self, remembered_words: int = REMEMBERED_WORDS) -> None:
        self._limit = remembered_words
        self._replies: dict[int, _Reply] = {}
        """The least recently said or read comes first."""
        self._held = 0
        self._index: dict[int, tuple[tuple[_Reply, int], ...]] = {}
        """From a phrase's hash to where replies have it."""
        self._longer: dict[int, set[int]] = {}
        """For a common phrase, the lengths of the longer ones in the index that start with it."""
        self._given: set[int] = set()
        """The phrases that a prompt held before any reply did."""

    def add_reply(self, entry: int, text: str) -> None:
        """Note what an entry said. One entry may be added several times, with a field or a tool call each time."""
        split = _Words(text)
        words = tuple(map(sys.intern, split.words[: self._limit]))
        if len(words) < _PHRASE:
            return
        if known := self._replies.pop(key := hash(words), None):
            self._replies[key] = known
            if isinstance(known.entries, list):  # A deque is large, and most replies never need one.
                known.entries = deque(known.entries, _MOST_TWINS)
            if known.entries[-1] != entry:
                known.entries.append(entry)
            return
        if self._held + len(words) > self._limit:
            self._forget()
        new = bytes([phrase not in self._given for phrase in _phrases(words)])
        # In prose, quotation marks more often hold a name than something that a program would pass on.
        border = _JSON_BORDER if '":' in split.plain else _BORDER
        inner = [gap != " " and border.search(gap) is not None for gap in split.gaps[1 : len(words)]]
        head, tail = split.gaps[0].lstrip(), split.gaps[-1].rstrip()
        self._remember(_Reply(key, words, [entry], new, bytes([True, *inner, True]), head, tail))

    def find_reads(self, *parts: str) -> list[Read]:
        """Return the reads of one prompt, in order of their spans, which never overlap.

        A prompt may come in several parts, such as the messages of a chat. One entry can have several spans. Where
        replies had the very same words, and the prompt holds them n times, the latest n are taken to be read.
        """
        texts = [_Words(part) for part in parts]
        found = [(part, match) for part, text in enumerate(texts) for match in self._explain(tuple(text.words))]
        copies = Counter((match.reply, match.offset) for _, match in found)
        later = copies.copy()
        reads = []
        for part, match in found:
            reply = match.reply
            if len(reply.entries) > copies[reply, match.offset] and not match.is_long:
                continue  # It is a short common answer, and could be anyone's.
            entry = reply.entries[-min(later[reply, match.offset], len(reply.entries))]
            later[reply, match.offset] -= 1
            head, tail = (reply.head, reply.tail) if match.is_whole else ("", "")
            reads.append(Read(entry, part, *texts[part].span(match.start, match.end, head, tail)))
            self._replies[reply.key] = self._replies.pop(reply.key)
        self._note_given(texts)
        return reads

    def _note_given(self, texts: Sequence[_Words]) -> None:
        # Nothing is lost for long, since standing instructions come again with the next prompt.
        if len(self._given) > self._limit:
            self._given.clear()
        for text in texts:
            self._given.update(set(_phrases(text.words)).difference(self._index))

    def _explain(self, words: tuple[str, ...]) -> list[_Match]:
        """Share out a prompt's words among the replies that match them, the longest match first."""
        taken = bytearray(len(words))
        chosen = []
        for match in sorted(self._matches(words), key=_Match.rank, reverse=True):
            start = taken.find(0, match.start, match.end)
            if start < 0:
                continue
            end = taken.find(1, start, match.end)
            rest = _Match(start, match.end if end < 0 else end, match.reply, match.offset + start - match.start)
            if rest.is_evidence:
                taken[rest.start : rest.end] = b"\1" * (rest.end - rest.start)
                chosen.append(rest)
        return sorted(chosen, key=lambda match: match.start)

    def _matches(self, words: tuple[str, ...]) -> Iterator[_Match]:
        resume = 0
        for position, phrase in enumerate(_phrases(words)):
            if position < resume or phrase not in self._index:
                continue
            matches = [_extend(words, position, reply, offset) for reply, offset in self._places(words, position)]
            best = max(matches, key=_Match.rank)
            yield best
            # A reply that explains more must have a phrase which reaches past the end of this one.
            resume = best.end - _PHRASE + 1

    def _places(self, words: tuple[str, ...], position: int) -> set[tuple[_Reply, int]]:
        """Return where replies have the phrase at a position, and the longer phrases there if it is common."""
        found: set[tuple[_Reply, int]] = set()
        lengths = {_PHRASE}
        while lengths:
            phrase = hash(words[position : position + (length := lengths.pop())])
            found.update(self._index.get(phrase, ()))
            lengths.update(longer for longer in self._longer.get(phrase, ()) if longer > length)
        return found

    def _remember(self, reply: _Reply) -> None:
        self._replies[reply.key] = reply
        self._held += len(reply.words)
        words, index = reply.words, self._index
        for offset in compress(count(), reply.new):
            longest = min(_LONGEST_FROM_BORDER if reply.borders[offset] else _LONGEST, len(words) - offset)
            length = _PHRASE
            while True:
                phrase = hash(words[offset : offset + length])
                places = index.get(phrase, ())
                if len(places) < _FEW:
                    index[phrase] = (*places, (reply, offset))
                    break
                index[phrase] = (*places[:_FEW], *places[_FEW:][1 - _FEW :], (reply, offset))
                if length == longest:
                    break
                length = min(4 * length, longest)
                self._longer.setdefault(phrase, set()).add(length)

    def _forget(self) -> None:
        replies, excess = list(self._replies.values()), self._held - self._limit // 2
        self._replies, self._index, self._longer, self._held = {}, {}, {}, 0
        for reply in replies:
            if excess > 0:
                excess -= len(reply.words)
            else:
                self._remember(reply)


def words_of(text: str) -> list[str]:
    """Return a text's words, without the differences of case and of how Unicode spells a letter."""
    return _WORD.findall(unicodedata.normalize("NFKC", unescaped(text)).casefold())


def unescaped(text: str) -> str:
    """Return a text without the escapes of JSON and HTML."""
    return _Words(text).plain if "\\" in text or "&" in text else text


def has_words(phrase: str) -> Callable[[str], bool]:
    """Return a test of whether a text has all the words of a phrase, together and in order."""
    wanted = f" {' '.join(words_of(phrase))} "
    return lambda text: wanted in f" {' '.join(words_of(text))} "


def strings_in(value: object) -> Iterator[str]:
    """Yield the strings in a JSON value, without its keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from strings_in(part)


def _phrases(words: Sequence[str]) -> Iterator[int]:
    """Yield the hash of the phrase at each word."""
    return map(hash, zip(*(words[skipped:] for skipped in range(_PHRASE)), strict=False))


def _extend(words: tuple[str, ...], position: int, reply: _Reply, offset: int) -> _Match:
    """Return all that a prompt and a reply share around one word."""
    said, shift = reply.words, offset - position
    start, earliest = position, max(0, -shift)
    while start > earliest and words[start - 1] == said[start - 1 + shift]:
        start -= 1
    end, latest = position, min(len(words), len(said) - shift)
    while end < latest and words[end] == said[end + shift]:
        end += 1
    return _Match(start, end, reply, start + shift)
