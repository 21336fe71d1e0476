"""The classes of answer, and a gallery of errors."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from matplotlib.patches import Rectangle

from swarmlens import plotting
from swarmlens.games.flag.pool import CROP_HEIGHT, CROP_WIDTH, corner, pool_of
from swarmlens.kit import Row, Sample
from swarmlens.plotting import BLUE, GREEN, GREY, VERMILION, Plot

_CURVES = {
    "right": ("right", BLUE),
    "compatible": ("wrong, but compatible", GREEN),
    "incompatible": ("incompatible", VERMILION),
    "invalid": ("no valid answer", GREY),
}
_ERRORS_SHOWN, _GALLERIES = 6, 4


def figures(samples: Sequence[Sample[Any, Any]], errors: Callable[[Any], Iterable[Row]]) -> Iterator[Plot]:
    caption = "A country is compatible when its flag has a crop of the kind shown. Bars are 95% intervals over crops."
    yield plotting.sweep("answers", "Answers to one crop", caption, samples, _CURVES)
    for number, sample in enumerate(samples[:_GALLERIES], 1):
        if rows := sorted(errors(sample), key=lambda row: row["outcome"] != "incompatible"):
            yield _gallery(f"errors-{number}", sample, samples, rows)


def _gallery(name: str, sample: Sample[Any, Any], among: Sequence[Sample[Any, Any]], rows: Sequence[Row]) -> Plot:
    pool, shown = pool_of(sample.settings.pool), rows[:_ERRORS_SHOWN]
    figure, axes = plotting.panels(len(shown), height=1.7, share=False)
    for panel, row in zip(axes, shown, strict=True):
        truth, answer = pool.label(row["truth"]), pool.label(row["answer"])
        left, top = corner(row["position"])
        panel.imshow(pool.crop(truth, row["position"]).picture.pixels, extent=(0, 600, 400, 0))
        panel.imshow(pool.image(truth), extent=(680, 1280, 400, 0))
        panel.imshow(pool.image(answer), extent=(1360, 1960, 400, 0))
        for x in (0, 680, 1360):
            panel.add_patch(Rectangle((x, 0), 600, 400, fill=False, edgecolor=GREY, linewidth=0.6))
        for colour, width in (("white", 2.6), ("black", 1)):
            panel.add_patch(Rectangle((680 + left, top), CROP_WIDTH, CROP_HEIGHT, fill=False, ec=colour, lw=width))
        labels = ["the crop", f"truth:\n{row['truth'][:16]}", f"answer:\n{row['answer'][:16]}"]
        panel.set_xticks([300, 980, 1660], map(plotting.literal, labels), size=8)
        panel.tick_params(length=0)
        panel.spines[:].set_visible(False)
        panel.set(yticks=[], xlim=(-110, 2070), ylim=(410, -10), anchor="N")
        note = textwrap.fill(f'"{row["note"]}"', 52, max_lines=3) if row["note"] else ""
        panel.set_xlabel(plotting.literal(note), size=8, style="italic")
        panel.set_title(f"seed {row['seed']}: {row['outcome']}", size=9, color=_CURVES[row["outcome"]][1])
        plotting.shade(panel, sample, among)
    which = ", ".join(f"{name} = {value}" for name, value in {"model": sample.summary["model"], **sample.swept}.items())
    caption = f"{len(shown)} of {len(rows)} errors, incompatible ones first. The table errors holds them all."
    return Plot(name, f"Errors: {which}", caption, figure, rows)
