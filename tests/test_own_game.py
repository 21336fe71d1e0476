"""A game in one file, a game in a package, and the conformance check."""

import json
import os
import shutil
from pathlib import Path

import pytest
from standin import failure, text_of

import swarmlens
from swarmlens import CheckFailed, InputError, Stopped

EXAMPLE = Path(__file__).parent.parent / "examples" / "hidden_profile.py"


@pytest.fixture
def mine():
    """Write the example as mine.py, with some of its text replaced."""

    def write(*changes, name="mine.py"):
        source = EXAMPLE.read_text()
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in source
            source = source.replace(old, new)
        Path(name).write_text(source)
        return name

    return write


@pytest.fixture
def model(server):
    def reply(body):
        vote = "Birch" if "A member said" in text_of(body) else "Ash"
        return json.dumps({"say": f"Fact {len(server.requests)}", "vote": vote, "note": "SECRET"})

    server.reply = reply
    return {"model": "openai:stand-in", "base_url": server.url}


def test_the_example_is_forty_lines_and_gets_sweeps_statistics_and_a_report(cli):
    assert len(EXAMPLE.read_text().splitlines()) <= 40
    rows = json.loads(cli("run", EXAMPLE, "--set", "rounds=0,12", "--seeds", "0-19", "--format", "json").stdout)
    assert [(row["rounds"], row["trials"], row["simulated"]) for row in rows] == [(0, 20, True), (12, 20, True)]
    assert rows[0]["correct"] == 0
    assert swarmlens.compare("runs/hidden_profile", by="rounds", baseline=0)["correct_low"][0] > 0.3
    assert Path("runs/hidden_profile/report/index.html").is_file()


def test_models_the_cap_and_resuming(simulate, mine, model, server):
    options = {"seeds": "0-3", "out": "run", "concurrency": 1, "price": "0,1000", "max_tokens": 100, **model}
    assert swarmlens.estimate(mine(), seeds="0-3", **model).calls == 64
    simulate("mine.py", max_cost=100, pilot=1, **options)
    with pytest.raises(Stopped, match="cap"):
        simulate("mine.py", max_cost=0.5, **options)
    assert len(server.requests) == 32
    results = simulate("mine.py", max_cost=100, **options)
    assert len(server.requests) == 64
    assert results.summary["correct"].to_list() == [1]
    assert not any("SECRET" in text_of(body) for body in server.requests)
    assert '"enum": ["Ash", "Birch"]' in swarmlens.show("run", "0", call=5)


def test_a_game_that_catches_every_error_is_still_stopped_by_the_cap(simulate, mine, model, server):
    careless = (
        "        turns = await group.together(group.ask(a, step, Turn, facts=facts[a], heard=heard) "
        "for a in range(panel.agents))",
        "        try: turns = [await group.ask(0, step, Turn, facts=facts[0], heard=heard)]\n"
        "        except Exception: turns = []",
    )
    answered = server.reply
    server.reply = lambda body: (
        failure(429, "No credit.", type="insufficient_quota") if len(server.requests) == 4 else answered(body)
    )
    with pytest.raises(Stopped):
        simulate(mine(*careless), out="run", **model)
    assert simulate("mine.py", out="run", **model).summary["correct"].to_list() == [0.25]


COINS = """
from swarmlens.kit import *

class Toss(Answer):
    heads: bool
    also: bool
    die: int = Field(ge=1, le=6)

@game(Settings, prompts={"turn": "Toss.", "last": "{{ told }} {{ order }}"}, measures=["last", "same", "six", "any"],
      roles="player", simulated={"told": lambda seen, luck: {"heads": luck < seen["odds"], "also": True, "die": 1}})
async def play(settings, group):
    tosses = await group.together(group.ask(a, 1, Toss, odds=0.9) for a in group.stream("order").permutation(2))
    last = await group.ask(0, 0, Toss, "last", odds=0.5, told={"b", "c", "a"}, order=group.stream("o").permutation(1))
    heads = any(toss.heads for toss in tosses)
    return {"last": last.heads, "same": last.heads == last.also, "six": last.die == 6, "any": heads}
"""


def test_a_patch_is_idle_only_if_it_is_and_redraws_whatever_is_asked_after_it(simulate):
    Path("coins.py").write_text(COINS)
    folder = simulate("coins.py").folder
    assert "['a', 'b', 'c'] [0]" in swarmlens.show(folder, "0", call=2)

    def patch(edit):
        return swarmlens.patch(folder, "0", edit, game="coins.py")

    # Neither changes a prompt or a measure in the recorded trial.
    assert not patch("view agent=1 step=1 field=odds to=0.95").changes_nothing
    tails = patch("answer agent=1 step=1 field=heads to=false")
    effects = {row["measure"]: row for row in tails.effects.iter_rows(named=True)}
    assert effects["any"]["original"] == effects["any"]["patched"] == 1
    assert effects["any"]["effect_high"] < 0
    # The last question starts its steps again.
    assert 0.35 < effects["last"]["unpatched_mean"] < 0.65
    # An answer that `answer` fixes is drawn afresh in the other arm, and one that `replace` fixes is not.
    assert not patch("answer agent=1 step=1 field=die to=1").changes_nothing
    assert patch("replace agent=1 step=1 field=die to=1").changes_nothing


def test_the_random_agent_draws_each_field_on_its_own(simulate):
    Path("coins.py").write_text(COINS)
    row = simulate("coins.py", model="sim:random", seeds="0-299").summary.row(0, named=True)
    assert (row["same"], row["six"]) == pytest.approx((1 / 2, 1 / 6), abs=0.08)


def test_a_refusal_is_no_vote(simulate, mine, model, server):
    server.reply = lambda body: "I would rather not."
    row = simulate(mine(), keep_going=True, **model).summary.row(0, named=True)
    assert (row["correct"], row["invalid_rate"]) == (0, 1)


def test_a_folder_is_read_and_shared_without_running_any_code(simulate, mine):
    results = simulate(mine(), seeds="0-2", out="run")
    text, trial = results.text(), results.trials["trial"][0]
    shutil.move("mine.py", "kept")
    Path("mine.py").write_text("raise SystemExit('this was run')")
    assert swarmlens.load("run").text() == text
    assert "Birch is" in swarmlens.show("run", trial, call=0)
    assert swarmlens.write_report("run").is_file()
    assert "replay --game mine.py" in swarmlens.check(swarmlens.export("run", "run.zip"))
    swarmlens.import_archive("run.zip", "theirs")
    with pytest.raises(InputError, match=r"--game mine\.py"):
        swarmlens.patch("theirs", trial, "silence agent=1")
    with pytest.raises(InputError, match=r"--game mine\.py"):
        swarmlens.replay("theirs")
    shutil.move("kept", "mine.py")
    assert swarmlens.replay("theirs", game="mine.py") == 3


def test_edited_rules_are_never_pooled_and_pay_only_for_changed_prompts(simulate, mine, model, server):
    trial = simulate(mine(), out="run", **model).trials["trial"][0]
    assert simulate(mine("# facts for Ash", "# a new comment"), out="run", **model).summary.height == 1
    scored = (
        'measures=["correct"]',
        'measures=["correct", "talked"]',
        'return {"correct"',
        'return {"talked": bool(heard), "correct"',
    )
    summary = simulate(mine(*scored), out="run", **model).summary
    assert (summary["game_version"].n_unique(), summary["talked"].to_list()) == (2, [None, 1])
    assert len(server.requests) == 16
    with pytest.raises(InputError, match="have changed"):
        swarmlens.patch("run", trial, "silence agent=1", game="mine.py", base_url=server.url)


def test_a_file_beside_the_game_is_part_of_it_and_reaches_workers(simulate, mine):
    Path("sub").mkdir()
    mine("from typing", "import scoring\nfrom typing", '== "Birch")', "== scoring.best())", name="sub/mine.py")
    Path("sub/study.toml").write_text('game = "mine.py"\n[settings]\nrounds = 0')
    for best in ("Elm", "Ash"):
        Path("sub/scoring.py").write_text(f"def best(): return {best!r}")
        results = simulate("sub/study.toml", seeds="0-3", out="run", workers=2)
    assert results.summary["correct"].to_list() == [0, 1]


def test_a_package_below_the_game_is_part_of_it_and_another_games_is_not_mistaken_for_it(simulate, mine):
    for folder, best in (("one", "Elm"), ("two", "Ash")):
        Path(folder, "lab").mkdir(parents=True)
        Path(folder, "lab/__init__.py").touch()
        Path(folder, "lab/scoring.py").write_text(f"BEST = {best!r}")
        mine(
            "from typing",
            "from lab.scoring import BEST\nfrom typing",
            '== "Birch")',
            "== BEST)",
            name=f"{folder}/mine.py",
        )
        results = simulate(f"{folder}/mine.py", rounds=0, out="run")
    assert results.summary["correct"].to_list() == [0, 1]


def test_patches(simulate, mine, model, server):
    results = simulate(mine(), **model)

    def patch(edit, replicates=0):
        options = {"game": "mine.py", "base_url": server.url, "replicates": replicates, "progress": False}
        return swarmlens.patch(results.folder, results.trials["trial"][0], edit, **options)

    told = patch('answer agent=1 step=2 field=say to="Birch lied."', replicates=1)
    assert (told.calls, told.replicate_calls.made) == ((4, 12, 0), 12)
    assert "Birch lied." in swarmlens.show(results.folder, told.trial, call=12)
    assert patch("view agent=0 step=3 field=heard to=[]").effects["patched"][0] == 0.75
    assert patch("silence agent=2").effects["patched"].to_list() == [
        0.75,
        0,
    ]  # It has not failed, since it was not asked.
    assert patch("model agent=2 to=sim:counter").effects["simulated"].all()
    for edit, message in {
        "silence agent=7": "no question",
        "view agent=0 field=fact to=x": "no question",
        "answer agent=0 field=vote to=Elm": "cannot be",
    }.items():
        with pytest.raises(InputError, match=message):
            patch(edit)


def test_prompts_can_be_edited_as_in_any_game(simulate, mine, model, server):
    swarmlens.write_prompts(mine(), "wording")
    Path("wording/system.txt").write_text("Be brief.")
    simulate("mine.py", prompts="wording", **model)
    assert {body["messages"][0]["content"] for body in server.requests} == {"Be brief."}


def test_a_package_registers_a_game(mine, cli, tmp_path):
    mine(name="lab_games.py")
    Path("lab-1.0.dist-info").mkdir()
    Path("lab-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n")
    Path("lab-1.0.dist-info/entry_points.txt").write_text("[swarmlens.games]\nhiring = lab_games:play\n")
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    assert "hiring" in cli("studies", env=env).stdout
    assert "correct" in cli("run", "hiring", "--seeds", "0", "--no-report", env=env).stdout
    assert "effect" in cli("patch", "runs/hiring", "--trial", "0", "--edit", "silence agent=0", env=env).stdout


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (("async def play", "async def play play"), "not valid Python"),
        (("@game(", "_ = dict(settings="), "defines 0"),
        (("/ panel.agents}", "}", "vote ==", "vote !="), "outside 0 to 1"),
        (('return {"correct"', 'return {"right"'), "did not return its measure correct"),
        (("ask(a, step,", "ask(a, 0,"), "twice at step 0"),
        (("heard=heard", "heard=object()"), "must be text"),
        (("Turn, facts", 'Turn, "vote", facts'), "no prompt for the kind"),
        (("shared: int = Field(3, ge=2, le=3)", "shared: int"), "needs a default"),
        (("shared: int", "seed: int"), "another name"),
        (("shared: int", "price: int"), "another name"),
        (('["correct"]', '["correct", "correct_low"]'), "another name"),
        (('return {"correct"', 'return {"game_version": 1, "correct"'), "another name"),
        (('["correct"]', '[Measure("correct", 0, float("inf"))]', "Group, S", "Group, Measure, S"), "finite range"),
        (("async def play", "def play", "await ", ""), "async def play"),
        (("await group", "group"), r"line 39: TypeError.*`await` missing"),
        (("class Panel(Settings)", "class Panel"), "subclass of swarmlens.kit.Settings"),
        (("step, Turn,", "step, int,"), "subclass of swarmlens.kit.Answer"),
        (("from typing", "import absent\nfrom typing"), "line 3: ModuleNotFoundError"),
        (('seen["heard"]', 'seen["herd"]'), "line 27: KeyError"),
        (('"note": ""}', '"note": 1}'), "no valid Turn: note"),
        (("{% endfor %}", ""), "the prompt turn, line"),
        (("heard=heard", "heard=heard, votes={1: 2}"), "text as keys"),
    ],
)
@pytest.mark.filterwarnings("ignore:coroutine")
def test_mistakes_in_a_game_are_named(simulate, mine, changes, message):
    with pytest.raises(InputError, match=message):
        simulate(mine(*changes))


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        ("flag", {"protocol": ["pairwise", "broadcast", "manager"], "bandwidth": 3, "agents": 4, "rounds": 3}),
        ("naming", {"agents": 4, "rounds": 3, "bandwidth": 2}),
        ("false-claims", {}),
        ("treasure", {"saboteurs": "cover"}),
        (EXAMPLE, {}),
    ],
)
def test_every_game_conforms(game, settings):
    assert "replay is exact" in swarmlens.conform(game, settings=settings, seeds="0-1")


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        (("[turn.say for", "[turn.say + turn.note for"), "leak: an agent's private note"),
        (("[turn.say for", "[turn.note for", "note: Text", "note: str = Field(max_length=40)"), "leak: an agent's"),
        (('private=["note"]', 'private=["notes"]'), "no answer has a field of text named notes"),
        (
            ('group.stream("qualities").permutation(len(GOOD))', '__import__("numpy").random.permutation(12)'),
            "other prompts",
        ),
        (('return {"correct"', 'return {"luck": __import__("random").random(), "correct"'), "another result"),
        (("good = [GOOD[index]", "good = [list(set(GOOD))[index]"), "another process"),
        (
            (
                "        turns = await group.together(group.ask(a, step, Turn, facts=facts[a], heard=heard)",
                "        async def speak(a):\n"
                "            turn = await group.ask(a, step, Turn, facts=facts[a], heard=heard)\n"
                "            heard.append(f'Member {a} spoke.')\n"
                "            return turn\n"
                "        turns = await group.together(speak(a)",
            ),
            "another order",
        ),
    ],
)
def test_the_conformance_check_finds_each_kind_of_fault(mine, changes, fault):
    with pytest.raises(CheckFailed, match=fault):
        swarmlens.conform(mine(*changes))


def test_the_conformance_command_exits_with_1(mine, cli):
    assert "private note" in cli("conform", mine("[turn.say for", "[turn.note for"), status=1).stderr


@pytest.mark.parametrize("name", ["turn", "range", "dict"])
def test_a_system_message_follows_a_variable_of_any_name(mine, simulate, model, server, name):
    game = mine(
        '{"turn": PROMPT}', f'{{"turn": PROMPT, "system": "{{{{ {name} }}}}"}}', "heard=", f"{name}=step, heard="
    )
    simulate(game, rounds=1, **model)
    assert {body["messages"][0]["content"] for body in server.requests} == {"0", "1"}


GATHERED = """
import asyncio
from swarmlens.kit import Settings, game

def speak(seen, uniform):
    return str(uniform < 0.5)

@game(Settings, prompts={"turn": "Speak.", "judge": "{{ count }}"}, measures=["m"], simulated={"a": speak})
async def play(settings, group):
    said = await ALL(group.ask(agent, 0, str) for agent in range(3)))
    (verdict,) = await ALL([group.ask(3, STEP, str, "judge", count=said.count("True"))]))
    return {"m": verdict == "True"}
"""


@pytest.mark.parametrize(
    ("way", "step", "is_refused"),
    [("group.together((", 0, False), ("asyncio.gather(*(", 1, False), ("asyncio.gather(*(", 0, True)],
)
def test_what_follows_an_edit_is_redrawn_or_else_the_patch_is_refused(simulate, way, step, is_refused):
    Path("jury.py").write_text(GATHERED.replace("ALL(", way).replace("STEP", str(step)))
    folder = simulate("jury.py").folder

    def patch():
        edit = "replace agent=0 step=0 kind=turn to=Maybe"
        return swarmlens.patch(folder, "0", edit, game="jury.py", replicates=40, progress=False)

    if is_refused:
        with pytest.raises(InputError, match=r"agent 3's judge at step 0.*use group\.together"):
            patch()
    else:
        assert 0.2 < patch().effects["unpatched_mean"][0] < 0.8
