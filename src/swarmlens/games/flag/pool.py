"""A pool of flags, the crops that can be cut from them, and which countries each crop is compatible with."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from swarmlens.games.flag import flags, images
from swarmlens.games.flag.flags import CELL, COLOURS, HEIGHT, PALETTE, WIDTH, Pixels
from swarmlens.kit import Picture, Source
from swarmlens.text import fold, pick

CROP_WIDTH, CROP_HEIGHT = 6 * CELL, 4 * CELL
_ACROSS = (WIDTH - CROP_WIDTH) // CELL + 1
POSITIONS = _ACROSS * ((HEIGHT - CROP_HEIGHT) // CELL + 1)


def corner(position: int) -> tuple[int, int]:
    """Return a crop's left and top, in pixels. Positions run along the rows."""
    return position % _ACROSS * CELL, position // _ACROSS * CELL


def _cut(flag: Pixels, position: int) -> Pixels:
    left, top = corner(position)
    return flag[top : top + CROP_HEIGHT, left : left + CROP_WIDTH]


def _run(line: Pixels) -> list[tuple[str, int]]:
    return [(COLOURS[colour], len(list(stretch))) for colour, stretch in groupby(line.tolist())]


def _stripes(crop: Pixels) -> tuple[str, Pixels] | None:
    """Return the direction of a crop's stripes and a line across them, if it is striped."""
    if (crop == crop[:, :1]).all():
        return "from top to bottom", crop[:, 0]
    return ("from left to right", crop[0]) if (crop == crop[:1]).all() else None


def _kind(crop: Pixels) -> str:
    """Describe a crop's run of colours and its direction."""

    def names(line: Pixels) -> str:
        return ", ".join(colour for colour, _ in _run(line))

    present = np.flatnonzero(np.bincount(crop.ravel())).astype(np.uint8)
    if len(present) == 1:
        return f"plain {names(present)}"
    if striped := _stripes(crop):
        return f"{names(striped[1])} {striped[0]}"
    return f"a shape in {names(present)} (left edge {names(crop[:, 0])}; right edge {names(crop[:, -1])})"


@dataclass(frozen=True, eq=False)
class Pattern:
    """A crop's colours, as indices into the palette. Equal crops of a pool share one pattern."""

    kind: str
    colours: Pixels
    """One for each pixel or, in a user's image, for each cell."""

    @cached_property
    def shares(self) -> dict[str, float]:
        """Return the share of the area that each of its colours covers."""
        counts = np.bincount(self.colours.ravel())
        return {COLOURS[colour]: counts[colour] / self.colours.size for colour in np.flatnonzero(counts)}

    @cached_property
    def text(self) -> str:
        """Describe it for a model without vision: stripes with their widths, and anything else cell by cell."""
        if striped := _stripes(self.colours):
            direction, line = striped
            parts = [f"{colour} ({size / len(line):.0%})" for colour, size in _run(line)]
            return self.kind if len(parts) == 1 else f"{', '.join(parts)} {direction}"
        step = self.colours.shape[0] * CELL // CROP_HEIGHT
        cells = self.colours[step // 2 :: step, step // 2 :: step]
        return " / ".join(", ".join(COLOURS[colour] for colour in row) for row in cells) + " (four rows of six cells)"


@dataclass(frozen=True, eq=False)
class Crop:
    """What one agent sees. It does not know where on the flag it lies."""

    pattern: Pattern
    picture: Picture

    @property
    def kind(self) -> str:
        return self.pattern.kind

    @property
    def text(self) -> str:
        return self.pattern.text


class Pool:
    def __init__(self, source: Source) -> None:
        self.countries = tuple(sorted(source.files or flags.POOLS[source.name], key=fold))
        self._images = {label: images.decode(label, data) for label, data in source.files.items()}
        self._crops: dict[tuple[int, int], Crop] = {}
        self._distinct: dict[bytes, Crop] = {}
        self._colours = [images.snap(self._images[c]) if self._images else flags.draw(c) for c in self.countries]
        self._likelihoods: dict[str, NDArray[np.float64]] = {}
        self._distinct_on: dict[tuple[int, bool], tuple[list[Pattern], NDArray[np.intp]]] = {}
        self.names = {fold(country): country for country in self.countries}
        """Each accepted spelling, folded, and the country that it means."""
        for alias, country in flags.ALIASES.items():
            if fold(country) in self.names:
                self.names.setdefault(fold(alias), self.names[fold(country)])

    def image(self, country: int) -> Pixels:
        return self._images[self.countries[country]] if self._images else PALETTE[self._colours[country]]

    def crop(self, country: int, position: int) -> Crop:
        if (country, position) not in self._crops:
            colours = _cut(self._colours[country], position)
            seen = _cut(self._images[self.countries[country]], position) if self._images else colours
            # Most crops have many equals, which can share one picture and one description.
            if (key := seen.tobytes()) not in self._distinct:
                pixels = seen if self._images else PALETTE[colours]
                self._distinct[key] = Crop(self.patterns[country][position], Picture(pixels))
            self._crops[country, position] = self._distinct[key]
        return self._crops[country, position]

    @cached_property
    def patterns(self) -> list[list[Pattern]]:
        """List the pattern of the crop at each position of each flag."""
        known: dict[bytes, Pattern] = {}
        # A user's image is one colour a cell, so one pixel a cell tells all.
        step = CELL if self._images else 1

        def pattern(colours: Pixels) -> Pattern:
            sampled = colours[::step, ::step]
            key = sampled.tobytes()
            if key not in known:
                known[key] = Pattern(_kind(sampled), sampled)
            return known[key]

        return [[pattern(_cut(flag, at)) for at in range(POSITIONS)] for flag in self._colours]

    @cached_property
    def kinds(self) -> list[list[str]]:
        """List the kind of the crop at each position of each flag."""
        return [[pattern.kind for pattern in flag] for flag in self.patterns]

    def distinct_on(self, country: int, by_pattern: bool) -> tuple[list[Pattern], NDArray[np.intp]]:
        """Return a flag's distinct patterns, or else one of each kind, and the number of that at each position."""
        if (country, by_pattern) not in self._distinct_on:
            patterns = self.patterns[country]
            first_at: dict[Pattern, int] = {}
            firsts = [first_at.setdefault(pattern, at) for at, pattern in enumerate(patterns)]
            keys = np.array(firsts if by_pattern else self.kinds[country])
            _, examples, numbers = np.unique(keys, return_index=True, return_inverse=True)
            self._distinct_on[country, by_pattern] = [patterns[at] for at in examples], numbers
        return self._distinct_on[country, by_pattern]

    def spelled(self, name: str) -> str | None:
        """Return the country that a name spells, if any."""
        return self.names.get(fold(name))

    def label(self, name: str) -> int:
        """Return the number of the country that a user has typed."""
        return self.countries.index(self.spelled(name) or pick("country", name.strip(), self.countries))

    def likelihood(self, kind: str) -> NDArray[np.float64]:
        """Return, for each country, the share of its crops that are of this kind. Zero means incompatible."""
        if kind not in self._likelihoods:
            self._likelihoods[kind] = np.array([kinds.count(kind) for kinds in self.kinds]) / POSITIONS
        return self._likelihoods[kind]


@lru_cache(maxsize=8)
def pool_of(source: Source) -> Pool:
    return Pool(source)
