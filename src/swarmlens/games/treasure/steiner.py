"""The compiled core of the solver: the fewest cells that join a path's open ends to the keys and END.

This is Dreyfus and Wagner's Steiner-tree method, with the cost on cells. A tree's cost is CELL for each cell, and 1
more for each four-way crossing, which no card can make. So a cost that CELL divides is exact, and any other is a bound.
"""

import numpy as np
from numpy.typing import NDArray

from swarmlens.native import borrowing

CELL = 8
NEVER = 8_000
Numbers = NDArray[np.int64]


def costs(neighbours: Numbers, keys: Numbers, needed: int, stops: Numbers, paths: Numbers) -> Numbers:
    """Return, for each row (filled, reached) of `paths`, the cost of covering `needed` keys and all of `stops`.

    Rows in a run that have the same cells filled share nearly all of the work.
    """
    size, width = len(neighbours), len(keys) + len(stops)
    found = np.empty(len(paths), np.int64)
    trees = np.empty((1 << width, size + 1), np.int16)  # The last column stands for the border.
    branch, fork = np.empty_like(trees), np.empty_like(trees)
    forest, key_count = np.empty(1 << width, np.int64), np.empty(1 << width, np.int64)
    targets, empty = np.empty(width, np.int64), np.empty(size, np.int64)
    count = required = missing = 0
    for row in range(len(paths)):
        filled, reached = paths[row, 0], paths[row, 1]
        if row == 0 or filled != paths[row - 1, 0]:
            count, missing, required, free = 0, needed, 0, 0
            for key in keys:
                missing -= filled >> key & 1
            for key in keys:
                if missing > 0 and not filled >> key & 1:
                    targets[count] = key
                    count += 1
            for stop in stops:
                if not filled >> stop & 1:
                    targets[count] = stop
                    required |= 1 << count
                    count += 1
            for cell in range(size):
                if not filled >> cell & 1:
                    empty[free] = cell
                    free += 1
            missing, key_count[0] = max(missing, 0), 0
            for group in range(1, 1 << count):
                key_count[group] = key_count[group & (group - 1)] + (not group & -group & required)
                if key_count[group] <= missing:
                    grow(group, targets[:count], empty[:free], neighbours, trees, branch, fork)

        found[row], forest[0] = NEVER if count else 0, 0
        for group in range(1, 1 << count):
            if key_count[group] <= missing:
                best = NEVER
                for cell in range(size):
                    if reached >> cell & 1:
                        best = min(best, trees[group, cell])
                part = (group - 1) & group
                while part > group ^ part:
                    best = min(best, forest[part] + forest[group ^ part])
                    part = (part - 1) & group
                forest[group] = best
                if key_count[group] == missing and group & required == required:
                    found[row] = min(found[row], best)
    return found


@borrowing
def grow(
    group: int,
    targets: Numbers,
    empty: Numbers,
    neighbours: Numbers,
    trees: NDArray[np.int16],
    branch: NDArray[np.int16],
    fork: NDArray[np.int16],
) -> None:
    """Fill in, for each cell, the cheapest ways to cover a group of targets, given those for its subsets.

    `trees` start on the cell. `branch` leaves it by one side and `fork` by two, and neither pays for the cell.
    """
    tree, forks = trees[group], fork[group]
    for cell in range(len(tree)):
        tree[cell] = forks[cell] = NEVER
    part = (group - 1) & group
    while part:
        one, other, two = branch[part], branch[group ^ part], fork[group ^ part]
        for cell in range(len(tree)):
            forks[cell] = min(forks[cell], np.int16(one[cell] + other[cell]))
            tree[cell] = min(tree[cell], np.int16(one[cell] + two[cell] + CELL + 1))
        part = (part - 1) & group
    for cell in empty:
        tree[cell] = min(tree[cell], forks[cell] + CELL)
    for target in range(len(targets)):
        if group >> target & 1:
            cell, rest = targets[target], group ^ 1 << target
            tree[cell] = min(tree[cell], trees[rest, cell] if rest else CELL)

    branches = branch[group]
    for cell in range(len(tree)):
        branches[cell] = NEVER
    changed, backward = True, False
    while changed:
        changed, backward = False, not backward
        for index in range(len(empty)):
            cell = empty[len(empty) - 1 - index if backward else index]
            near = min(tree[neighbours[cell, 0]], tree[neighbours[cell, 1]])
            branches[cell] = min(near, tree[neighbours[cell, 2]], tree[neighbours[cell, 3]])
            if branches[cell] + CELL < tree[cell]:
                tree[cell], changed = branches[cell] + CELL, True
