"""What a game's author can import, and the parts that a one-file game can add to its measures."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import swarmlens
from swarmlens import InputError, kit

EXAMPLE = Path(__file__).parent.parent / "examples" / "dot_count.py"
EXPORTED = """
Agent Answer BySeed Channel Chat Check Claim Damage Drop Edit Event Evidence Field Fields Game GenericEdit Group
InputError Int16Array Int64Array Item Label LaterCone Measure Model NO NO_ANSWER Narration Observed Overview Picture
Place Plot Question Record Reseat Response Revisable Row Rubric RubricQuestion SAMPLING Sample Scene Settings
Simulated Source Sourced SourcedText Span Standing Stream Target Text ToolError Turn Value View YES alike
allow_for_failures answer_stream averaged by_seed check drift_alone drifts ends exceeds failed_questions
failed_replies failure_rate families game gap_span graders is_hidden item_name known label_rows labelled_games less
matched mix no_leeway normal_at observe one_of panels position quoted rater_overviews standing table_with_fit
tied_share uniform_at with_fit
Adversary AttackSettings Defence DefenceSettings Desk Inbox Logged Message Stakes Talk adversary_measures
chosen_adversaries is_defended is_withheld mark note overhear withhold
"""


def test_the_kit_exports_these_names_and_no_others():
    assert sorted(kit.__all__) == sorted(EXPORTED.split())
    assert all(hasattr(kit, name) for name in kit.__all__)


def test_importing_the_kit_loads_no_slow_library():
    code = "import sys, swarmlens.kit; print(*{'matplotlib', 'scipy', 'numba', 'polars'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


@pytest.fixture
def dots():
    """Write the example as dots.py, with some of its text replaced."""

    def write(old="", new=""):
        assert old in EXAMPLE.read_text()
        Path("dots.py").write_text(EXAMPLE.read_text().replace(old, new))
        return "dots.py"

    shutil.copy(EXAMPLE.with_suffix(".js"), ".")
    return write


@pytest.fixture
def folder(simulate, dots):
    return simulate(dots(), rounds=[0, 2], seeds="0-39").folder


def line_of(text):
    return 1 + Path("dots.py").read_text().partition(text)[0].count("\n")


def test_a_model_is_sent_the_picture_and_it_is_stored(simulate, dots, server):
    server.reply = lambda body: '{"dots": 30, "reason": "I counted."}'
    results = simulate(dots(), model="openai:m", base_url=server.url, agents=2, rounds=1)
    assert all(json.dumps(body).count("data:image/png;base64,") == 1 for body in server.requests)
    transcript = swarmlens.show(results.folder, "0", prompts=True, images="sent")
    (sent,) = Path("sent").glob("*.png")
    assert f"The picture has {Image.open(sent).convert('L').histogram()[0] // 25} dots." in transcript
    assert swarmlens.replay(results.folder, game="dots.py") == 1


def test_a_report_without_the_code_keeps_what_the_code_made_and_says_so(simulate, dots, capsys):
    folder = simulate(dots(), rounds=[0, 2], seeds="0-1", report=True).folder
    report = folder / "report"
    names = ("spread.svg", "guesses.csv", "claims.csv", "web/scene.js", "replays/index.js")
    made = {name: (report / name).read_bytes() for name in names}
    assert made["web/scene.js"] == Path("dot_count.js").read_bytes()
    assert "game&#39;s code" not in (report / "index.html").read_text()

    page = swarmlens.write_report(folder).read_text()
    assert all(words in page for words in ("Talk narrows the guesses.", "spread.svg", "guesses.csv", "are kept from"))
    assert "OUT OF DATE" not in page
    simulate("dots.py", rounds=[0, 2], seeds="0-2", out=folder)
    assert "OUT OF DATE" in swarmlens.write_report(folder).read_text()
    assert "add --game dots.py" in capsys.readouterr().err
    assert made == {name: (report / name).read_bytes() for name in names}
    assert "OUT OF DATE" not in swarmlens.write_report(folder, game="dots.py").read_text()
    assert (report / "guesses.csv").read_bytes() != made["guesses.csv"]

    # Nothing of one study may be published with another.
    for path in folder.iterdir():
        if path.is_file():
            path.unlink()
    simulate("dots.py", rounds=1, out=folder)
    assert "left out, since they need" in swarmlens.write_report(folder).read_text()
    assert not (report / "spread.svg").exists()
    assert not (report / "guesses.csv").exists()


def test_results_have_the_games_parts_with_its_code_and_name_them_without(folder, dots, cli):
    bare = swarmlens.load(folder)
    assert "figures, claims, tables, scene. Add --game dots.py" in bare.text()
    for table in ("claims", "guesses"):
        with pytest.raises(InputError, match=r"add --game dots\.py"):
            bare.table(table)
    dots("Talk narrows", "Talk shrinks")  # An edit needs no new run.
    (claim,) = json.loads(cli("results", folder, "--table", "claims", "--game", "dots.py", "--format", "json").stdout)
    assert (claim["claim"], claim["verdict"], claim["seeds"]) == ("Talk shrinks the guesses.", "supported", 40)
    assert swarmlens.load(folder, game="dots.py").table("guesses").height == 40 * 5 * (1 + 3)


def test_a_figure_of_real_and_simulated_conditions_promises_no_tint(simulate, dots, server):
    server.reply = lambda body: '{"dots": 30, "reason": "I counted."}'
    results = simulate(dots(), model=["openai:m", "sim:follower"], base_url=server.url, rounds=0)
    assert results.figures()["spread"].get_suptitle().startswith("SIMULATED AGENTS in some of the conditions")


def test_a_rubric_needs_the_code_only_to_grade_and_an_edit_never_pools(simulate, dots, server):
    folder = simulate(dots(), rounds=1, seeds="0-1").folder
    server.reply = lambda body: json.dumps({"defers": "yes" if "others think" in json.dumps(body) else "no"})

    def grade(**options):
        swarmlens.label(folder, "openai:judge", base_url=server.url, progress=False, channels="reasons", **options)
        return swarmlens.load(folder).table("rates").select("rate", "items").rows()

    with pytest.raises(InputError, match=r"add --game dots\.py"):
        grade()
    assert grade(game="dots.py") == [(0.5, 20)]
    assert grade(game=dots("Rounds of talk", "Rounds")) == [(0.5, 20)]
    assert grade(game=dots("if turn.answer:\n            yield kit", "if turn.step:\n            yield kit"))[1] == (
        1,
        10,
    )
    assert len(server.requests) == 20
    assert len(grade(game=dots("rest on", "lean on"))) == 3


@pytest.mark.parametrize(
    ("old", "new", "at", "message"),
    [
        ('"spread_low"', '"sprad_low"', "sample.summary[name]", "KeyError"),
        ('kit.ends(samples, "rounds")', "kit.ends(None, 1)", "kit.ends", "TypeError"),
        ('"dots": turn.answer["dots"]}', '"dots": turn.dots}', "turn.dots", "AttributeError"),
        ("picture_of(group)[1]", "picture_of(group)[2]", "[2]", "IndexError"),
        ("picture_of(group)[1]", "{1}", "def scene_data", "a scene's data cannot hold set"),
        ("yield kit.Plot(", "yield (", "def figures", "expected Plot, and got tuple"),
        ("Rounds of talk", "$a_$", "def figures", "spread cannot be drawn"),
    ],
)
def test_an_error_in_a_part_names_its_line(simulate, dots, old, new, at, message):
    folder = simulate(dots(old, new), rounds=[0, 1]).folder
    with pytest.raises(InputError, match=rf"dots\.py, line {line_of(at)}: {message}"):
        swarmlens.write_report(folder, game="dots.py")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"dot_count.js"', '"dots.js"', "dots.js' does not exist"),
        ('"guesses": guesses}', '"trials": guesses}', "the name trials is taken"),
        ('"guesses": guesses}', '"../up": guesses}', "one word"),
    ],
)
def test_a_part_that_is_declared_wrongly_is_refused_before_any_trial(simulate, dots, old, new, message):
    with pytest.raises(InputError, match=message):
        simulate(dots(old, new))


def test_an_error_in_a_worker_names_its_line(simulate, dots):
    dots("max(dots) - min(dots)", "max(dots) / 0")
    with pytest.raises(InputError, match=rf"dots\.py, line {line_of('/ 0')}: ZeroDivisionError"):
        simulate("dots.py", seeds="0-1", workers=2)


def manuals_code(*starts):
    """Join the excerpts of the guide that begin in these ways."""
    excerpts = re.findall(r"```py\n(.*?)```", (EXAMPLE.parent.parent / "docs/your-own-game.md").read_text(), re.DOTALL)
    return "\n".join(next(code for code in excerpts if code.startswith(start)) for start in starts)


def test_the_guides_first_game_conforms():
    Path("relay.py").write_text(manuals_code("from swarmlens.kit"))
    assert swarmlens.conform("relay.py", seeds=0)


def test_the_guides_game_with_a_record_has_a_trace_and_can_be_labelled(simulate, monkeypatch):
    first = manuals_code("from swarmlens.kit")
    rules = first.partition("-> dict:")[2].partition("    return")[0]
    rules += "    return Tally(votes=[vote.agrees for vote in votes])"
    own_record = manuals_code("def follower", "class Tally").replace("-> Tally: ...", f"-> Tally:{rules}")
    Path("relay_lab.py").write_text(f"from pydantic import BaseModel\n{first.partition('@game')[0]}{own_record}")
    Path("relay_lab-1.dist-info").mkdir()
    Path("relay_lab-1.dist-info/METADATA").write_text("Name: relay-lab")
    Path("relay_lab-1.dist-info/entry_points.txt").write_text("[swarmlens.games]\nrelay = relay_lab:play")
    monkeypatch.syspath_prepend(Path.cwd())
    results = simulate("relay")
    assert len(results.record("0").votes) == 4
    assert "[reads #0 #1 #2]" in swarmlens.show(results.folder, "0")
    Path("q.toml").write_text('[questions]\nsure = "Is it sure?"')
    assert swarmlens.write_sheet(results.folder, "sheet.csv", questions="q.toml") == 4
