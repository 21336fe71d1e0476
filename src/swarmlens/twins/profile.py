"""A twin as a profile of its model: how far it trusts its eyes, its peers and unanimity."""

from collections.abc import Iterator

import numpy as np

from swarmlens import plotting
from swarmlens.circuits.choice import Floats
from swarmlens.circuits.compiled import describe
from swarmlens.circuits.twin import T_OF_REFITS, Twin
from swarmlens.core.results.samples import Row
from swarmlens.core.streams import Stream
from swarmlens.plotting import BLUE, GREEN, GREY, ORANGE, VERMILION, Plot, literal
from swarmlens.twins.weights import seat_names, weight_rows

_MOST_SEATS = 4
_MOST_PEERS = 12
_ORDERS = 40
_COLOURS = {"eyes": GREEN, "peers": BLUE, "unanimity": ORANGE}
_UNDECIDED = 4
"""The response curves are for an agent that, alone, would name each of this many labels equally often."""


def response(twin: Twin, seat: int) -> Iterator[Row]:
    """Yield the chance of naming a label as more peers name it, and the rest name one that the evidence allows."""
    fitted = twin.file.seats[seat]
    memory, width = int(fitted.settings.get("memory") or 0), fitted.width
    size = min(max(fitted.most_reports or memory, 2), _MOST_PEERS)
    labels = len(twin.file.labels)
    allowed = np.arange(labels) < (min(_UNDECIDED, labels - 1) if fitted.has_evidence else labels)
    lures = {"allowed": 1} | ({"ruled out": labels - 1} if fitted.has_evidence else {})
    ranks = [Stream(order, "twin/profile").permutation(size) for order in range(_ORDERS)]
    for name, lure in lures.items():
        for peers in range(size + 1):
            heard = [np.repeat(np.where(rank < peers, lure, 0), width).tolist() for rank in ranks]
            shape = (size * width if fitted.most_reports else 0, width, memory * width)
            rows, values = describe(heard, [shape] * _ORDERS, labels)
            best, *others = (_chance(each, seat, allowed, lure, rows, values) for each in (twin, *twin.refits))
            half = T_OF_REFITS * float(np.sqrt(np.mean((np.array(others or [best]) - best) ** 2)))
            ends = {"chance": best, "chance_low": max(best - half, 0), "chance_high": min(best + half, 1)}
            yield {"seat": seat, "label": name, "peers": peers, "of": size, **ends}


def _chance(twin: Twin, seat: int, allowed: np.ndarray, lure: int, rows: np.ndarray, values: Floats) -> float:
    # These names are no label's, so no bias or taste applies.
    rule = twin.rule(seat, tuple(f"\0{n}" for n in range(len(allowed))), None, allowed * 1.0)
    assert rule.terms is not None
    scores = np.tile(np.log(rule.odds.clip(1e-300)), (_ORDERS, 1))
    scores[rows[:, 0], rows[:, 1]] += (rule.terms[rows[:, 1]] * values).sum(axis=1)
    return float(np.exp(scores[:, lure] - np.logaddexp.reduce(scores, axis=1)).mean())


def profile(twin: Twin) -> Plot:
    names, weights = seat_names(twin)[:_MOST_SEATS], weight_rows(twin)
    figure, axes = plotting.panels(3 * len(names), height=3.1, share=False)
    figure.set_figwidth(11.5)
    for seat, name in enumerate(names):
        bars, curve, calibration = axes[3 * seat : 3 * seat + 3]
        eyes = twin.file.seats[seat].has_evidence
        rows = [row for row in weights if row["seat"] == name or (eyes and row["trust_in"] == "eyes")]
        rows = [row for row in rows if row["trust_in"] in _COLOURS]
        for place, row in enumerate(rows):
            ends = [[row["weight"] - row["weight_low"]], [row["weight_high"] - row["weight"]]]
            bars.errorbar(row["weight"], place, xerr=np.abs(ends), fmt="o", color=_COLOURS[row["trust_in"]], ms=4.5)
        terms = [row["term"].replace("_", " ") for row in rows]
        bars.set_yticks(
            range(len(rows)),
            [f"{r['trust_in']}: {t}" if t != r["trust_in"] else t for r, t in zip(rows, terms, strict=True)],
        )
        bars.axvline(0, color=GREY, linewidth=0.6)
        bars.set(xlabel="weight, in log odds", ylim=(len(rows) - 0.5, -0.5))
        bars.set_title(literal(name or "Weights"), size=9)

        points = list(response(twin, seat))
        for label, colour in (("allowed", BLUE), ("ruled out", VERMILION)):
            if line := [
                [p[k] for k in ("peers", "chance", "chance_low", "chance_high")] for p in points if p["label"] == label
            ]:
                peers, chance, low, high = np.array(line).T
                curve.plot(peers, chance, "o-", color=colour, ms=3.5, label=f"{label} by its evidence")
                curve.fill_between(peers, low, high, color=colour, alpha=0.2, linewidth=0)
        curve.set(xlabel=f"peers who name it, of {points[0]['of']}", ylabel="chance of naming it", ylim=(-0.03, 1.03))
        curve.set_xticks(range(0, points[0]["of"] + 1, 1 + points[0]["of"] // 7))
        curve.set_title("An undecided agent, and one answer", size=9)
        if eyes:
            curve.legend(frameon=False, fontsize=8, loc="upper left")

        if seat or not twin.file.held_out:
            calibration.set_axis_off()
            continue
        said, right, count = np.array(twin.file.held_out.calibration).T
        calibration.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
        calibration.scatter(said, right, s=15 + 200 * count / count.sum(), color=BLUE)
        calibration.set(xlabel="probability of the twin's first choice", ylabel="how often the model chose it")
        calibration.set_title(f"Calibration on {count.sum():,.0f} held-out answers", size=9)
    plotting.mark(figure, literal(f"TWIN of {twin.model}: a fitted description, not the model"))
    caption = (
        "The twin's weights, what they imply for an agent whose other peers all name one answer that its evidence "
        "allows, and its calibration. Bars and bands are 95% intervals."
    )
    omitted = plotting.omitted(len(twin.file.seats), len(names))
    return Plot("profile", f"A profile of {twin.model}", caption + omitted, figure, weights)
