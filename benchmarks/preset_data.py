"""The single-agent answers to which fit_presets.py fits, as arrays, and their folds."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import softmax

from swarmlens.circuits.choice import PRESET_TERMS, TERMS
from swarmlens.circuits.compiled import describe
from swarmlens.circuits.twin import RULED_OUT
from swarmlens.core.streams import Stream
from swarmlens.games.flag.flags import CELL, WIDTH
from swarmlens.games.flag.pool import CROP_WIDTH, Pattern, pool_of
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.sight import (
    IF_DECISIVE,
    WITH_REASONS,
)

SETTINGS = FlagSettings()
POOL = pool_of(SETTINGS.pool)
SIZE = len(POOL.countries)
MEMORY, FOLDS = 8, 5
CLASSES = ("private_evidence", "social_evidence", "other_private_compatible", "other_incompatible")
REGIMES = (
    ("weak_private_evidence", "compatible"),
    ("weak_private_evidence", "incompatible"),
    ("strong_private_evidence", "incompatible"),
)
BANDWIDTHS = (1, 3)
VARIANTS = ("", IF_DECISIVE, WITH_REASONS, RULED_OUT)
SOCIAL = tuple(term + variant for variant in VARIANTS for term in PRESET_TERMS)


def read(folder: Path, name: str) -> list[dict[str, str]]:
    with (folder / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def pattern_of(row: dict[str, str]) -> Pattern:
    across = (WIDTH - CROP_WIDTH) // CELL + 1
    return POOL.patterns[POOL.label(row["truth"])][int(row["top"]) * across + int(row["left"])]


def regime_of(row: dict[str, str]) -> int:
    return REGIMES.index((row["private_evidence_strength"], row["social_evidence_relation"]))


class Answers:
    """One model's answers as arrays. A crop is the number of its pattern in `patterns`."""

    def __init__(self, folder: Path, model: str) -> None:
        self._numbers: dict[Pattern, int] = {}
        lone = [row for row in read(folder, "lone-answers.csv") if row["model"] == model]
        self.lone_crop = np.array([self._number(row) for row in lone])
        self.lone_answer = np.array([POOL.label(row["answer"]) for row in lone])
        self._read_forced(read(folder, "lone-counts.csv") if model == "gpt-4o" else [])
        self._read_stimuli(read(folder, "memory-stimuli.csv"))
        self.counts = np.zeros((len(BANDWIDTHS), len(REGIMES), MEMORY + 1, len(CLASSES)))
        for row in read(folder, "memory-probe.csv"):
            if row["model"] == model:
                cell = BANDWIDTHS.index(int(row["m"])), regime_of(row), int(row["social_memory_entries"])
                self.counts[cell] = [int(row[f"{name}_count"]) for name in CLASSES]
        self.patterns = list(self._numbers)

    def _number(self, row: dict[str, str]) -> int:
        return self._numbers.setdefault(pattern_of(row), len(self._numbers))

    def _read_forced(self, rows: list[dict[str, str]]) -> None:
        """Count rows with the same pixels and pair once, since they may be the same probes."""
        shares = defaultdict(list)
        for row in rows:
            named = {POOL.label(row[side]): int(row[f"named_{side}"]) for side in ("truth", "other")}
            shares[self._number(row), *sorted(named)].append(named[min(named)] / sum(named.values()))
        self.forced_crop, self.first, self.second = np.array(list(shares), int).reshape(-1, 3).T
        self.share = np.array([np.mean(repeats) for repeats in shares.values()])

    def _read_stimuli(self, rows: list[dict[str, str]]) -> None:
        by_regime = [[row for row in rows if regime_of(row) == regime] for regime in range(len(REGIMES))]
        self.probe_crop = np.array([[self._number(row) for row in stimuli] for stimuli in by_regime])
        self.member = np.zeros((*self.probe_crop.shape, SIZE, len(CLASSES)))
        """By regime, stimulus, country and class."""
        self.terms = np.zeros((len(BANDWIDTHS), *self.probe_crop.shape, MEMORY + 1, SIZE, len(SOCIAL)))
        """By bandwidth, regime, stimulus, lures, country and term."""
        for regime, stimulus in np.ndindex(self.probe_crop.shape):
            row = by_regime[regime][stimulus]
            target, lure = POOL.label(row["truth"]), POOL.label(row["lure"])
            ruled_out = POOL.likelihood(pattern_of(row).kind) == 0
            classes = np.where(ruled_out, 3, 2)
            classes[[target, lure]] = 0, 1
            self.member[regime, stimulus, np.arange(SIZE), classes] = 1
            memories = [[lure] * lures + [target] * (MEMORY - lures) for lures in range(MEMORY + 1)]
            at, values = describe(memories, [(0, 1, MEMORY)] * len(memories), SIZE)
            heard = np.zeros((MEMORY + 1, SIZE, len(PRESET_TERMS)))
            heard[*at.T] = values[:, [TERMS.index(term) for term in PRESET_TERMS]]
            for number, bandwidth in enumerate(BANDWIDTHS):
                applies = (True, (~ruled_out).sum() == 1, bandwidth == 3, ruled_out[:, None])
                self.terms[number, regime, stimulus] = np.concatenate([heard * each for each in applies], axis=2)

    def probe(self, private: np.ndarray, social: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the chance of each country for each stimulus, and of each class in each cell, by draw of tastes."""
        scores = private[:, self.probe_crop][:, None, :, :, None] + self.terms @ social
        chances = softmax(scores, axis=-1)
        # A decisive crop has no other compatible country, so that class has no chance at all.
        return chances, np.maximum((chances @ self.member).mean(axis=3), 1e-100)


@dataclass(frozen=True)
class Part:
    """Which lone answers, forced choices and cells of the memory probe are used."""

    lone: np.ndarray
    forced: np.ndarray
    cells: np.ndarray

    def __invert__(self) -> "Part":
        return Part(~self.lone, ~self.forced, ~self.cells)


def folds_of(answers: Answers, seed: int) -> list[Part]:
    """Split the answers. All forced choices about one pattern stay together, as do both bandwidths of a cell."""

    def dealt(name: str, count: int) -> np.ndarray:
        return Stream(seed, name).permutation(count) % FOLDS

    lone, forced = dealt("lone", len(answers.lone_crop)), dealt("forced", len(answers.patterns))[answers.forced_crop]
    cells = np.array([dealt(f"cells/{regime}", MEMORY + 1) for regime in range(len(REGIMES))])
    return [Part(lone == number, forced == number, cells == number) for number in range(FOLDS)]


def everything(answers: Answers) -> Part:
    return Part(np.ones(len(answers.lone_crop), bool), answers.share >= 0, answers.counts[0].sum(axis=2) > 0)
