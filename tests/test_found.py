"""What a report tells a newcomer: the game, its measures, what was found, and figures that can be read."""

import re
from itertools import combinations
from pathlib import Path

import polars as pl
import pytest
from PIL import Image
from standin import answer, completion

import swarmlens
from swarmlens.api.names import game_named
from swarmlens.catalog import GAMES

OWN = '''"""Agents <b>vote</b> once."""
from swarmlens.kit import Answer, Settings, game

class Vote(Answer):
    yes: bool

class Hall(Settings):
    agents: int = 2

@game(Hall, prompts={"turn": "Vote."}, measures=["turnout"]%s)
async def play(hall, group):
    votes = await group.together(group.ask(agent, 0, Vote) for agent in range(hall.agents))
    return {"turnout": sum(vote.yes for vote in votes) / hall.agents}
'''


@pytest.mark.parametrize("name", GAMES)
def test_a_built_in_game_is_described_and_each_measure_is_one_sentence(name):
    game = game_named(name)
    assert "assembled" not in game.description
    assert len(game.description.split()) > 20
    assert [m.name for m in game.measures if not re.fullmatch(r"[A-Z]((?!\. ).)+\.", m.definition)] == []


def test_the_words_of_ones_own_game_are_kept_without_its_code_and_move_no_condition(simulate):
    Path("vote.py").write_text(OWN % "")
    before = simulate("vote.py", out="votes").summary["condition"].to_list()
    Path("vote.py").write_text(OWN % ', definitions={"turnout": "The share that says yes."}')
    assert simulate("vote.py", out="votes").summary["condition"].to_list() == before
    Path("vote.py").unlink()
    swarmlens.export("votes", "votes.zip")
    page = swarmlens.write_report("votes").read_text()
    assert "Agents &lt;b&gt;vote&lt;/b&gt; once." in page
    assert "The share that says yes." in page


def test_a_definition_must_name_a_measure(simulate):
    Path("vote.py").write_text(OWN % ', definitions={"turnaut": "The share that says yes."}')
    with pytest.raises(swarmlens.InputError, match="turnout"):
        simulate("vote.py")


def test_a_difference_is_clear_only_when_its_interval_leaves_out_zero(simulate):
    said = set()
    for seeds in ("0-1", "0-9"):
        results = simulate("false-claims", board=["free", "none"], rounds=3, seeds=seeds)
        (row,) = results.compare("board", "free").iter_rows(named=True)
        (sentence,) = (one for one in results.found() if "Compared with board = free" in one)
        assert row["adoption"] < 0
        assert ("clearly lower" if row["adoption_high"] < 0 else "not clearly different") in sentence
        assert f"[{row['adoption_low']:.2f}, {row['adoption_high']:.2f}]" in sentence
        verdict = results.table("claims")["verdict"][0]
        assert any(f"could have tested” was {verdict} on this test" in one for one in results.found())
        assert all(one.startswith("SIMULATED: ") for one in results.found() if "[" in one)
        said.add((row["adoption_high"] < 0, verdict))
    assert said == {(False, "unresolved"), (True, "supported")}


def test_real_and_simulated_results_share_no_sentence_and_failures_are_told(ask, simulate, server):
    server.reply = lambda body: completion("{", "length") if len(server.requests) == 3 else answer(body, "Peru", "")
    ask(out="both", concurrency=1)
    sentences = simulate(out="both", agents=4, rounds=2).found()
    real, simulated = (one for one in sentences if "mean of “accuracy”" in one)
    assert (real.startswith("The mean"), "stand-in" in real, "sim:" in real) == (True, True, False)
    assert (simulated.startswith("SIMULATED: "), "stand-in" in simulated) == (True, False)
    assert sentences[-1].startswith(f"1 of {len(server.requests)} replies were invalid")


def test_a_number_that_rests_on_some_trials_says_so_in_any_game(simulate):
    Path("vote.py").write_text(
        (OWN % "").replace("sum(vote.yes for vote in votes) / hall.agents", "group.seed % 2 or None")
    )
    mean, difference = simulate("vote.py", agents=[2, 3], seeds="0-3").found()
    assert "with agents = 2 (from only 2 of 4 trials, since the others gave no value)." in mean
    assert "(from only 2 of 4 pairs of trials" in difference
    _, counted = simulate("vote.py", agents=[2, 3, 4, 5], seeds="0-3").found()
    assert counted.endswith("was never clearly different. In 3 of these, only some of the trials gave a value.")


def test_an_imported_log_says_what_it_holds(simulate):
    swarmlens.import_logs(Path(__file__).parent.parent / "examples/rumour.csv", into="log")
    assert "hold 6 messages, and the most agents in one trial is 5." in swarmlens.load("log").found()[0]


def test_long_model_names_stay_over_their_own_panels(ask, server):
    names = [f"openrouter:meta-llama/llama-3.{version}-70b-instruct-turbo" for version in range(3)]
    for name in names:
        results = ask(model=name, out="llamas", agents=2, rounds=1)
    for name, figure in results.figures().items():
        figure.draw_without_rendering()
        titles = [panel.title.get_window_extent() for panel in figure.axes if panel.get_title()]
        assert not any(one.overlaps(other) for one, other in combinations(titles, 2)), name
        assert all(0 <= title.x0 < title.x1 <= figure.bbox.width for title in titles), name
    assert len(titles) == 3
    assert "another model than the one asked for (stand-in-1)" in results.found()[-1]
    assert f"We varied the model ({names[0]}, {names[1]} and {names[2]})" in results.methods()


def test_the_data_of_a_figure_have_a_row_for_each_mark_and_not_for_each_agent(simulate):
    results = simulate(agents=20_000, rounds=1, report=True)
    marks = pl.read_csv(results.folder / "report/beliefs.data.csv", infer_schema_length=None).filter(
        shows="final belief"
    )
    assert marks["agents"].sum() == 20_000
    assert not marks.select("country", "crop_x", "crop_y").is_duplicated().any()


def test_a_figure_is_saved_for_print_with_data_that_name_what_it_shows(simulate):
    results = simulate(agents=3, rounds=1, report=True)
    assert round(Image.open(results.folder / "report/beliefs.png").info["dpi"][0]) == 300
    rows, record = pl.read_csv(results.folder / "report/beliefs.data.csv"), results.record("0")
    assert set(rows["condition"]) == set(results.summary["condition"])
    marks = rows.filter(shows="final belief").select("country", "agents").rows()
    held = sorted(country for country, agents in marks for _ in range(agents))
    assert held == sorted(record.countries[one] for one in record.final)
    shares = rows.filter(shows="share", country=record.countries[record.truth])["share"]
    assert shares[-1] == pytest.approx(results.trials["accuracy"][0])
