"""The theory as the command line prints it: rows, and a figure if a file is named."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np

from swarmlens import stats
from swarmlens.core.results.samples import Row
from swarmlens.errors import InputError
from swarmlens.report.listing import Listing
from swarmlens.report.tables import across
from swarmlens.text import path_of, pick, quote
from swarmlens.theory import OUTCOMES, PHASES, Gossip, Swarm, Zealots, checks, phase_diagram
from swarmlens.theory.gossip import CONSENSUS
from swarmlens.theory.zealots import MEASURES, classes, phase_chances

_THEORY = "This is the theory: no language model was called."


def zealots(
    model: Zealots, agents: Sequence[int], rounds: int | None, runs: int | None, seed: int, figure: Path | None
) -> Listing:
    save = _saver(figure)
    if runs is not None and rounds is None:
        raise InputError("a simulation needs an end; give --rounds with --runs")
    rows: list[Row] = []
    for size in agents:
        row: Row = {}
        if rounds is None or runs is None:
            row |= model.outcomes(size, rounds)
        else:
            held = model.simulate(size, rounds, runs, seed)
            samples = [*(classes(size)[held] == number for number in range(len(OUTCOMES))), held / size]
            for name, sample in zip(MEASURES, samples, strict=True):
                row |= stats.mean(sample, 0, 1).columns(name)
        rows.append({"agents": size, **row, **model.coverage(size), **vars(model), "rounds": rounds, "runs": runs})
    when = "in the long run" if rounds is None else f"after {rounds:,} rounds"
    how = f"Exact chances {when}." if runs is None else f"Means of {runs:,} runs {when}, with 95% intervals."
    save(lambda figures: figures.outcomes(model, rows, how))
    chances = [*MEASURES, *model.coverage(1)]
    printed = [row | {name: f"{row[name]:.6f}" for name in chances if f"{name}_low" not in row} for row in rows]
    return Listing(rows, lambda: across(printed, ["agents", *chances], [how, _THEORY]))


def phases(agents: Sequence[int], shares: int, evidence: float, bias: float, figure: Path | None) -> Listing:
    save = _saver(figure)
    checks.whole("shares", shares, 2, max(2, 10**6 // len(agents)))
    agents, rival_shares = sorted(agents), (np.arange(shares) / (shares - 1)).tolist()
    diagram = phase_diagram(agents, rival_shares, evidence, bias)
    save(lambda figures: figures.phases(agents, rival_shares, diagram, f"evidence = {evidence}, bias = {bias}"))
    rows: list[Row] = []
    spans: list[Row] = []
    digits = max(2, len(str(shares - 2)))  # Enough to tell neighbouring shares apart.
    for size, values, likeliest in zip(agents, diagram.tolist(), phase_chances(diagram).argmax(axis=2), strict=True):
        spans.append({"agents": size})
        for phase, run in groupby(zip(likeliest, rival_shares, values, strict=True), key=lambda place: place[0]):
            name, places = PHASES[phase], list(run)
            span = f"{places[0][1]:.{digits}f}-{places[-1][1]:.{digits}f}"
            spans[-1][name] = f"{spans[-1].get(name, '')} {span}".strip()
            for _, share, chances in places:
                rows.append({"agents": size, "rival_share": share, "phase": name})
                rows[-1] |= dict(zip(MEASURES, chances, strict=True))
    shown = ["agents", PHASES[0], PHASES[2], PHASES[1]]
    return Listing(rows, lambda: across(spans, shown, [f"The rival shares at which each phase holds. {_THEORY}"]))


def drift(model: Zealots, figure: Path | None) -> Listing:
    _saver(figure)(lambda figures: figures.drift(model))
    note = "Fixed points of the mean field. x is the share of the ambiguous agents that hold the truth."
    return _listing([point._asdict() for point in model.fixed_points()], None, note)


def law(swarm: Swarm, steps: int | None, figure: Path | None) -> Listing:
    save, chances = _saver(figure), swarm.law(steps)
    how = f"Exact chances {'in the long run' if steps is None else f'after {steps:,} steps'}."
    save(lambda figures: figures.law(swarm, chances, how))
    held = zip(range(swarm.truth, swarm.agents + 1), chances.tolist(), strict=False)
    outcome = classes(swarm.agents)
    rows = [{"on_truth": count, "chance": chance, "outcome": OUTCOMES[outcome[count]]} for count, chance in held]
    return _listing(rows, None, how)


def gossip(
    sweep: dict[str, Sequence[Any]], rounds: int | None, runs: int, seed: int, figure: Path | None, **fixed: Any
) -> Listing:
    save = _saver(figure)
    models = [Gossip(**dict(zip(sweep, values, strict=True)), **fixed) for values in product(*sweep.values())]
    rows, steps, agreements = map(list, zip(*(_gossip(model, rounds, runs, seed) for model in models), strict=True))
    save(lambda figures: figures.gossip(models, steps, agreements))
    shown = [name for name, values in sweep.items() if len(values) > 1] or ["agents"]
    shown += ["consensus", "rounds_to_consensus", "curve_rounds", "law_rounds", "first_label_wins", "law_wins"]
    note = (
        f"Means of {runs:,} runs with 95% intervals. Consensus is U >= {CONSENSUS}; a run that misses it counts all "
        "its rounds.\ncurve_rounds is when the runs' mean U gets there, which is what law_rounds predicts.\n"
        "first_label_wins is a share of the runs that reach consensus."
    )
    return _listing(rows, [name for name in shown if any(row[name] is not None for row in rows)], note)


def _gossip(model: Gossip, rounds: int | None, runs: int, seed: int) -> tuple[Row, Any, Any]:
    """One model's row, some steps, and each run's U at them."""
    # Whole beliefs never leave a uniform start unless tilted, so they get the time that single samples need.
    pace = 1 if model.bandwidth == math.inf else model.bandwidth
    scale = Gossip(model.agents, model.labels, model.alpha, pace).consensus_steps() / model.agents
    limit = math.ceil(10 * scale) if rounds is None else rounds
    checks.whole("rounds", limit, 1)
    ends = model.simulate(limit * model.agents, runs, seed, until=CONSENSUS)
    agreed, taken = ends.reached(CONSENSUS), ends.steps / model.agents
    row = vars(model) | {"bandwidth": "inf" if model.bandwidth == math.inf else model.bandwidth, "rounds": limit}
    row |= stats.mean(agreed, 0, 1).columns("consensus")
    # The runs set the scale from here on, since a generous limit must change no result.
    row |= stats.mean(taken, 0, min(limit, 3 * float(taken.max()))).columns("rounds_to_consensus")
    steps = np.linspace(0, min(limit, 3 * np.quantile(taken, 0.9)) * model.agents, 201).astype(int)
    agreement = model.simulate(steps.tolist(), runs, seed).agreement
    curves = np.transpose([stats.mean(values, 0, 1) for values in agreement.T.clip(0, 1)])
    middle, late, early = (_crossing(curve, steps / model.agents) for curve in curves)
    # An interval that is still open when the curve ends is given up to the limit.
    found = None if middle is None else stats.Estimate(middle, early or 0.0, late or float(limit))
    row |= stats.columns("curve_rounds", found)
    row["law_rounds"] = scale if model.neutral and pace == model.bandwidth else None
    wins = ends.mean_belief[agreed].argmax(axis=1) == 0
    row |= stats.columns("first_label_wins", stats.mean(wins, 0, 1) if wins.size else None)
    row["law_wins"] = model.win_chance() if (model.labels, model.temperature) == (2, 1) else None
    return row | {"runs": runs}, steps, agreement


def _crossing(curve: Any, rounds: Any) -> float | None:
    """When a curve first reaches consensus."""
    if curve.max() < CONSENSUS:
        return None
    after = int(np.argmax(curve >= CONSENSUS))
    around = slice(max(after - 1, 0), after + 1)
    return float(np.interp(CONSENSUS, curve[around], rounds[around]))


def _listing(rows: list[Row], shown: Sequence[str] | None, note: str) -> Listing:
    return Listing(rows, lambda: across(rows, shown, [note, _THEORY]))


def _saver(file: Path | None) -> Callable[[Callable[[Any], Any]], None]:
    """What saves a figure, if one is wanted. A bad name is found now, before the work."""
    if file is None:
        return lambda draw: None
    from swarmlens import plotting  # Only a figure needs Matplotlib.
    from swarmlens.theory import figures

    pick(f"ending of figure {quote(file)}:", file.suffix[1:], ("png", "svg", "pdf"))
    path_of(file).parent.mkdir(parents=True, exist_ok=True)
    return lambda draw: plotting.save(draw(figures), path_of(file))
