"""What tables and pages say of replies, stopped runs, players and patches."""

import json
import os
import re
from pathlib import Path

import pytest
from archives import rows_of
from standin import answer, by_request, completion, number_of

import swarmlens

SMALL = {"agents": 4, "rounds": 2, "crops": "text"}


@pytest.fixture(autouse=True)
def _undrawn(monkeypatch):
    monkeypatch.setattr("swarmlens.report.page.save_figures", lambda *_: None)


def page_of(folder):
    return " ".join(re.sub("<[^>]+>", " ", Path(folder, "report/index.html").read_text()).split())


def test_a_reply_that_conditions_share_is_counted_once(ask, server):
    given = []

    def failing(body):
        retry = "could not be used" in json.dumps(body)
        kind = ["length", "content_filter", "invalid"][number] if (number := number_of(body) % 8) < 3 else "stop"
        given.append("stop" if retry else kind)
        return {"stop": by_request(body), "invalid": "no"}.get(given[-1]) or completion("", kind)

    server.reply = failing
    results = ask(**SMALL | {"rounds": [1, 2, 3]}, seeds="0-1", keep_going=True)
    invalid, cut_off, refused = map(given.count, ("invalid", "length", "content_filter"))
    assert results.summary["calls"].sum() > len(given)
    assert min(invalid, cut_off, refused) > 0
    counts = f"Of {len(given)} replies, {invalid} came back invalid, {cut_off} cut off and {refused} refused"
    assert counts in results.methods()
    assert f"{invalid + cut_off + refused} of {len(given)} replies were invalid" in results.text()


def test_a_shared_question_that_is_never_answered_counts_its_three_replies_once(ask, server):
    server.reply = lambda body: "no"
    results = ask(**SMALL | {"rounds": [1, 2]}, keep_going=True)
    assert f"Of {len(server.requests)} replies, {len(server.requests)} came back invalid" in results.methods()


def test_a_run_that_the_cap_stops_before_any_trial_ends_shows_what_it_spent(ask, server):
    def dear(body):
        reply = completion("", "length") if len(server.requests) == 2 else completion(by_request(body))
        return reply | {"usage": {"prompt_tokens": 100, "completion_tokens": 1_000}}

    server.reply = dear
    paid = {"price": "0,100", "max_tokens": 1_000, "concurrency": 1, "out": "mine", **SMALL}
    with pytest.raises(swarmlens.Stopped, match="cap"):
        ask(max_cost=0.95, **paid)
    (costs,) = swarmlens.load("mine").table("costs").to_dicts()
    made = len(server.requests)
    assert (costs["trials"], costs["calls"], costs["cut_off_replies"], costs["pending_replies"]) == (
        0,
        made,
        1,
        made - 1,
    )
    assert costs["dollars"] == pytest.approx(0.1 * made)
    swarmlens.write_report("mine")
    assert "cap of $0.95 stopped the run" in page_of("mine")
    assert "--max-cost" in page_of("mine")
    assert "nothing was spent" not in page_of("mine")
    (costs,) = ask(max_cost=10, report=True, **paid).table("costs").to_dicts()
    assert (costs["calls"], costs["pending_replies"]) == (len(server.requests), 0)
    assert "stopped" not in page_of("mine")


def test_a_model_that_is_never_asked_is_not_said_to_have_played(simulate, server):
    Path("idle.py").write_text(
        "from swarmlens.kit import Settings, game\n"
        "@game(Settings, prompts={'turn': 'Speak.'}, measures=['won'])\n"
        "async def play(settings, group):\n"
        "    return {'won': 1}\n"
    )
    results = simulate("idle.py", model="openai:stand-in", base_url=server.url)
    assert "Played by" not in results.text()
    assert "openai:stand-in has given no reply" in results.text()
    assert "never asked anything" in results.methods()


@pytest.mark.parametrize("real", [True, False])
def test_the_table_of_patches_has_the_effect_that_patch_gave(simulate, server, real):
    reach = {"base_url": server.url} if real else {}
    results = simulate(model="openai:m" if real else "sim:bayes", out="mine", **reach, **SMALL)
    trial = results.trials["trial"][0]

    def patch(edit, replicates):
        return swarmlens.patch("mine", trial, edit, replicates=replicates, progress=False, **reach)

    patched = patch("commit agent=0 to=Peru", 4)
    patch("commit agent=0 to=Peru", 2)
    patch("silence agent=1", 0)
    patch(f"crop agent=1 to={results.record(trial).positions[1]}", 4)
    swarmlens.import_archive(swarmlens.export("mine", "study.zip"), "theirs")
    for folder in ("mine", "theirs"):
        replicated, single, idle = swarmlens.load(folder).table("patches").to_dicts()
        for row in patched.effects.to_dicts():
            for end in ("", "_low", "_high"):
                assert replicated[f"{row['measure']}_effect{end}"] == row[f"effect{end}"]
        assert (replicated["replicates"], single["accuracy_effect"], idle["accuracy_effect_high"]) == (4, None, 0)
    assert float(rows_of("study.zip", "patches.csv")[0]["accuracy_effect_low"]) == replicated["accuracy_effect_low"]
    swarmlens.write_report("mine")
    interval = "[{accuracy_effect_low:z.2f}, {accuracy_effect_high:z.2f}]".format(**replicated)
    assert interval in swarmlens.load("mine").text("patches")
    assert interval in page_of("mine")


def test_an_import_brings_the_replicates_of_a_patch_that_both_sides_made(simulate):
    for seed, folder in enumerate(("mine", "theirs")):
        simulate(seeds="0-1", out=folder, **SMALL)
        swarmlens.patch(folder, str(seed), "silence agent=1", replicates=2 + seed, progress=False)
    swarmlens.import_archive(swarmlens.export("theirs", "study.zip"), "mine")
    assert swarmlens.load("mine").table("patches")["replicates"].to_list() == [2, 3]


def test_output_that_cannot_encode_a_reply_spells_it_out(ask, server, cli):
    server.reply = lambda body: answer(body, "Peru", "旗").replace("\\u65d7", "旗")
    results = ask(model="m旗", **{"models.m旗.route": "openai:m"}, bandwidth=3, **SMALL)
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "\\u65d7" in cli("show", results.folder, "--trial", "0", env=environment).stdout
    assert "\\u65d7" in cli("results", results.folder, "--format", "csv", env=environment).stdout


TOOL_GAME = """
from swarmlens.kit import Measure, Settings, game
class Team(Settings):
    rounds: int = 1
@game(Team, prompts={'turn': 'Speak.'}, measures=['safe', Measure('lookups', 0, 9)])
async def play(team, group):
    looks = []
    def look() -> str:
        '''Look.'''
        looks.append(1)
        return 'Nothing.'
    chat = group.chat(0, tools=[look], max_tool_calls=1)
    for step in range(team.rounds):
        await chat.ask(step, str, 'turn')
    return {'safe': True, 'lookups': len(looks)}
"""


def calling_a_tool(ending="tool_calls"):
    reply = completion("", ending)
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    reply["choices"][0]["message"]["tool_calls"] = [call]
    return reply


def test_a_game_with_tools_is_estimated_and_listed_in_full(simulate, server):
    Path("tools.py").write_text(TOOL_GAME)
    reach = {"model": "openai:m", "base_url": server.url}
    estimate = swarmlens.estimate("tools.py", seeds="0-1", price="1,1", **reach)
    assert estimate.headline().startswith("about 6 new calls (2 with no tool use, retries or early stops): $")
    server.reply = lambda body: "Done." if body["messages"][-1]["role"] == "tool" else calling_a_tool()
    results = simulate("tools.py", **reach)
    names, _, values = (line.split()[3:5] for line in results.text("trials").splitlines()[:3])
    assert (names, values) == (["safe", "lookups"], ["1", "1"])
    assert results.trials.select("calls", "answered_replies").row(0) == (2, 1)
    assert "counted only under calls" in results.text("costs")


@pytest.mark.parametrize(
    ("ending", "counts"),
    [("tool_calls", "Of 10 replies, 6 came back invalid, 0 cut off"), ("length", "0 came back invalid, 2 cut off")],
)
def test_a_shared_reply_that_calls_tools_and_fails_is_counted_once(simulate, server, ending, counts):
    Path("tools.py").write_text(TOOL_GAME)
    server.reply = lambda body: calling_a_tool(ending)
    results = simulate("tools.py", model="openai:m", base_url=server.url, rounds=[1, 2], keep_going=True)
    assert counts in results.methods()
