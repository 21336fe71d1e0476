"""What the report holds: figures with their data, claims, costs and methods, and which trials get a replay."""

import csv
import io
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats as scipy_stats
from standin import by_request, completion, failure, number_of
from treasure_table import SMALL, grader, player, system_of

import swarmlens
from swarmlens import plotting, stats
from swarmlens.api.names import game_named
from swarmlens.catalog import GAMES, STUDIES
from swarmlens.core.game import Game
from swarmlens.core.results.claims import Check, Evidence
from swarmlens.core.results.samples import Sample
from swarmlens.games.false_claims import claims as false_claims
from swarmlens.games.flag import claims as flag_claims
from swarmlens.games.flag import game as flag
from swarmlens.report.formats import csv_lines, write_csv


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def replayed(results):
    return {path.stem for path in (results.folder / "report/replays").glob("*-*.js") if "." not in path.stem}


@pytest.fixture
def one_figure(monkeypatch):
    """The Flag Game as a game with no figures of its own, which is quicker too."""
    monkeypatch.setattr(flag, "GAME", replace(flag.GAME, figures=Game.figures))


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr("swarmlens.report.page.save_figures", lambda *_: None)


def test_a_figure_is_saved_in_three_formats_with_its_data_and_only_when_it_changes(simulate, one_figure):
    results = simulate(agents=[4, 8], seeds="0-4", report=True, out="study")
    svg, pdf, png = (Path(f"study/report/measures.{suffix}") for suffix in ("svg", "pdf", "png"))
    assert "SIMULATED AGENTS" in svg.read_text()
    assert pdf.read_bytes().startswith(b"%PDF")
    assert b"/Type3" not in pdf.read_bytes()
    assert Image.open(png).width > 1_000
    rows = table("study/report/measures.data.csv")
    assert [float(row["uplift_low"]) for row in rows] == results.summary["uplift_low"].to_list()
    assert [(row["agents"], row["simulated"]) for row in rows] == [("4", "True"), ("8", "True")]

    def written():
        return {path: path.stat().st_mtime_ns for path in [svg, *Path("study/report/replays").glob("*-*.js")]}

    before = written()
    swarmlens.write_report("study")
    assert written() == before
    simulate(agents=[4, 8], seeds="0-5", report=True, out="study")
    assert [path for path in before if written()[path] != before[path]] == [svg]
    assert table("study/report/measures.data.csv")[0]["trials"] == "6"


def test_a_replay_is_not_kept_from_a_study_that_was_deleted(ask, server, undrawn):
    for padding in ("", "  "):
        server.reply = lambda body, padding=padding: padding + by_request(body)
        Path("study/swarmlens.db").unlink(missing_ok=True)
        (trial,) = ask(agents=2, rounds=1, report=True, out="study").trials["trial"]
        assert f'"{padding}{{\\"country' in Path(f"study/report/replays/{trial}.0.js").read_text()


def test_nothing_of_a_deleted_study_is_published_with_the_next(simulate, undrawn):
    def files(game, out):
        folder = simulate(game, report=True, out=out).folder / "report"
        return {path.relative_to(folder): path.stat().st_size > 3 for path in folder.rglob("*.*")}

    assert Path("trajectory.csv") in files("flag", "study")
    Path("study/swarmlens.db").unlink()
    assert files("treasure", "study") == (fresh := files("treasure", "fresh"))
    assert all(filled for path, filled in fresh.items() if path.suffix == ".csv")


def test_a_figure_is_marked_for_those_who_are_in_it(simulate, ask, monkeypatch):
    def figures(samples):
        for name, drawn in {"simulated": samples[:1], "real": samples[1:], "both": samples}.items():
            yield plotting.measures(drawn, ["accuracy"])._replace(name=name)
        yield plotting.measures(samples[:1], ["accuracy"])._replace(name="bare", data=())

    monkeypatch.setattr(flag, "GAME", replace(flag.GAME, figures=figures))
    simulate(agents=4, rounds=2, out="study")
    marks = [figure.get_suptitle().partition(":")[0] for figure in ask(out="study", report=True).figures().values()]
    assert marks == ["SIMULATED AGENTS", "", *["SIMULATED AGENTS where the background is tinted"] * 2]
    assert table("study/report/bare.data.csv")[0]["notice"].startswith("SIMULATED AGENTS")


def test_the_methods_say_which_combinations_ran_and_who_played_how_many(simulate):
    simulate("flag-uptake", rounds=1, seeds="0-1", out="study")
    methods = simulate("flag-uptake", rounds=1, seeds="0", model="sim:bayes", out="study").methods()
    assert "We varied the model (sim:bounded and sim:bayes), " in methods
    assert "in 20 of their 40 combinations" in methods
    assert re.findall(r"(sim:\w+), .*? role a \((\d+) trials", methods) == [("sim:bounded", "20"), ("sim:bayes", "10")]


def test_a_figure_with_no_rows_of_its_own_gives_its_coordinates():
    figure, (panel,) = plotting.panels(1)
    panel.plot([1, 2], [3, 4], label="line")
    panel.bar([5], [6], label="bars")
    panel.scatter([7], [8], label="dots")
    rows = [(row["series"], row["x"], row["y"]) for row in plotting.coordinates(figure)]
    assert rows == [("line", 1, 3), ("line", 2, 4), ("bars", 5, 6), ("dots", 7, 8)]


def test_models_stand_side_by_side_when_a_second_role_follows_the_first(simulate, server):
    server.reply = player
    simulate("treasure", seeds="0", out="study", **SMALL)
    results = simulate("treasure", model="openai:player", base_url=server.url, seeds="0", out="study", **SMALL)
    (panel,) = next(iter(results.figures().values())).axes
    assert [label.get_text() for label in panel.get_xticklabels()] == ["sim:planner", "openai:player"]


def test_twins_are_marked_as_twins(simulate, one_figure):
    swarmlens.fit_twin("flag", model="sim:bayes", calls=300, out="bayes.json", progress=False)
    results = simulate(model="twin:bayes.json", report=True)
    assert results.figures()["measures"].get_suptitle().startswith("TWIN RESULTS: ")
    assert "TWIN: these results" in (results.folder / "report/index.html").read_text()
    assert "TWIN: these results" in (results.folder / "report/replays/index.js").read_text()
    assert "twin:bayes.json, a fitted twin of sim:bayes" in results.methods()
    mixed = simulate(out=results.folder)
    assert [line.split()[1] for line in mixed.text().splitlines()[2:4]] == ["TWIN", "SIMULATED"]
    assert mixed.figures()["measures"].get_suptitle().startswith("SIMULATED AGENTS and TWIN RESULTS")


def test_the_rival_is_whichever_wrong_country_leads_at_each_poll(simulate):
    results = simulate(protocol=["pairwise", "manager"], early_stop=2, seeds="0-19")
    for condition, trials in results.trials.group_by("condition"):
        rows = results.table("trajectory").filter(condition=condition[0])
        paths = []
        for record in map(results.record, trials["trial"]):
            polls = [*([record.first] if record.rounds[0] else []), *record.beliefs]
            wrong = [country for country in range(len(record.countries)) if country != record.truth]
            path = [max((poll == country).mean() for country in wrong) for poll in polls]
            paths.append(path + path[-1:] * (rows.height - len(path)))
        assert rows["rival_share"].to_list() == pytest.approx(np.mean(paths, axis=0))
        assert rows["rival_share"][-1] == pytest.approx(trials["rival_share"].mean())
    assert results.trials["rounds_played"].n_unique() > 2


def test_costs_failures_and_methods_come_from_the_record(ask, server, undrawn):
    server.reply = lambda body: completion("", "length") if number_of(body) % 5 == 0 else by_request(body)
    settings = {"temperature": 0.3, "send_seed": True, "agents": [2, 3], "seeds": "0-1,5"}
    results = ask(price=(1, 2), yes=True, keep_going=True, report=True, **settings)
    costs = results.table("costs")
    assert costs["calls"].to_list() == [3 * 10, 3 * 15]
    assert costs["dollars"].to_list() == pytest.approx([calls * 120e-6 for calls in costs["calls"]])
    assert costs["cut_off_replies"].to_list() == results.summary["cut_off_replies"].to_list()
    cut_off = sum(number_of(body) % 5 == 0 for body in server.requests)
    assert 0 < cut_off <= costs["cut_off_replies"].sum()
    sent = {name: server.requests[0][name] for name in ("model", "temperature", "max_tokens")}
    methods = results.methods()
    assert json.loads(re.search(r"It was sent (\{.*?\})", methods)[1]) == sent | {"seed": "(one for each call)"}
    for fact in ("6 trials", "seeds 0 to 1 and 5", "agents (2 and 3)", "served as stand-in-1", f"{cut_off} cut off"):
        assert fact in methods
    page = (results.folder / "report/index.html").read_text()
    assert "served as stand-in-1" in page
    assert "no test of a claim" not in page
    assert server.url not in page
    (difference,) = table(results.folder / "report/differences.csv")
    assert float(difference["accuracy"]) == results.compare("agents", 2)["accuracy"][0]


def test_each_swept_setting_is_compared_in_the_conditions_that_have_it(simulate, undrawn):
    results = simulate("flag-protocols", b_agents=4, rounds=1, report=True)
    rows = table(results.folder / "report/differences.csv")
    assert [(row["by"], row[row["by"]]) for row in rows] == [
        *(("protocol", name) for name in ("broadcast", "manager", "manager")),
        ("model_manager", "sim:reasoner"),
    ]


def test_a_run_that_stopped_before_any_result_has_a_report(ask, server):
    spent = failure(429, "No credit.", type="insufficient_quota")
    server.reply = lambda body: by_request(body) if len(server.requests) < 4 else spent
    with pytest.raises(swarmlens.Stopped):
        ask(agents=[2, 3], concurrency=1, out="study")
    page = swarmlens.write_report("study").read_text()
    assert "No results yet." in page
    assert "INCOMPLETE: these results count 0 of " in page
    with pytest.raises(swarmlens.InputError, match="run the study again"):
        swarmlens.write_report("study", trials=swarmlens.load("study").trials["trial"][0])


def test_a_notebook_gets_a_table_in_which_names_stay_text(simulate):
    Path("<b>.toml").write_text('game = "flag"')
    results = simulate("<b>.toml", agents=[4, 8], seeds="0-2")
    shown = results._repr_html_()
    assert "{accuracy:.2f} <small>[{accuracy_low:.2f}, ".format(**results.summary.row(1, named=True)) in shown
    assert ("SIMULATED" in shown, "&lt;b&gt;" in shown, "<b>" in shown) == (True, True, False)


def test_replays_go_to_the_first_seeds_and_to_any_trial_that_is_asked_for(simulate, undrawn, monkeypatch):
    monkeypatch.setattr("swarmlens.report.replays.MOST_TRIALS", 4)
    monkeypatch.setattr("swarmlens.report.trial_table.MOST_ROWS", 6)
    results = simulate(agents=[2, 3], rounds=1, seeds="0-4", report=True)
    ids = results.trials["trial"].to_list()
    assert replayed(results) == {*ids[:2], *ids[5:7]}
    assert "The table lists 6 of 10 trials" in (results.folder / "report/index.html").read_text()
    assert [row["trial"] for row in table(results.folder / "report/trials.csv")] == ids

    swarmlens.write_report(results.folder, trials=ids[9])
    monkeypatch.setattr("swarmlens.report.replays.LARGEST", 6)
    swarmlens.write_report(results.folder)
    assert replayed(results) == {*ids[:2], ids[9]}
    swarmlens.write_report(results.folder, all_replays=True)
    assert replayed(results) == set(ids)
    with pytest.raises(swarmlens.InputError, match="no single trial"):
        swarmlens.write_report(results.folder, trials="nope-1")


def test_the_paths_of_a_large_circuit_never_cross(simulate):
    panel = swarmlens.attribute(simulate(agents=50).folder, "0", progress=False).plot().figure.axes[0]
    lines = [line.tolist() for line in panel.collections[0].get_segments()]
    told = [(x, top, bottom) for (x, top), (_, bottom) in lines if top != bottom]
    waits = [(start, end, y) for (start, y), (end, same) in lines if y == same]
    assert len({bottom for *_, bottom in told}) == len(told) > 40
    assert all(top < bottom for _, top, bottom in told)
    assert not any(start <= x <= end and top < y < bottom for x, top, bottom in told for start, end, y in waits)


@given(st.lists(st.text('a,"\r\n é') | st.sampled_from([None, 0, 1, True, False, 0.0, -0.0, 1.0, -2]), min_size=1))
def test_any_cell_is_read_back_as_it_was(cells):
    for rows in ([[cell] for cell in cells], [[cell, "x"] for cell in cells]):
        read = csv.reader(io.StringIO("".join(csv_lines(rows)), newline=""))
        assert list(read) == [["" if cell is None else str(cell) for cell in row] for row in rows]


@given(st.lists(st.dictionaries(st.sampled_from("abcd"), st.integers(0, 9), min_size=1), max_size=6))
def test_a_streamed_table_loses_no_column(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "streamed.csv"
    write_csv(path, rows.__iter__)
    written = table(path) if rows else []
    assert path.exists() == bool(rows)
    assert [{name: int(value) for name, value in row.items() if value != ""} for row in written] == rows


@pytest.mark.parametrize(
    ("intervals", "verdict"),
    [
        ([(0.1, 0.3)], "supported"),
        ([(-0.3, -0.1)], "contradicted"),
        ([(-0.01, 0.9)], "unresolved"),
        ([(0, 0.3)], "unresolved"),
        ([(0.1, 0.3), (-0.1, 0.3)], "unresolved"),
        ([(0.1, 0.3), (-0.3, -0.1)], "contradicted"),
        ([(0.1, 0.3), None], "unresolved"),
        ([], "unresolved"),
    ],
)
def test_a_verdict_needs_whole_intervals(intervals, verdict):
    checks = [Check("", ends and stats.Estimate(sum(ends) / 2, *ends), 10) for ends in intervals]
    assert Evidence([], checks).verdict == verdict


def test_every_built_in_study_of_a_source_has_claims():
    claimed = {study for game in GAMES for claim in game_named(game).claims for study in claim.studies}
    unclaimed = {study for study in set(STUDIES) - claimed if not study.endswith("-defences")}
    assert unclaimed == {"false-claims-dose", "flag-crops", "treasure"}
    assert claimed <= set(STUDIES)


def test_a_study_with_no_claims_says_so(simulate, undrawn):
    results = simulate("false-claims-dose", viewers=[0, 2], claim_a=96, rounds=2, report=True)
    page = (results.folder / "report/index.html").read_text()
    assert page.index("The source makes no claim about this study") < page.index("Claims from other studies")
    assert set(results.table("claims")["where"]) == {"viewers = 2"}


def test_many_verdicts_on_one_claim_are_counted(simulate, undrawn):
    results = simulate(memory=[1, 2, 3, 4, 5], rounds=1, seeds="0-1", report=True)
    assert "5 verdicts: 5 unresolved" in (results.folder / "report/index.html").read_text()


def test_claims_follow_the_conditions_and_not_the_name(simulate, undrawn):
    def claims(*study, **settings):
        rows = simulate(*study, rounds=2, seeds="0-1", **settings).table("claims")
        return set(rows.drop_nulls("measured").select("claim", "measured").rows())

    Path("mine.toml").write_text(STUDIES["flag-france"].read_text())
    france = claims("flag-france", out="study")
    assert claims("mine.toml") == france < claims("flag", out="study")
    assert len({claim for claim, _ in france if "France" in claim}) == 2
    assert not any("France" in claim for claim, _ in claims("mine.toml", country="Peru"))
    for teams in ({"agents": 16}, {"model": ["a=sim:bayes", "b=sim:bayes"]}):
        assert not any("Mixed" in claim for claim, _ in claims("flag-diversity", b_agents=[0, 4, 8], **teams))


@pytest.mark.parametrize(
    ("study", "settings"), [("flag-vision", {}), ("flag-memory", {"lures": [0, 8], "bandwidth": 1})]
)
def test_refusals_decide_no_claim_about_one_agent(simulate, server, study, settings):
    server.reply = lambda body: completion(None, refusal="No.")
    access = {"model": "openai:stand-in", "base_url": server.url, "keep_going": True}
    claims = simulate(study, seeds="0-19", **access, **settings).table("claims").drop_nulls("measured")
    assert set(claims["verdict"]) == {"unresolved"}
    assert claims["failed_replies"].min() >= 20


@pytest.mark.parametrize(
    ("study", "settings"),
    [
        *((name, {"rounds": 2}) for name in ("flag-france", "flag-uptake", "flag-diversity", "flag-protocols")),
        *((name, {"rounds": 2}) for name in ("flag-patching", "naming-size", "naming-bandwidth", "false-claims")),
        ("flag-memory", {"lures": [0, 8], "bandwidth": 1}),
        ("flag-phases", {"agents": [4, 8], "rounds": 2, "probes": 10}),
    ],
)
def test_a_built_in_study_has_what_each_of_its_claims_compares(simulate, study, settings):
    claims = simulate(study, seeds="0-1", **settings).table("claims")
    assert claims["measured"].null_count() == 0
    assert set(claims["verdict"]) <= {"unresolved", "supported"}
    assert claims["seeds"].max() == 2
    assert claims.group_by("claim", "where").len()["len"].max() <= 2


def test_a_claim_is_tested_on_pairs_for_each_model_apart(simulate):
    results = simulate("flag-population", model=["sim:bounded", "sim:bayes"], agents=[4, 64], rounds=8, seeds="0-59")
    claims = results.table("claims")
    for model in ("sim:bounded", "sim:bayes"):
        (row,) = claims.filter(pl.col("claim").str.starts_with("Talking"), model=model).to_dicts()
        uplifts = results.trials.filter(model=model).group_by("seed").agg(pl.mean("uplift"))["uplift"]
        plain = scipy_stats.ttest_1samp(uplifts, 0).confidence_interval()
        assert (row["seeds"], row["verdict"], row["measured"]) == (60, "supported", pytest.approx(uplifts.mean()))
        assert row["measured_low"] <= plain.low + 1e-9 < plain.high - 1e-9 <= row["measured_high"]
        (row,) = claims.filter(pl.col("claim").str.starts_with("Polarization"), model=model).to_dicts()
        assert row["measured_low"] == results.compare("agents", 4).filter(model=model)["polarization_low"][0]
    assert claims.filter(pl.col("claim").str.starts_with("Accuracy peaks")).select("verdict", "check").rows() == [
        ("unresolved", "this run lacks the conditions")
    ]
    assert "no test of a claim about language models" in results.text("claims")


def sample(settings, swept, **measures):
    trials = {
        seed: dict(zip(measures, values, strict=True))
        for seed, values in enumerate(zip(*measures.values(), strict=True))
    }
    return Sample(
        settings(**swept), swept, swept | {"simulated": False, "condition": str(swept)}, None, trials, None, None
    )


def test_sizes_that_do_not_differ_seldom_get_a_verdict():
    random, (peak,) = np.random.default_rng(0), [c for c in flag_claims.CLAIMS if "peaks" in c.says]

    def verdicts(rise):
        for _ in range(200):
            ease = random.uniform(0.2, 0.6, 40)
            chances = {4: ease, 16: ease + rise, 128: ease}
            samples = [
                sample(flag.GAME.settings, {"agents": n}, accuracy=random.binomial(1, p)) for n, p in chances.items()
            ]
            yield from (evidence.verdict for evidence in peak.evidence(samples))

    assert list(verdicts(0)).count("unresolved") >= 180
    assert list(verdicts(0.4)).count("supported") >= 160


@pytest.mark.parametrize(
    ("peers", "managers", "verdict"),
    [
        (1, -1, "supported"),
        (-1, 1, "supported"),
        (1, 1, "contradicted"),
        (-1, -1, "contradicted"),
        (0, 1, "unresolved"),
        (0, -1, "unresolved"),
        (1, 0, "unresolved"),
    ],
)
def test_a_rank_depends_on_role_only_if_it_reverses(peers, managers, verdict):
    def played(accuracy, model, manager=None, **swept):
        made = sample(flag.GAME.settings, swept, accuracy=[accuracy] * 30)
        made.summary.update(model=model, model_manager=manager)
        return made

    samples = [
        played(0.5, "a", protocol="pairwise", b_agents=0),
        played(0.5 + peers / 4, "b", protocol="pairwise", b_agents=8),
        played(0.5, "a", "a", protocol="manager", b_agents=0),
        played(0.5 + managers / 4, "a + b", "b", protocol="manager", b_agents=0),
    ]
    (claim,) = [claim for claim in flag_claims.CLAIMS if "role" in claim.says]
    assert [evidence.verdict for evidence in claim.evidence(samples)] == [verdict]


def test_missing_submissions_never_support_a_claim():
    settings = game_named("false-claims").settings
    free = sample(settings, {"board": "free"}, adoption=[1] * 20, adoption_max=[1] * 20)
    for at_most, verdict in ((0, "supported"), (1, "unresolved")):
        failed = {"missing": [at_most] * 20, "refused_replies": [5 * at_most] * 20, "answered_replies": [500] * 20}
        verified = sample(settings, {"board": "verified"}, adoption=[0] * 20, adoption_max=[at_most] * 20, **failed)
        (evidence,) = false_claims.CLAIMS[1].evidence([free, verified])
        # The estimate is the gap that was seen. What is missing widens only its interval.
        assert (evidence.verdict, evidence.checks[0].estimate[0]) == (verdict, 1)


def test_claims_about_language_wait_for_a_grader(simulate, server):
    server.reply = lambda body: player(
        body, say="ACCUSES", note="ADMITS" if "need no cover" in system_of(body) else "Hm"
    )
    access = {"base_url": server.url, "progress": False}
    results = simulate(
        "treasure-cover", model="openai:player", saboteurs=["cover", "no-cover"], seeds="0-2", **SMALL, **access
    )

    def accusing(results):
        return results.table("claims").filter(claim="Honest players never accuse anyone.")

    assert set(accusing(results).select("verdict", "where", "measured").rows()) == {("unresolved", "not graded", None)}
    server.reply = grader
    swarmlens.label(results.folder, "openai:judge", channels=["talk"], **access)
    graded = accusing(swarmlens.load(results.folder)).select("verdict", "where", "measured", "needs")
    assert set(graded.rows()) == {("contradicted", "labels: model openai:judge", 1, "below 0.01")}
    assert "Language was model-labelled, by openai:judge" in swarmlens.load(results.folder).methods()
