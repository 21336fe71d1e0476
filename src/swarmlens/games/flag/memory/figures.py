"""The stacked responses to a memory that names a lure more and more often."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from swarmlens import plotting
from swarmlens.kit import Sample
from swarmlens.plotting import BLUE, GREEN, GREY, ORANGE, VERMILION, Plot

_STACK = {
    "target": ("the truth", BLUE),
    "lure": ("the lure", VERMILION),
    "other_compatible": ("another compatible country", GREEN),
    "incompatible": ("an incompatible country", ORANGE),
    "invalid": ("no valid answer", GREY),
}


def responses(samples: Sequence[Sample[Any, Any]]) -> Plot:
    groups = defaultdict(list)
    for sample in samples:
        # The regime comes last, so that the three stand in one row.
        named = sorted(
            (item for item in sample.swept.items() if item[0] != "lures"), key=lambda item: item[0] == "regime"
        )
        groups[tuple(named)].append(sample)
    rows = list(dict.fromkeys(group[:-1] for group in groups))
    ordered = sorted(groups, key=lambda group: rows.index(group[:-1]))
    figure, axes = plotting.titled_panels([dict(group) for group in ordered], height=2.6)
    for panel, group in zip(axes, map(groups.get, ordered), strict=False):
        assert group
        plotting.shade(panel, group[0], samples)
        lures, below = [sample.settings.lures for sample in group], np.zeros(len(group))
        for measure, (label, colour) in _STACK.items():
            shares = [sample.summary[measure] for sample in group]
            if measure != "invalid" or any(sample.summary[measure] for sample in samples):
                panel.bar(lures, shares, bottom=below, color=colour, label=label, width=0.85)
            below = below + shares
        panel.set(xlabel="memories that name the lure", ylim=(0, 1.04), xticks=sorted(lures)[:: -(-len(lures) // 12)])
    axes[0].set_ylabel("share of answers")
    plotting.legend(figure, axes[0])
    caption = (
        "What one agent answers as more of its memory names the lure, and the rest the truth. A weak crop fits several "
        "countries, and the lure is one of them or not; a decisive crop fits one. The summary has the intervals."
    )
    data = [{**s.swept, "lures": s.settings.lures, **{name: s.summary[name] for name in _STACK}} for s in samples]
    return Plot("responses", "Crop against memory", caption + plotting.omitted(len(groups), len(axes)), figure, data)
