"""The zealot model and Quantized Simplex Gossip, against closed forms, brute force and each other."""

import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from swarmlens import InputError
from swarmlens.api import theory as api
from swarmlens.games.flag import measures as flag
from swarmlens.theory import (
    OUTCOMES,
    PHASES,
    Gossip,
    Swarm,
    Zealots,
    compiled,
    figures,
    fit_alpha,
    fit_zealots,
    order_parameters,
    phase_diagram,
)

COLUMNS = (*OUTCOMES, "accuracy")
# Pavlova and Tanaka's parameters. The first two columns agree with their reference values.
TABLE = {
    2: (0.569816, 0.338047, 0.092137, 0, 0.615884),
    8: (0.429482, 0.083315, 0.487203, 0, 0.690296),
    16: (0.280560, 0.010368, 0.572086, 0.136986, 0.710163),
    128: (0.018030, 0.000000, 0.691869, 0.290101, 0.718247),
}
shares = st.floats(0, 1) | st.sampled_from([0, 1])


def outcome(on_truth, agents):
    ranked = sorted([on_truth, agents - on_truth], reverse=True)
    return flag.outcome(ranked, on_truth, agents, flag.CONSENSUS_PERCENT, flag.CAMP_PERCENT)


def brute_law(truth, rival, ambiguous, bias, steps):
    """From the transition matrix over every assignment of beliefs, built pair by pair."""
    agents = truth + rival + ambiguous
    states = list(itertools.product((0, 1), repeat=ambiguous))
    matrix = np.zeros((len(states), len(states)))
    for row, state in enumerate(states):
        for said, listener in itertools.product([*state, *[1] * truth, *[0] * rival], range(ambiguous)):
            after = states.index((*state[:listener], said, *state[listener + 1 :]))
            matrix[row, after] += 1 / (1 + math.exp(-bias if said else bias)) / agents**2
        matrix[row, row] += 1 - matrix[row].sum()
    law = np.linalg.matrix_power(matrix, 2**18 if steps is None else steps).mean(axis=0)
    return np.bincount([sum(state) for state in states], law)


def test_the_command_prints_the_published_table(cli):
    options = ["--agents", "2,8,16,128", "--evidence", "0.45", "--rival-share", "0.35", "--bias", "0.3"]
    rows = json.loads(cli("theory", "zealots", *options, "--format", "json").stdout)
    assert {row["agents"]: tuple(round(row[name], 6) for name in COLUMNS) for row in rows} == TABLE


@pytest.mark.parametrize("rounds", [None, 0, 1, 3])
@pytest.mark.parametrize(("agents", "bias"), [(1, 0.3), (2, -0.7), (4, 0), (5, 1.1)])
def test_outcomes_match_brute_force(agents, bias, rounds):
    model, expected = Zealots(0.4, 0.3, bias), dict.fromkeys(COLUMNS, 0)
    steps = rounds and rounds * agents
    for counts in (c for c in itertools.product(range(agents + 1), repeat=3) if sum(c) == agents):
        law = brute_law(*counts, bias, steps)
        assert Swarm(*counts, bias).law(steps) == pytest.approx(law, abs=1e-10)
        for held, chance in enumerate(law * stats.multinomial.pmf(counts, agents, [0.28, 0.12, 0.6]), counts[0]):
            expected[outcome(held, agents)] += chance
            expected["accuracy"] += chance * held / agents
    assert model.outcomes(agents, rounds) == pytest.approx(expected, abs=1e-10)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 3000))
def test_with_no_bias_the_stationary_law_is_beta_binomial(truth, rival, ambiguous):
    expected = stats.betabinom.pmf(range(ambiguous + 1), ambiguous, truth, rival)
    assert np.allclose(Swarm(truth, rival, ambiguous).law(), expected, rtol=0, atol=1e-10)


@given(st.integers(1, 200), shares, shares)
def test_with_no_bias_accuracy_has_a_closed_form(agents, evidence, share):
    model = Zealots(evidence, share, 0)
    none = model.coverage(agents)["no_zealot"]
    assert model.outcomes(agents)["accuracy"] == pytest.approx((1 - none) * (1 - share) + none / 2, abs=1e-11)


@given(st.integers(1, 200), shares, st.integers(0, 16), st.floats(-1e6, 1e6) | st.floats(-3, 3))
def test_swapping_the_beliefs_swaps_the_outcomes(agents, evidence, sixteenths, bias):
    right, wrong, *split, accuracy = Zealots(evidence, sixteenths / 16, bias).outcomes(agents).values()
    swapped = Zealots(evidence, 1 - sixteenths / 16, -bias).outcomes(agents)
    assert list(swapped.values()) == pytest.approx([wrong, right, *split, 1 - accuracy], abs=1e-11)
    assert right + wrong + sum(split) == pytest.approx(1, abs=1e-11)


@pytest.mark.parametrize("agents", [1, 4, 7, 20, 40, 60, 100])
def test_with_no_ambiguous_agents_the_counts_are_binomial_and_thresholds_are_inclusive(agents):
    chances = stats.binom.pmf(range(agents + 1), agents, 0.8)
    expected = {name: sum(p for k, p in enumerate(chances) if outcome(k, agents) == name) for name in OUTCOMES}
    assert Zealots(1, 0.2, 5).outcomes(agents) == pytest.approx(expected | {"accuracy": 0.8}, abs=1e-12)
    assert (outcome(17, 20), outcome(15, 20), outcome(16, 20)) == (OUTCOMES[0], OUTCOMES[2], OUTCOMES[3])


def test_edge_cases():
    assert Zealots(0.45, 0.35, 9).outcomes(1)["accuracy"] == pytest.approx(0.45 * 0.65 + 0.55 / 2)
    assert Zealots(0.3, 0, 0).outcomes(5)["wrong_consensus"] == pytest.approx(0.7**5 / 2)
    assert Zealots(0.3, 1, 0).outcomes(5)["correct_consensus"] == pytest.approx(0.7**5 / 2)
    for bias in (40, 800, 1e6):
        # With no zealots the favoured belief loses only if no coin gave it. With one kind, bias cannot matter.
        assert Zealots(0, 0.5, bias).outcomes(6)["wrong_consensus"] == pytest.approx(2**-6)
        assert Swarm(0, 1, 9, bias).law()[0] == Swarm(1, 3, 9, bias).law()[9] == Swarm(3, 1, 9, -bias).law()[0] == 1
        assert Swarm(1, 1, 3, -bias).law(2000) == pytest.approx([1, 0, 0, 0])
    assert Zealots(0.45, 0.35).coverage(3) == pytest.approx(
        {"no_truth_zealot": 0.7075**3, "no_rival_zealot": 0.8425**3, "no_zealot": 0.55**3}
    )


@pytest.mark.parametrize("bias", [0, 1e-12, 0.4, -0.4, 900, -900])
def test_fixation_is_unchanged_on_average_by_a_step(bias):
    swarm = Swarm(0, 0, 7, bias)
    chances, up = np.array([swarm.fixation(start) for start in range(8)]), (1 + math.tanh(bias / 2)) / 2
    assert (chances[0], chances[7]) == (0, 1)
    assert chances[1:-1] == pytest.approx(up * chances[2:] + (1 - up) * chances[:-2])
    assert swarm.law()[7] == pytest.approx(stats.binom.pmf(range(8), 7, 0.5) @ chances)


def test_a_swarm_of_4096_nears_the_mean_field():
    for model in (Zealots(), Zealots(0.3, 0.8, -2)):
        (point,) = model.fixed_points()
        *chances, accuracy = model.outcomes(4096).values()
        assert sum(chances) == pytest.approx(1, abs=1e-11)
        assert accuracy == pytest.approx(point.accuracy, abs=1e-4)


@settings(max_examples=300)
@given(st.integers(0, 20), st.integers(0, 10), st.integers(-30, 30))
def test_fixed_points_are_all_the_zeros_and_have_the_right_stability(evidence, share, bias):
    model = Zealots(evidence / 20, share / 10, bias / 10)
    points = model.fixed_points()
    if evidence == bias == 0:
        assert [point.stability for point in points] == ["neutral"] * 2
        return
    for x, _, stability in points:
        assert model.drift(x) == pytest.approx(0, abs=1e-13)
        pulled = [np.sign(model.drift(y)) == np.sign(x - y) for y in (x - 1e-5, x + 1e-5) if 0 <= y <= 1]
        assert set(pulled) == {stability == "stable"}
    signs = np.sign(model.drift(np.linspace(1e-7, 1 - 1e-7, 1000)))
    assert (np.diff(signs) != 0).sum() == sum(1e-7 < point.x < 1 - 1e-7 for point in points)


@pytest.mark.parametrize(("agents", "rounds", "exact"), [(3, 1, 1), (12, 2, 2), (40, 3, 3), (6, 2000, None)])
def test_simulation_agrees_with_the_exact_law(agents, rounds, exact):
    model, runs = Zealots(0.3, 0.4, -0.6), 40_000
    held, expected = model.simulate(agents, rounds, runs), model.outcomes(agents, exact)
    assert abs(held.mean() / agents - expected["accuracy"]) < 4 * stats.sem(held / agents)
    for name in OUTCOMES:
        count = sum(n for k, n in enumerate(np.bincount(held)) if outcome(k, agents) == name)
        assert stats.binomtest(int(count), runs, expected[name]).pvalue > 1e-4
    assert (model.simulate(agents, rounds, 50) == held[:50]).all()
    assert (model.simulate(agents, rounds, 50, seed=1) != held[:50]).any()


@pytest.mark.parametrize(("evidence", "share", "bias"), [(0, 0.5, 0), (1, 0.3, 1), (0.4, 0, -900), (0.4, 1, 900)])
@pytest.mark.parametrize("agents", [1, 5])
def test_simulation_keeps_the_edge_cases(agents, evidence, share, bias):
    model = Zealots(evidence, share, bias)
    held = model.simulate(agents, 60, 5000)
    assert abs(held.mean() / agents - model.outcomes(agents, 60)["accuracy"]) < 4 * stats.sem(held / agents)
    assert (model.simulate(agents, 60, 63) == held[:63]).all()


@pytest.mark.parametrize(("agents", "rounds"), [(256, 40), (301, 7), (5001, 3)])
@pytest.mark.parametrize(("evidence", "bias"), [(0.45, 0.3), (0, 0), (0.1, -3)])
def test_a_large_swarm_alone_ends_as_it_does_among_others(agents, rounds, evidence, bias):
    model = Zealots(evidence, 0.35, bias)
    assert (model.simulate(agents, rounds, 63) == model.simulate(agents, rounds, 64)[:63]).all()


def test_long_work_is_split_without_changing_a_run(monkeypatch):
    whole = Zealots().simulate(9, 3, 200), Gossip().simulate([5, 50], 7).agreement
    monkeypatch.setattr(compiled, "parts", lambda runs, *_, **__: [(0, 3), (3, runs)])
    assert (Zealots().simulate(9, 3, 200) == whole[0]).all()
    assert (Gossip().simulate([5, 50], 7).agreement == whole[1]).all()
    monkeypatch.undo()
    assert compiled.parts(130, 1e11) == [(0, 64), (64, 128), (128, 130)]


@pytest.mark.parametrize("bias", [0, 0.3, -2, 12, 1e6, -1e6])
@pytest.mark.parametrize(("agents", "evidence"), [(90, 0.5), (700, 0.01)])
def test_laws_that_are_derived_from_their_neighbours_match_laws_solved_alone(agents, evidence, bias):
    classes, expected = [OUTCOMES.index(outcome(held, agents)) for held in range(agents + 1)], np.zeros((3, 5))
    for count, weight in enumerate(stats.binom.pmf(range(91), agents, evidence)):
        for rival, chances in enumerate(stats.binom.pmf(np.arange(count + 1)[:, None], count, [0.02, 0.5, 1])):
            law = np.pad(Swarm(count - rival, rival, agents - count, bias).law(), (count - rival, rival))
            expected += weight * np.outer(chances, [*np.bincount(classes, law, 4), law @ range(agents + 1) / agents])
    diagram = phase_diagram(iter([3, agents, 5]), iter([0.02, 0.5, 1]), evidence, bias)
    assert diagram[1] == pytest.approx(expected, abs=1e-12)


def test_numpys_small_integers_do_not_wrap_around():
    assert Swarm(*np.full(3, 100, np.int8)).agents == 300
    assert Gossip(np.int32(50_000)).agreement(10**9) == Gossip(50_000).agreement(10**9)
    assert Zealots().outcomes(np.int8(127), np.int8(2)) == Zealots().outcomes(127, 2)


def test_gossip_stops_at_full_agreement_despite_rounding():
    runs = Gossip(3, 2, alpha=1).simulate(10**4, 50, until=1)
    assert runs.steps.max() < 100
    assert runs.reached(1).all()


def test_the_diagram_names_its_three_phases_and_agrees_with_single_solutions():
    agents, rival_shares = [2, 4, 16, 64], np.linspace(0, 1, 21)
    diagram = phase_diagram(agents, rival_shares, 0.45, 0.3)
    assert diagram[2, 7] == pytest.approx(TABLE[16], abs=5e-7)
    texts = figures.phases(agents, rival_shares, diagram).axes[0].texts
    upwards = [" ".join(text.get_text().split()) for text in sorted(texts, key=lambda text: text.get_position()[1])]
    assert upwards == [PHASES[0], PHASES[2], PHASES[1]]


@pytest.mark.parametrize("agents", [[2**n for n in range(1, 21)], [4, 1000, 1001], range(100, 120), [7]])
def test_the_labels_of_sizes_do_not_overlap(agents):
    figure = figures.phases(agents, [0, 1], np.full((len(agents), 2, 5), 0.25))
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    assert boxes
    assert all(left.x1 < right.x0 for left, right in itertools.pairwise(boxes))


@pytest.mark.parametrize(("bandwidth", "alpha"), [(1, 1), (1, 0.3), (4, 0.7), (math.inf, 0.5)])
def test_gossip_keeps_its_one_step_identity(bandwidth, alpha):
    start = np.random.default_rng(0).dirichlet([0.7] * 3, 3)
    model, (u, v) = Gossip(3, 3, alpha, bandwidth), order_parameters(start)
    runs = model.simulate([0, 1], 500_000, start=start)
    assert (runs.agreement[0, 0], runs.disagreement[0, 0]) == pytest.approx((u, v))
    # The part of the change that is linear in the step has mean zero, and would only add noise.
    change = runs.agreement[:, 1] - u
    quadratic = change - 2 * (runs.mean_belief - start.mean(axis=0)) @ start.mean(axis=0)
    for sample in (change, quadratic):
        assert abs(sample.mean() - model.expected_change(u, v)) < 4 * stats.sem(sample)
    assert stats.sem(quadratic) < 0.005 * model.expected_change(u, v)


def test_consensus_time_scales_as_the_law_says():
    def exponent(name, values):
        models = [Gossip(**{"agents": 8, "alpha": 0.2, name: value}) for value in values]
        times = [model.simulate(20 * int(model.consensus_steps()), 400, until=0.9).steps.mean() for model in models]
        return np.polyfit(np.log(values), np.log(times), 1)[0]

    assert exponent("agents", [4, 8, 16, 32]) == pytest.approx(2, abs=0.1)
    assert exponent("bandwidth", [1, 2, 4, 8]) == pytest.approx(1, abs=0.1)
    assert exponent("alpha", [0.05, 0.1, 0.2]) == pytest.approx(-2, abs=0.15)


def test_the_mean_field_and_the_chance_of_winning_hold_for_small_alpha():
    model = Gossip(8, 4, 0.1, 2)
    steps = [0, 3000, 10_000, int(model.consensus_steps())]
    # The means of U and of one agent's squared norm obey a closed recurrence, which gives the exact curve.
    exact, own = [0.25], 0.25
    for _ in range(steps[-1]):
        v = 8 * (own - exact[-1])
        own += (0.9**2 * own + 2 * 0.1 * 0.9 * (exact[-1] - v / 56) + 0.1**2 * (1 + own) / 2 - own) / 8
        exact.append(exact[-1] + model.expected_change(exact[-1], v))
    runs = model.simulate(steps, 600).agreement
    assert (abs(runs.mean(axis=0) - np.take(exact, steps)) <= 4 * runs.std(axis=0) / 600**0.5).all()
    assert np.take(exact, steps) == pytest.approx(model.agreement(steps), abs=0.025)
    for alpha, wins in ((0.2, 0.70), (0.5, 0.64), (1, 0.53)):
        model = Gossip(8, 2, alpha, bias=alpha / 8)
        assert model.win_chance() == pytest.approx(0.731, abs=0.001)
        assert model.simulate(10**5, 5000, until=0.999).mean_belief[:, 0].mean() == pytest.approx(wins, abs=0.025)


@pytest.mark.parametrize("bandwidth", [1, math.inf])
@pytest.mark.parametrize(("bias", "temperature"), [(0.5, 2), (-1, 0.5), (0, 1e-6), (-900, 1)])
def test_a_message_is_drawn_from_the_tilted_tempered_belief(bandwidth, bias, temperature):
    belief = np.array([0.5, 0.3, 0.2])
    weights = (belief / 0.5) ** (1 / temperature) * np.exp([bias, 0, 0])
    after = Gossip(2, 3, 1, bandwidth, bias, temperature).simulate(1, 50_000, start=[belief] * 2).mean_belief
    assert 2 * after.mean(axis=0) - belief == pytest.approx(weights / weights.sum(), abs=0.01)


@pytest.mark.parametrize("firmness", [1, 0.5])
def test_the_fit_recovers_evidence_and_bias_and_counts_a_repeated_seed_once(firmness):
    rng, rows = np.random.default_rng(0), []
    for agents in [4, 8, 16] * 800:
        share, counted = rng.random(), 0.3 / firmness
        probed = rng.multinomial(agents, [counted * (1 - share), counted * share, 1 - counted])[:2]
        truth, rival = rng.binomial(probed, firmness)
        law = Swarm(truth, rival, agents - truth - rival, -0.5).law()
        rows.append((agents, *probed, outcome(truth + rng.choice(len(law), p=law), agents)))
    fit = fit_zealots(*zip(*rows, strict=True))
    assert 0.22 < fit.evidence.low < 0.3 < fit.evidence.high < 0.38
    assert -0.8 < fit.bias.low < -0.5 < fit.bias.high < -0.3
    assert fit.stray.high < 0.06

    once = fit_zealots(*zip(*rows[:100], strict=True)).evidence
    copied = fit_zealots(*zip(*rows[:100] * 20, strict=True), seeds=[*range(100)] * 20).evidence
    assert copied.mean == pytest.approx(once.mean, abs=1e-3)
    assert copied.high - copied.low > 0.6 * (once.high - once.low)


def test_an_impossible_outcome_is_put_down_to_chance_and_one_game_settles_nothing():
    fit = fit_zealots([16], [16], [0], ["polarization"])
    assert (fit.stray.mean, fit.evidence.low, fit.evidence.high, fit.bias.low, fit.bias.high) == (1, 0, 1, -4, 4)
    assert fit.bias.mean == 0
    assert fit.log_likelihood == pytest.approx(math.log(1 / 4))


def test_the_fit_recovers_alpha_whatever_the_start():
    curves = []
    for agents, bandwidth in ((4, 1), (8, 2)):
        model, steps = Gossip(agents, 3, 0.1, bandwidth), np.arange(20) * 10 * bandwidth * agents**2
        runs = model.simulate(steps, 300, seed=agents, start=[[0.7, 0.2, 0.1]] * agents)
        curves.append((steps / (bandwidth * agents**2), dict(enumerate(runs.agreement))))
    alpha, start = fit_alpha(curves)
    assert 0.09 < alpha.low < 0.1 < alpha.high < 0.115
    assert start == pytest.approx(0.54)
    assert fit_alpha([([0, 1], {0: np.ones(2)})]) is None
    # Games that agree by the second poll give a floor and no ceiling.
    assert fit_alpha([([0, 1], {seed: [0.3, 1] for seed in range(9)})]).alpha.high == 1000


@pytest.mark.parametrize("alpha", [1e-5, 0.3, 4000])
def test_alpha_is_found_at_any_scale_and_around_missing_polls(alpha):
    times = np.arange(10) / 5 / alpha**2
    games = np.tile(1 - 0.6 * np.exp(-(alpha**2) * times), (6, 1))
    games[0, 0] = games[1:3, 4] = games[:, 7] = np.nan
    assert fit_alpha([(times, dict(enumerate(games)))]).alpha.mean == pytest.approx(alpha, rel=0.005)


def test_a_generous_limit_changes_no_result_of_gossip():
    (usual,), (long,) = (api.gossip({"agents": [4]}, rounds, 400, 0, None).rows for rounds in (None, 10**5))
    assert long | {"rounds": 0} == usual | {"rounds": 0}
    # The recurrence of the mean, as in the test of the mean field, reaches 0.9 after 171.75 rounds.
    assert 135 < usual["curve_rounds_low"] < 171.75 < usual["curve_rounds_high"] < 210


def test_gossip_that_is_cut_short_names_winners_only_among_runs_that_agree():
    (row,) = api.gossip({"agents": [4]}, 40, 1000, 0, None, labels=2).rows
    assert row["consensus"] < 0.5
    assert row["curve_rounds"] is None
    assert row["first_label_wins_low"] < row["law_wins"] == 0.5 < row["first_label_wins_high"]


def test_a_figure_of_simulated_runs_says_so_and_shows_their_intervals(tmp_path):
    rows = api.zealots(Zealots(), [4, 8], 5, 50, 0, tmp_path / "runs.SVG").rows
    assert "Means of 50 runs after 5 rounds" in (tmp_path / "runs.SVG").read_text(encoding="utf-8")
    bar = figures.outcomes(Zealots(), rows).axes[0].collections[-1].get_segments()[1]
    assert bar.tolist() == [[8, rows[1]["accuracy_low"]], [8, rows[1]["accuracy_high"]]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Zealots(evidence=1.2), "evidence must be a number from 0 to 1"),
        (lambda: Zealots(bias=math.nan), "bias must be"),
        (lambda: Zealots().outcomes(0), "agents must be a whole number"),
        (lambda: Zealots().outcomes(2.5), "agents must be a whole number"),
        (lambda: Zealots().outcomes(4096, rounds=1000), "the limit is"),
        (lambda: phase_diagram(range(2, 10_000), np.linspace(0, 1, 11), 0.45, 0.3), "the limit is"),
        (lambda: order_parameters([0, 1, 1]), "a row of chances for each agent"),
        (lambda: Swarm(0, 0, 0), "number of agents"),
        (lambda: Swarm(1, 1, 2).fixation(1), "neither belief ever fixes"),
        (lambda: Gossip(agents=1), "agents must be"),
        (lambda: Gossip(bias=1).consensus_steps(), "holds only with no bias"),
        (lambda: Gossip().simulate([5, 2]), "rising order"),
        (lambda: Gossip(2, 2).simulate(1, start=[[1, 1], [1, 0]]), "adding up to 1"),
        (lambda: fit_zealots([4], [1], [1], []), "for each game"),
        (lambda: fit_zealots([4], [3], [2], ["polarization"]), "rival zealots must be"),
        (lambda: fit_alpha([([0, 1], {0: [0.5]})]), "for each of its times"),
        (lambda: fit_alpha([([1, 2], {0: [0.5, 0.6]})]), "must start at 0"),
        (lambda: fit_alpha([([0, 1], {0: [50, 60]})]), "from 0 to 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_command_reads_lists_as_typed_and_refuses_the_rest(cli, tmp_path):
    rows = json.loads(cli("theory", "zealots", "--agents", " 4, 2 - 4,8.0,", "--format", "JSON").stdout)
    assert [row["agents"] for row in rows] == [4, 2, 3, 8]
    assert "not 'four'" in cli("theory", "zealots", "--agents", "four", status=2).stderr
    assert "write 4096" in cli("theory", "zealots", "--agents", "4,096", status=2).stderr
    assert "png" in cli("theory", "phases", "--figure", "phases.txt", status=2).stderr
    assert not list(tmp_path.iterdir())
