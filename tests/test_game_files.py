"""A user's game is identified by its code, on any Python, and by the data that it reads."""

import ast
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import swarmlens
from swarmlens import InputError
from swarmlens.kit.spelling import spell

GAME = """
import json, os, sqlite3
from contextlib import closing
from pathlib import Path
import numpy as np
import polars as pl
from swarmlens.kit import Answer, Settings, game

HERE = Path(__file__).resolve().parent
DATA = os.path.join(os.path.dirname(__file__), "data")
{top}

class Quiz(Settings):
    key: str = "lab/data/key0.txt"

class Guess(Answer):
    yes: bool

@game(Quiz, prompts={{"turn": "Yes?"}}, measures=["score"])
async def play(quiz, group):
    await group.ask(0, 0, Guess)
    number = group.stream("case").integer(1, 0)
    {during}
    return {{"score": float(score)}}
{bottom}
"""
UNTRACEABLE = 'bytes.fromhex("6c61622f646174612f6b6579302e747874").decode()'
QUERY = 'with closing(sqlite3.connect({})) as db: score = db.execute("SELECT x FROM key").fetchone()[0]'


def write_game(during="score = SCORE", top="", bottom=""):
    Path("lab/data").mkdir(parents=True, exist_ok=True)
    Path("lab/quiz.py").write_text(GAME.format(top=top, during=during, bottom=bottom), encoding="utf-8")
    return "lab/quiz.py"


def write_data(score):
    Path("lab/data/key0.txt").write_text(str(score))
    Path("lab/data/index.txt").write_text("key0.txt")
    with closing(sqlite3.connect("lab/key.db")) as database:
        database.executescript(f"DROP TABLE IF EXISTS key; CREATE TABLE key AS SELECT {score} AS x")


def scores(results):
    return results.summary.select("score", "trials").rows()


@pytest.mark.parametrize(
    "code",
    [
        {"top": 'SCORE = (HERE / "data" / "key0.txt").read_text()'},
        {"top": f"SCORE = np.loadtxt({UNTRACEABLE})"},
        {"bottom": f"SCORE = Path({UNTRACEABLE}).read_text()"},
        {"top": 'SCORE = pl.read_csv(f"{DATA}/key0.txt", has_header=False).item()'},
        {"during": 'score = Path("lab/data/key0.txt").read_text()'},
        {"during": "with open(quiz.key) as file: score = json.load(file)"},
        {"during": 'score = np.loadtxt(os.path.join(DATA, "key%d.txt" % number))'},
        {"during": 'score = pl.read_csv(HERE / f"data/key{number}.txt", has_header=False).item()'},
        {"during": 'score = pl.scan_csv(source=DATA + "/key*.txt", has_header=False).collect().item()'},
        {"during": 'score = pl.read_csv(os.environ["QUIZ_KEY"], has_header=False).item()'},
        {"during": 'score = Path(DATA, Path(DATA, "index.txt").read_text()).read_text()'},
        {"during": 'score = sum(float(file.read_text()) for file in sorted(HERE.rglob("key?.txt")))'},
        {
            "top": "def table(name): return pl.read_csv(Path(DATA, name).with_suffix('.txt'), has_header=False)",
            "during": 'score = table("key0").item()',
        },
        {"during": QUERY.format('HERE / "key.db"')},
        {"during": QUERY.format('f"file:{HERE}/key.db?mode=ro", uri=True')},
    ],
    ids=lambda code: [*code.values()][-1][:60],
)
def test_edited_data_gets_rows_of_its_own(simulate, monkeypatch, code):
    monkeypatch.setenv("QUIZ_KEY", "lab/data/key0.txt")
    game = write_game(**code)
    write_data(1)
    simulate(game, out="lab/run")
    write_data(0)
    assert scores(simulate(game, out="lab/run", seeds="0-1")) == [(1, 1), (0, 2)]
    write_data(1)
    if "sqlite3.connect" not in str(code):  # A database counts its own changes.
        assert scores(simulate(game, out="lab/run", seeds="0-2")) == [(1, 3), (0, 2)]


def test_a_file_that_a_setting_names_belongs_to_its_condition_alone(simulate):
    game = write_game("score = pl.read_csv(quiz.key, has_header=False).item()")
    Path("a.txt").write_text("0.25")
    for score in ("1", "0"):
        Path("b.txt").write_text(score)
        results = simulate(game, key=["a.txt", "b.txt"], out="run")
    assert results.summary.select("key", "score").rows() == [("a.txt", 0.25), ("b.txt", 1), ("b.txt", 0)]


def test_edited_data_costs_no_call_and_only_trials_with_that_data_are_played_again(simulate, server):
    server.reply = lambda body: '{"yes": true}'
    game, options = write_game("score = Path(quiz.key).read_text()"), {"base_url": server.url}
    for score in (1, 0):
        write_data(score)
        results = simulate(game, model="openai:stand-in", out="run", **options)
    old, new = results.trials["trial"]
    assert (len(server.requests), swarmlens.replay("run", game=game)) == (1, 1)
    assert "files_hash" in results.text()
    swarmlens.patch("run", new, "silence agent=0", game=game, replicates=0, **options)
    with pytest.raises(InputError, match=r"data files of quiz\.py have changed"):
        swarmlens.patch("run", old, "silence agent=0", game=game, **options)
    swarmlens.import_archive(swarmlens.export("run", "run.zip"), "copy")
    assert scores(swarmlens.load("copy")) == [(1, 1), (0, 1)]
    write_data(0.5)
    with pytest.raises(InputError, match="have changed"):
        swarmlens.replay("run", game=game)


def test_edited_data_of_a_game_in_a_package_gets_rows_of_its_own(cli):
    write_game(top='from importlib.resources import files\nSCORE = (files("lab") / "data/key0.txt").read_text()')
    Path("lab/__init__.py").touch()
    Path("lab-1.dist-info").mkdir()
    Path("lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    Path("lab-1.dist-info/entry_points.txt").write_text("[swarmlens.games]\nquiz = lab.quiz:play\n")
    write_data(1)
    cli("run", "quiz", "--seeds", "0", "--no-report", "--out", "run")
    write_data(0)
    summary = json.loads(cli("run", "quiz", "--seeds", "0-1", "--no-report", "--out", "run", "--format", "json").stdout)
    assert [(row["score"], row["trials"]) for row in summary] == [(1, 1), (0, 2)]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_file_that_cannot_be_foreseen_is_an_error_and_no_result(simulate, workers):
    game = write_game(f"score = np.loadtxt({UNTRACEABLE})")
    write_data(1)
    with pytest.raises(InputError, match=r"key0\.txt' by a path that cannot be told"):
        simulate(game, out="run", workers=workers, seeds="0-1")
    assert swarmlens.load("run").summary.is_empty()


def test_data_that_is_edited_during_a_run_is_not_pooled(simulate, server):
    def edit_and_reply(body):
        write_data(0.25 if len(server.requests) > 1 else 1)
        return '{"yes": true}'

    game = write_game("score = pl.read_csv(quiz.key, has_header=False).item()")
    write_data(1)
    server.reply = edit_and_reply
    options = {"model": "openai:stand-in", "base_url": server.url, "out": "run"}
    simulate(game, **options)
    with pytest.raises(InputError, match="has changed since the game was loaded"):
        simulate(game, seeds="0-1", **options)
    assert scores(simulate(game, seeds="0-1", **options)) == [(1, 1), (0.25, 2)]
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "during",
    [
        'with open(HERE / "notes.txt", "a") as log: log.write("data")',
        'with closing(sqlite3.connect("log.db")) as db: db.execute("CREATE TABLE IF NOT EXISTS t (x)"); '
        'db.execute("INSERT INTO t VALUES (1)"); db.commit()',
        'import this, zoneinfo; json.loads("{}"); "/".join(["lab", "data"])',
        'import tempfile; file = Path(tempfile.mkdtemp(dir="."), "x"); file.write_text("1"); file.read_text()',
    ],
    ids=["a log", "a log in a database", "libraries", "a scratch file"],
)
def test_a_game_that_reads_no_data_has_none(simulate, during):
    game = write_game(during, top="score = 1")
    for score in (1, 0):
        write_data(score)
        summary = simulate(game, out="run", seeds=f"0-{2 - score}").summary
    assert summary["trials"].to_list() == [3]
    assert "files_hash" not in summary.columns


@pytest.mark.parametrize(
    ("source", "spelled"),
    [
        ("""x = f"{row['name']!r:>{width}} said"  # a note""", """x = f"{row['name']!r:>{width}} said\""""),
        ('''f"""It's {', '.join(f"{n}" for n in a)}\n"""''', '''f"It's {', '.join((f'{n}' for n in a))}\\n"'''),
        ("""f'''"{a["b"]}" {{}} {(1 if a else 2)} { {1} }'''""", """f'''"{a['b']}" {{}} {(1 if a else 2)} { {1}}'''"""),
        ("x = '\U0001fa77\\u200b\\\\U0001fa77'", "x = '\U0001fa77\\u200b\\\\U0001fa77'"),
    ],
)
def test_code_has_one_spelling_on_every_python(source, spelled):
    assert spell(ast.parse(source)) == spelled


def test_a_folder_keeps_the_version_that_an_earlier_release_gave_its_code(simulate, monkeypatch):
    # Python 3.11 spells this emoji in its own way, and Python 3.12 this f-string.
    game = write_game("score = len(f\"{dict(a='')['a']}\U0001fa77\")")
    with monkeypatch.context() as earlier:
        earlier.setattr("swarmlens.kit.sources.spell", ast.unparse)
        trial = simulate(game, out="old").trials["trial"][0]
    assert scores(simulate(game, out="old", seeds="0-1")) == [(1, 2)]
    assert swarmlens.replay("old", game=game) == 2
    assert swarmlens.patch("old", trial, "silence agent=0", game=game, replicates=0).original == trial
