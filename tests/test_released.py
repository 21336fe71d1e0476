"""What users stored with a release opens whole, and none of it is paid for again.

`tests/data/released/make.py` wrote the folders. Only the documented API and the documented tables are used here.
"""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

import swarmlens

RELEASE = Path(__file__).parent / "data" / "released" / "0.2.0.tar.xz"
with tarfile.open(RELEASE) as packed:
    FOLDERS = json.load(packed.extractfile("./expected.json"))
PAID = [name for name, folder in FOLDERS.items() if not folder["simulated"]]
SIMULATED = [name for name, folder in FOLDERS.items() if folder["simulated"]]
# What tells the rows of each table apart.
KEYS = {
    "trials": ["trial"],
    "summary": ["condition"],
    "patches": ["trial"],
    "spending": ["model"],
    "labels": ["condition", "seed", "item", "rater"],
}


@pytest.fixture(autouse=True)
def _unpacked(_isolated):
    with tarfile.open(RELEASE) as archive:
        archive.extractall(filter="data")


def assert_rows_kept(found, expected, keys, silenced=False):
    """Check that each expected row is there with its values. Other rows and columns may have been added.

    An interval is computed afresh from the stored trials, and may have become wider.
    """
    by_key = {tuple(row[key] for key in keys): row for row in found}
    for row in expected:
        # 0.2.0 gave a naming game that never settled its full length here. test_naming.py checks today's value.
        if row.get("measure") == "rounds_to_settle":
            continue
        row = {column: value for column, value in row.items() if not column.startswith("rounds_to_settle")}
        # And it counted a silenced agent's turns in `invalid_rate`. test_own_game.py checks today's value.
        if silenced or "silence" in (row.get("edits") or ""):
            if row.get("measure") == "invalid_rate":
                continue
            row.pop("invalid_rate", None)
        now = by_key[tuple(row[key] for key in keys)]
        # And it counted a committed agent in the outcome. test_adversaries.py checks today's values.
        if "commit " in f"{row.get('edits')} {row.get('patch')}":
            row = {column: row[column] for column in (*keys, "status", "calls", "original") if column in row}
        ends = [column for column in row if column.endswith(("_low", "_high")) and row[column] is not None]
        for end in ends:
            outwards = 1 if end.endswith("_high") else -1
            assert outwards * (now[end] - row[end]) >= -1e-9, end
        values = {column: value for column, value in row.items() if column not in ends}
        assert {column: now.get(column, "missing") for column in values} == pytest.approx(values)


def assert_tables_kept(folder, tables):
    results = swarmlens.load(folder)
    for name, expected in tables.items():
        found = results.table(name).to_dicts()
        assert len(found) == len(expected), name
        assert_rows_kept(found, expected, KEYS[name])


def game_of(name):
    return {"game": FOLDERS[name]["game"]} if "game" in FOLDERS[name] else {}


def count(folder, table):
    with closing(sqlite3.connect(Path(folder, "swarmlens.db"))) as database:
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def repeat(step, **changes):
    """Make one of the calls that wrote a folder again, and check what it returns."""
    result = getattr(swarmlens, step["function"])(*step["arguments"], **step["options"] | changes, progress=False)
    if "effects" in step and "commit " in result.effects["edits"][0]:
        unpatched = [{column: row[column] for column in ("measure", "original")} for row in step["effects"]]
        assert_rows_kept(result.effects.to_dicts(), unpatched, ["measure"])
    elif "effects" in step:
        assert_rows_kept(
            result.effects.to_dicts(), step["effects"], ["measure"], "silence" in result.effects["edits"][0]
        )
    if "scores" in step:
        assert_rows_kept(json.loads(result.text("json")), step["scores"], ["agent"])
    return result


def repeat_at(server, step):
    """Repeat a call with every model at this server, where any new request would arrive."""
    connection = {"base_url": server.url, "moved": True, "yes": True}
    if any(argument.startswith("model agent=") for argument in step["arguments"]):
        connection["settings"] = {"models.openai:stand-in.base_url": server.url}
    repeat(step, **connection)


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_opens_whole_and_replays(name):
    tables = FOLDERS[name]["tables"]
    assert_tables_kept(name, tables)
    first_seeds = {row["condition"]: row for row in reversed(tables["trials"])}
    for row in [*first_seeds.values(), *tables["patches"]]:
        assert row["trial"] in swarmlens.show(name, row["trial"], prompts=True)
    assert swarmlens.replay(name, **game_of(name)) == FOLDERS[name]["replayed"]


@pytest.mark.parametrize("name", [name for name in FOLDERS if FOLDERS[name]["tables"]["trials"]])
@pytest.mark.filterwarnings("error:constrained_layout not applied")  # The titles have left no room for the panels.
def test_a_folder_is_reported_and_exported(name):
    tables = FOLDERS[name]["tables"]
    if name in PAID:
        assert "stand-in" in swarmlens.write_report(name).read_text(encoding="utf-8")
    swarmlens.import_archive(swarmlens.export(name, "again.zip"), "imported")
    assert_tables_kept("imported", tables)


@pytest.mark.parametrize("name", PAID)
def test_running_patching_and_labelling_again_make_no_call_and_add_no_condition(name, server):
    before = {table: count(name, table) for table in ("conditions", "trials", "calls")}
    for step in FOLDERS[name]["steps"]:
        repeat_at(server, step)
        assert not server.requests, step
    assert {table: count(name, table) for table in before} == before
    assert_tables_kept(name, FOLDERS[name]["tables"])


@pytest.mark.parametrize("name", SIMULATED)
def test_simulated_trials_keep_the_agents_that_played_them(name):
    """A preset with new weights is another model, so it gets new rows. Old rows gain only what the release gave."""
    folder, conditions = FOLDERS[name], count(name, "conditions")
    for step in folder["steps"]:
        if step["function"] == "patch":
            repeat(step)
    assert count(name, "conditions") == conditions

    for step in folder["steps"]:
        if step["function"] == "run":
            repeat(step, seeds="0,1,9")
    trials = swarmlens.load(name).trials.to_dicts()
    ids = {row["trial"] for row in trials}
    continued = [row for row in folder["seed_9"] if row["trial"] in ids]
    assert_rows_kept(trials, folder["tables"]["trials"] + continued, ["trial"])
    assert sum(row["seed"] == 9 for row in trials) == len(folder["seed_9"])
    refitted = ("sim:bounded", "sim:reasoner")
    for row in folder["seed_9"]:
        assert row in continued or any(preset in row["model"] for preset in refitted)


@pytest.mark.parametrize("name", ["naming", "false-claims", "market"])
def test_an_archive_is_checked_and_imported_and_then_needs_no_call(name, server):
    swarmlens.check(f"{name}.zip")
    Path(name).rename("sent")
    swarmlens.import_archive(f"{name}.zip", name)
    assert_tables_kept(name, FOLDERS[name]["tables"])
    for step in FOLDERS[name]["steps"]:
        repeat_at(server, step)
    assert not server.requests
    assert count(name, "conditions") == count("sent", "conditions")


def test_a_sheet_is_read_again_with_the_same_items():
    labels = FOLDERS["treasure"]["tables"]["labels"]
    swarmlens.forget_labels("treasure", "sheet.csv")
    assert swarmlens.load("treasure").table("labels").height < len(labels)
    swarmlens.read_sheet("treasure", "sheet.csv")
    assert_tables_kept("treasure", {"labels": labels})


def test_a_twin_is_shown():
    assert "stand-in" in repr(swarmlens.load_twin("twin.json"))
