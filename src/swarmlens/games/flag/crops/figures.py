"""Lone accuracy, laid over the flag."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from swarmlens import plotting
from swarmlens.games.flag.lone import alike
from swarmlens.games.flag.pool import CROP_HEIGHT, CROP_WIDTH, POSITIONS, corner, pool_of
from swarmlens.kit import Row, Sample, table_with_fit
from swarmlens.plotting import GREY, Plot


def accuracy_map(samples: Sequence[Sample[Any, Any]], crops: Callable[[Any], list[Row]]) -> Plot:
    flags = [(sample, truth) for sample in samples for truth in dict.fromkeys(row["truth"] for row in crops(sample))]
    figure, axes = plotting.titled_panels([{**sample.swept, "country": truth} for sample, truth in flags], height=2.8)
    x, y = (np.array([corner(position) for position in range(POSITIONS)]) + np.array([CROP_WIDTH, CROP_HEIGHT]) / 2).T
    for panel, (sample, truth) in zip(axes, flags, strict=False):
        pool = pool_of(sample.settings.pool)
        accuracy = {row["position"]: row["accuracy"] for row in crops(sample) if row["truth"] == truth}
        values = [accuracy[first] for first in alike(pool, pool.label(truth))]
        panel.imshow(pool.image(pool.label(truth)), alpha=0.45)
        marks = panel.scatter(x, y, c=values, vmin=0, vmax=1, cmap="viridis", s=34, edgecolors="black", linewidths=0.4)
        plotting.shade(panel, sample, samples)
        panel.use_sticky_edges = False  # The margin shows the tint around the flag.
        panel.autoscale()
        panel.set(xticks=[], yticks=[], xlabel=plotting.literal(sample.summary["model"]))
        panel.spines[:].set(visible=True, color=GREY)
    figure.colorbar(marks, ax=axes, label="lone accuracy", shrink=0.8)
    caption = "Each mark is the centre of a crop, coloured by how often one agent alone named the flag from it."
    data = [plotting.keyed(sample, row) for sample in samples for row in table_with_fit(crops, sample)]
    return Plot("crops", "Which crops are informative", caption + plotting.omitted(len(flags), len(axes)), figure, data)
