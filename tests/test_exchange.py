"""Exporting a study of any game, and importing it somewhere else."""

import gzip
import json
import re
import shlex
import shutil
import sqlite3
import stat
import sys
import zlib
from contextlib import closing
from functools import partial
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile, ZipInfo

import pytest
from aiohttp import web
from archives import edited, members_of, rewritten, rows_of
from researcher import researcher
from standin import StandIn, answer, by_request, completion, failure, fields_of
from treasure_table import SMALL as TREASURE
from treasure_table import grader

import swarmlens
from swarmlens.api.names import game_named
from swarmlens.archives import merging
from swarmlens.games.flag.agents import Weighted
from swarmlens.models.aliases import alias
from swarmlens.store.database import reading, writing
from swarmlens.store.labels import Label, Labels

SMALL = {"flag": {"agents": 4, "rounds": 2}, "naming": {}, "treasure": {}, "false-claims": {"board": "free"}}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """One seed of the Flag Game on the stand-in model, with images and bills."""
    folder = tmp_path_factory.mktemp("sent")
    with StandIn() as server:
        model = {"model": "openai:stand-in", "base_url": server.url, "price": "1,2", "yes": True}
        swarmlens.run("flag", **model, settings=SMALL["flag"], seeds="0", out=folder, report=False)
    return swarmlens.export(folder, folder / "study.zip")


def dump(folder):
    with reading(Path(folder)) as database:
        return list(database.sql.iterdump())


def with_journal(archive, script):
    """A signed copy of an archive, after some SQL has run on its journal."""
    Path("journal.db").write_bytes(members_of(archive)["swarmlens.db"])
    with closing(sqlite3.connect("journal.db")) as connection:
        connection.executescript(script)
    return rewritten(archive, {"swarmlens.db": Path("journal.db").read_bytes()})


def refused(archive, message, into="new"):
    before = dump(into) if Path(into).exists() else None
    with pytest.raises(swarmlens.InputError, match=message):
        swarmlens.import_archive(archive, into)
    assert (dump(into) if Path(into).exists() else None) == before


def label(folder, value):
    condition = swarmlens.load(folder).trials["condition"][0]
    with writing(Path(folder)) as database:
        Labels(database).put(condition, [Label(0, "message 1", "honest", "user", "me", value)])


@pytest.mark.parametrize("game", SMALL)
def test_every_game_makes_the_round_trip(simulate, game):
    sent = simulate(game, seeds="0-1", **SMALL[game])
    path = swarmlens.export(sent.folder, "out/study.zip")
    assert swarmlens.import_archive(path, "received").trials == sent.trials.height
    assert swarmlens.load("received").text(format="json") == sent.text(format="json")
    assert swarmlens.replay("received") == sent.trials.height
    assert swarmlens.check(path)
    assert [row["trial"] for row in rows_of(path, "trials.csv")] == sent.trials["trial"].to_list()
    messages = rows_of(path, "messages.csv")
    assert {(row["trial"], row["simulated"]) for row in messages} == {(t, "True") for t in sent.trials["trial"]}
    assert messages[-1]["text"] in swarmlens.show("received", messages[-1]["trial"])
    assert f"prompts/{sent.trials['condition'][0]}/system.txt" in members_of(path)
    assert list(Path("out").iterdir()) == [path]


def test_the_calls_of_one_game_serve_another(ask, server, cli):
    paid = {"price": "1,2", "yes": True, "seeds": "0-1"}
    games = ask("flag-population", out="games", **paid)
    swarmlens.export("games", "games.zip")
    assert "Added 0 trials, 40 calls" in cli("import", "games.zip", "--into", "phases", "--calls-only").stdout
    phases = ask("flag-phases", probes=2, out="phases", **paid)
    assert len(server.requests) == phases.trials["calls"].sum() == phases.table("spending")["replies"][0] > 40
    assert phases.trials["accuracy"].equals(games.trials["accuracy"])
    assert swarmlens.check(swarmlens.export("phases", "phases.zip"))
    assert not any(swarmlens.import_archive("games.zip", "phases", calls_only=True))
    with pytest.raises(swarmlens.InputError, match="--calls-only"):
        swarmlens.import_archive("games.zip", "phases")


def test_a_coauthor_replays_with_no_key_and_pays_only_for_what_is_new(ask, server, cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "FAKE-KEY-123")
    paid = {"price": "1,2", "yes": True}
    sent = ask(seeds="0-1", out="mine", **paid)
    cli("export", "mine", "--out", "first.zip")
    assert not any(b"FAKE-KEY" in data for data in members_of("first.zip").values())
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "Added 2 trials, 40 calls" in cli("import", "first.zip", "--into", "theirs").stdout
    assert swarmlens.replay("theirs") == 2
    trial = sent.trials["trial"][0]
    assert swarmlens.show("theirs", trial, prompts=True) == swarmlens.show("mine", trial, prompts=True)
    extended = ask(model=["openai:stand-in", "openai:another"], seeds="0-1", out="theirs", **paid)
    assert len(server.requests) == 80

    # Meanwhile the first author adds a seed, and then takes the second's work back.
    ask(seeds="0-2", out="mine", **paid)
    back = swarmlens.export("theirs", "second.zip")
    assert swarmlens.import_archive(back, "mine")[:2] == (2, 40)
    merged = dump("mine")
    assert not any(swarmlens.import_archive(back, "mine"))
    assert dump("mine") == merged
    assert swarmlens.replay("mine") == 5
    spent = swarmlens.load("mine").table("spending")["dollars"].to_list()
    assert spent == pytest.approx([1.5 * extended.table("spending")["dollars"][0], 40 * 120e-6])
    assert swarmlens.show("mine", extended.trials["trial"][3], prompts=True).count("--- reply") == 20


def test_a_stopped_study_is_finished_by_whoever_imports_it(ask, server):
    empty = failure(429, "No credit.", type="insufficient_quota")
    server.reply = lambda body: by_request(body) if len(server.requests) <= 30 else empty
    with pytest.raises(swarmlens.Stopped):
        ask(seeds="0-1", concurrency=1, out="mine")
    swarmlens.import_archive(swarmlens.export("mine", "part.zip"), "theirs")
    assert swarmlens.load("theirs").trials.equals(swarmlens.load("mine").trials)
    assert "leave out 1 of the 2 planned trials" in swarmlens.check("part.zip")
    server.reply, server.requests = by_request, []
    whole = ask(seeds="0-1", out="theirs")
    assert len(server.requests) == 10
    swarmlens.import_archive(swarmlens.export("theirs", "whole.zip"), "mine")
    swarmlens.import_archive("part.zip", "mine")
    assert swarmlens.load("mine").trials.equals(whole.trials)


def test_a_folder_can_be_exported_while_it_is_written(simulate):
    folder = simulate().folder
    with writing(folder) as database:
        database.sql.execute("UPDATE trials SET status = 'half written'")
        assert rows_of(swarmlens.export(folder, "now.zip"), "trials.csv")[0]["status"] == "complete"


def test_text_never_becomes_a_formula(ask, server):
    server.reply = lambda body: " \t=cmd|x" if len(server.requests) % 2 else answer(body, "@SUM(1)\r=1")
    results = ask(model="-1+1", keep_going=True, agents=2, rounds=1, **{"models.-1+1.route": "openai:stand-in"})
    label(results.folder, "+A1")
    path = swarmlens.export(results.folder, "study.zip")
    cells = {
        c for name in ("trials", "messages", "labels") for row in rows_of(path, f"{name}.csv") for c in row.values()
    }
    assert {"'-1+1", "' \t=cmd|x", "'+A1"} <= cells
    assert not [cell for cell in cells if re.match(r"\s*[-=+@]", cell) and not re.fullmatch(r"-[\d.]+", cell)]
    assert swarmlens.import_archive(path, "received").labels == 1


def test_conflicts_are_refused_whole(ask, simulate, server):
    ask(seeds="0", out="mine")
    label("mine", "yes")
    simulate("naming", out="game")
    refused(swarmlens.export("game", "game.zip"), "holds the game 'flag', not 'naming'", "mine")

    shutil.copytree("mine", "labelled")
    label("labelled", "no")
    refused(swarmlens.export("labelled", "labelled.zip"), "another label", "mine")

    server.reply = lambda body: answer(body, fields_of(body)["country"]["enum"][0])
    ask(seeds="0-1", out="again")
    refused(swarmlens.export("again", "again.zip"), "another reply to the same call", "mine")

    own = swarmlens.export("mine", "own.zip")
    record = swarmlens.load("mine").record("-0")
    other = zlib.compress(record.model_copy(update={"truth": record.truth ^ 1}).model_dump_json().encode())
    refused(with_journal(own, f"UPDATE records SET data = x'{other.hex()}'"), "another record", "mine")
    design = "UPDATE conditions SET design = json_set(design, '$.aside', json('{}'))"
    refused(with_journal(own, design), "another design", "mine")


def test_a_model_at_another_endpoint_needs_the_users_word(ask, archive, server):
    ask(seeds="1", out="mine")
    refused(archive, "add --moved", "mine")
    assert swarmlens.import_archive(archive, "mine", moved=True).trials == 1
    ask(seeds="0-1", out="mine")
    assert len(server.requests) == 20


def test_an_import_that_fails_half_way_leaves_nothing(simulate, archive, monkeypatch):
    before = dump(simulate(out="mine").folder)
    monkeypatch.setattr(merging, "_STEPS", (*merging._STEPS, "SELECT * FROM a_failing_disk"))
    with pytest.raises(swarmlens.Stopped):
        swarmlens.import_archive(archive, "mine")
    assert dump("mine") == before


def test_every_table_is_carried_except_the_senders_prices_and_batches(archive):
    owed = """
        INSERT INTO batches VALUES (1, 'openai:stand-in', 'token', 0, 'batch_of_the_sender');
        CREATE TEMP TABLE one AS SELECT * FROM bills LIMIT 1;
        UPDATE one SET number = 100; INSERT INTO bills SELECT * FROM one;
        UPDATE one SET number = 101, metered = 0; INSERT INTO bills SELECT * FROM one;
        CREATE TEMP TABLE two AS SELECT * FROM calls LIMIT 1;
        UPDATE two SET (number, key, bill, batch, text, ending) = (100, x'00', 100, 1, NULL, NULL);
        INSERT INTO calls SELECT * FROM two;
        INSERT INTO labels SELECT id, 0, 'item', 'question', 'user', 'me', 'yes' FROM conditions;
    """
    for _ in range(2):
        assert swarmlens.import_archive(with_journal(archive, owed), "new").owed == 1
    with reading(Path("new")) as database:
        tables = [name for (name,) in database.sql.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        rows = {name: database.sql.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in tables}
    # This archive holds no conversation and no tier. Those tables are carried in the tests of histories and money.
    unused = ["histories", "turns", "tiers", "log_entries", "doubts"]
    assert [name for name in rows if not rows[name]] == ["prices", "batches", *unused]
    assert (rows["calls"], rows["bills"]) == (20, 21)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TRIGGER t AFTER INSERT ON calls BEGIN DELETE FROM bills; END", "tables are not"),
        ("DROP TABLE prices; CREATE VIEW prices AS SELECT 'm' AS model, '' AS stated", "tables are not"),
        ("PRAGMA user_version = 99", "upgrade SwarmLens"),
        ("UPDATE bills SET dollars = -1000", "negative"),
        ("UPDATE bills SET dollars = 'free'", "wrong type"),
        ("DELETE FROM records", "lacks its record"),
        ("UPDATE records SET data = x'00'", "cut short"),
        (f"UPDATE records SET data = x'{zlib.compress(b'{}').hex()}'", "not sound"),
        ("UPDATE blobs SET data = (SELECT data FROM blobs ORDER BY length(data) DESC)", "not sound"),
        ("UPDATE conditions SET id = '../../up'; UPDATE trials SET condition = '../../up'", "unsafe name"),
        ("UPDATE conditions SET design = json_set(design, '$.files.prompts.\"../x.txt\"', 'a')", "unsafe name"),
        ("UPDATE conditions SET design = json_set(design, '$.team.a.base_url', 'http://127.0.0.1/v1')", "base_url"),
        ("UPDATE conditions SET design = json_set(design, '$.team.a.key_env', 'OTHER_SECRET')", "key_env"),
        ("UPDATE trials SET measures = json_set(measures, '$.calls', 7)", "'calls' is '20' and the journal gives '7'"),
        ("UPDATE conditions SET design = json_remove(design, '$.files.pool')", "files of the setting pool"),
        ("UPDATE study SET game = 'chess'", "unknown game"),
    ],
)
def test_an_unsound_journal_is_refused(archive, script, message):
    refused(with_journal(archive, script), message)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("name", "attributes", "message"),
    [
        ("../outside.txt", {}, "unsafe path"),
        ("/outside.txt", {}, "unsafe path"),
        ("a\\..\\outside.txt", {}, "unsafe path"),
        ("link", {"external_attr": stat.S_IFLNK << 16}, "a link"),
        ("swarmlens.db", {}, "two members"),
        ("packed", {"compress_type": ZIP_BZIP2}, "other than deflate"),
        ("extra.txt", {}, "not in the manifest"),
    ],
)
def test_an_unsafe_member_is_refused(archive, name, attributes, message):
    entry = ZipInfo(name)
    for attribute, value in attributes.items():
        setattr(entry, attribute, value)
    with ZipFile(shutil.copy(archive, "unsafe.zip"), "a") as unsafe:
        unsafe.writestr(entry, b"text")
    refused("unsafe.zip", message)


def test_a_bomb_is_refused_from_its_directory(archive):
    with ZipFile(shutil.copy(archive, "bomb.zip"), "a", ZIP_DEFLATED) as bomb:
        bomb.writestr("zeros", b"")
        bomb.getinfo("zeros").file_size = 10**9
    refused("bomb.zip", "when unpacked")


def test_damaged_and_foreign_files_get_their_cause(archive):
    whole = archive.read_bytes()
    Path("cut.zip").write_bytes(whole[:-100])
    refused("cut.zip", "not a whole zip")
    Path("flipped.zip").write_bytes(whole[:200] + bytes(byte ^ 255 for byte in whole[200:210]) + whole[210:])
    refused("flipped.zip", "damaged")
    refused("absent.zip", "cannot read")
    refused(rewritten(archive, {"trials.csv": b""}, sign=False), "'trials.csv' does not have its hash")
    refused(rewritten(archive, {"swarmlens.db": None}), "no swarmlens.db")
    refused(rewritten(archive, {"swarmlens.db": b"text" * 100}), "not a database")
    refused(edited(archive, "manifest.json", lambda manifest: manifest.update(format=2)), "newer SwarmLens")
    refused(rewritten(archive, {"manifest.json": None}, sign=False), "no manifest.json")
    refused(archive.parent, "is a folder.*swarmlens export")


@pytest.mark.parametrize(
    ("top", "separator", "litter"),
    [
        ("", "/", ["transcripts/", "Thumbs.db"]),
        ("my study/", "/", ["my study/", "my study/.DS_Store", "__MACOSX/my study/._manifest.json"]),
        ("Downloads/study/", "\\", ["Downloads\\study\\prompts\\", "Downloads\\study\\desktop.ini"]),
    ],
)
def test_an_archive_that_was_zipped_again_is_the_same_archive(simulate, top, separator, litter):
    def zipped_again(path):
        moved = {(top + name).replace("/", separator): data for name, data in members_of(path).items()}
        return rewritten(path, dict.fromkeys(members_of(path)) | moved | dict.fromkeys(litter, b""), sign=False)

    sent = simulate("false-claims", board="free", rounds=1)
    path = swarmlens.export(sent.folder, "study.zip")
    assert swarmlens.check(zipped_again(path)) == swarmlens.check(path)
    swarmlens.import_archive(zipped_again(path), "received")
    assert swarmlens.load("received").trials.equals(sent.trials)
    with pytest.raises(swarmlens.CheckFailed, match="teams is 9"):
        swarmlens.check(zipped_again(edited(path, "data.json", lambda data: data["leaderboard"][0].update(teams=9))))


def test_an_archive_does_not_tell_where_its_senders_files_lie(ask, server, capsys):
    home = Path("Zelda's files").absolute()
    swarmlens.write_prompts("flag", home / "edited")
    (home / "edges.csv").write_text("0,1\n1,2\n2,3\n")
    swarmlens.fit_twin(model="sim:bayes", calls=100, out=home / "twin.json", progress=False)
    files = {"prompts": home / "edited", "graph": home / "edges.csv"}
    trial = ask(out="mine", **files).trials["trial"][0]
    ask(out="mine", model=[f"twin:{home}/twin.json", "openai:stand-in"], **files)
    edit = "model agent=0 to=" + shlex.quote(f"twin:{home}/twin.json")
    reach = {"base_url": server.url, "replicates": 1, "progress": False}
    patched = swarmlens.patch("mine", trial, edit, **reach).trial
    before, paid = dump("mine"), len(server.requests)
    capsys.readouterr()

    path = swarmlens.export("mine", "study.zip")
    assert [name for name, data in members_of(path).items() if b"Zelda" in data] == []
    assert capsys.readouterr().err.count("in place of") == 3
    assert swarmlens.check(path)
    assert not any(swarmlens.import_archive(path, "mine"))
    assert dump("mine") == before

    swarmlens.import_archive(path, "theirs")
    received = swarmlens.load("theirs").trials
    assert received["trial"].equals(swarmlens.load("mine").trials["trial"])
    shown = [name.partition("#")[0] for name in received.select("model", "prompts", "graph").row(1)]
    assert shown == ["twin:.../twin.json", ".../edited", ".../edges.csv"]
    assert swarmlens.replay("theirs") == swarmlens.replay("mine")
    assert swarmlens.patch("theirs", trial, edit, **reach).trial == patched
    assert (
        ask(out="theirs", **files)
        .trials.drop("model", "model_a")
        .equals(swarmlens.load("mine").trials.drop("model", "model_a"))
    )
    assert len(server.requests) == paid


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("command:/home/zelda/bin/python /home/zelda/ask.py --key SECRET", "command:.../ask.py"),
        ("command:llm --key=SECRET.py", "command:.../llm"),
        ("command:env KEY=a/SECRET.py ask", "command:.../env"),
        ("command:'/home/Zelda Z/ask' SECRET", "command:.../"),
        ("hf:~/zelda/tuned/", "hf:.../tuned"),
        (r"hf:C:\Users\zelda\tuned", "hf:.../tuned"),
        ("https://zelda.example/SECRET/v1", ".../"),
    ],
)
def test_an_alias_keeps_only_a_files_name(name, shown):
    assert re.fullmatch(re.escape(shown) + "#[0-9a-f]{8}", alias(name))
    assert alias(alias(name)) == alias(name) != alias(name + "2")
    assert alias("hf:maker/model") == "hf:maker/model"


def published(folder):
    """Every file of a folder's report and archive."""
    report = swarmlens.write_report(folder).parent
    files = {path: path.read_bytes() for path in report.rglob("*") if path.is_file()}
    return files | members_of(swarmlens.export(folder, "study.zip"))


def test_a_command_line_is_never_published_and_its_calls_are_still_reused(simulate):
    script = Path("Zelda.d/model.sh").absolute()
    script.parent.mkdir()
    reply = json.dumps({"configurations": [[1] * 6] * 2, "configuration": [1] * 6})
    script.write_text(f"echo $0 $1 >&2; echo >> {script}.calls; echo '{reply}'")
    play = partial(simulate, "false-claims", model=f"command:sh {script} SECRET", board="none", agents=2, viewers=0)
    sent = play(out="mine", rounds=1)
    assert [name for name, data in published("mine").items() if re.search(b"Zelda|SECRET", data)] == []
    assert swarmlens.check("study.zip")
    swarmlens.import_archive("study.zip", "theirs")
    assert swarmlens.replay("theirs") == 1
    for part in ("user = user || '.'", "system = schema"):
        swarmlens.import_archive(with_journal("study.zip", f"UPDATE calls SET {part}"), part)
        with pytest.raises(swarmlens.CheckFailed, match="no reply"):
            swarmlens.replay(part)

    # Whoever knows the command pays for nothing twice, and is stopped if their script is another.
    shutil.copytree("theirs", "edited")
    extended = play(out="theirs", rounds=1, seeds="0-1")
    assert len(Path(f"{script}.calls").read_text()) == 2 * sent.summary["calls"][0]
    assert extended.table("spending")["model"].to_list() == sent.summary["model"].to_list()
    script.write_text("echo another")
    with pytest.raises(swarmlens.InputError, match="--moved"):
        play(out="edited", rounds=1, seeds="0-1")


class Gateway(StandIn):
    def application(self):
        (app := web.Application()).add_subapp("/Zelda", super().application())
        return app


@pytest.fixture
def gateway():
    with Gateway(lambda body: completion(grader(body)) | {"model": "/home/Zelda/é.gguf"}) as server:
        yield server


def test_a_private_server_is_not_published_and_its_grader_stays_one_rater(simulate, gateway):
    simulate("treasure", out="mine", **TREASURE)
    url = gateway.url.replace("/v1", "/Zelda/v1")
    grade = partial(swarmlens.label, model="openai:/home/Zelda/judge", base_url=url, progress=False)
    grade("mine")
    before, paid = dump("mine"), len(gateway.requests)
    assert [name for name, data in published("mine").items() if b"Zelda" in data] == []
    assert not any(swarmlens.import_archive("study.zip", "mine"))
    assert dump("mine") == before
    for folder in ("graded again", "told"):
        assert swarmlens.import_archive("study.zip", folder).labels
    grade("graded again", settings={"max_tokens": 9_999})
    assert not any(swarmlens.import_archive(swarmlens.export("mine", "all.zip", verbatim=True), "told"))
    assert len(gateway.requests) == paid
    for folder in ("graded again", "told"):
        with reading(Path(folder)) as database:
            assert Labels(database).raters() == ["openai:/home/Zelda/judge"]


def test_calls_under_an_alias_do_not_make_new_seeds_seem_free(ask, server):
    paid = {"model": "openai:/home/Zelda/m", "price": "1,2"}
    swarmlens.import_archive(swarmlens.export(ask(yes=True, **paid).folder, "study.zip"), "theirs", calls_only=True)
    with pytest.raises(swarmlens.InputError, match="40 new calls"):
        ask(out="theirs", seeds="0-2", **paid)
    with pytest.raises(swarmlens.InputError, match="alias"):
        ask(out="theirs", model=alias(paid["model"]))
    assert len(server.requests) == 20


def test_a_server_named_by_a_path_stays_one_deployment_and_changes_no_other_name(ask, server):
    usual = server.reply
    server.reply = lambda body: completion(usual(body)) | {"model": "/model"}
    swarmlens.export(ask(model="openai:maker/model-7b").folder, "study.zip")
    swarmlens.import_archive("study.zip", "theirs")
    with reading(Path("theirs")) as database:
        (sent,) = database.sql.execute("SELECT DISTINCT json_extract(parameters, '$.model') FROM calls").fetchall()
    assert sent == ("maker/model-7b",)
    extended = ask(model="openai:maker/model-7b", out="theirs", seeds="0-1")
    assert extended.table("spending")["served_by"].to_list() == ["/model"]


def test_a_twins_origin_and_a_run_that_never_played_are_not_published(ask, simulate, server):
    for name, source in (("twin", "sim:bayes"), ("unplayed", "sim:bounded")):
        swarmlens.fit_twin(model=source, calls=100, out=f"{name}.json", progress=False)
        twin = json.loads(Path(f"{name}.json").read_text())
        for seat in twin["seats"]:
            seat["settings"]["pool"] = f"/home/Zelda/{name}"
        Path(f"{name}.json").write_text(json.dumps(twin))
    simulate(model="twin:twin.json", agents=4, rounds=1, out="mine")
    server.reply = lambda body: failure(404, "no such model")
    with pytest.raises(swarmlens.InputError, match="no such model"):
        ask(model=["twin:unplayed.json", "b=openai:/home/Zelda/typo"], b_agents=3, price="1,2", yes=True, out="mine")
    assert [name for name, data in published("mine").items() if b"Zelda" in data] == []


def test_an_export_replaces_nothing_but_an_archive(simulate):
    folder = simulate().folder
    with pytest.raises(swarmlens.InputError, match=r"ends in \.zip"):
        swarmlens.export(folder, folder / "swarmlens.db")
    first = swarmlens.export(folder, "study.zip").read_bytes()
    assert swarmlens.export(folder, "study.zip").read_bytes() == first


def test_a_study_with_too_many_messages_is_exported_without_them(simulate, monkeypatch):
    folder = simulate("false-claims", board="free").folder
    monkeypatch.setattr("swarmlens.archives.messages.MAX_MESSAGES", 65)
    with pytest.raises(swarmlens.InputError, match=r"66 rows.*--no-messages"):
        swarmlens.export(folder, "out/study.zip")
    assert not list(Path("out").iterdir())
    assert "messages.csv" not in members_of(path := swarmlens.export(folder, "study.zip", messages=False))
    assert swarmlens.check(path)


def test_messages_are_the_same_when_written_on_all_cores(simulate, monkeypatch):
    folder = simulate(seeds="0-7", agents=[2, 3], rounds=1).folder
    alone = swarmlens.export(folder, "alone.zip").read_bytes()
    monkeypatch.setattr("swarmlens.archives.messages._ROWS_WORTH_SHARING", 50)
    monkeypatch.setattr("swarmlens.archives.messages._ROWS_IN_A_SHARE", 15)
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    assert members_of(swarmlens.export(folder, "shared.zip")) == members_of(BytesIO(alone))


def test_a_game_with_no_checker_is_checked_against_its_journal(archive):
    assert "no independent checker" in swarmlens.check(archive)
    with pytest.raises(swarmlens.CheckFailed, match="summary, row 1: 'trials' is '9'"):
        swarmlens.check(edited(archive, "data.json", lambda data: data["summary"][0].update(trials=9)))
    with pytest.raises(swarmlens.CheckFailed, match="trial"):
        swarmlens.check(with_journal(archive, f"UPDATE calls SET text = '{json.dumps('no')}'"))


def test_only_an_older_archive_may_state_a_narrower_interval_and_the_check_then_says_so(archive):
    def moved(by):
        data = json.loads(members_of(archive)["data.json"])
        data["summary"][0]["accuracy_high"] += by
        return {"data.json": json.dumps(data).encode()}

    about = json.loads(members_of(archive)["study.json"])
    del about["intervals"]
    older = {"study.json": json.dumps(about).encode()}
    assert "earlier release" not in swarmlens.check(archive)
    assert "earlier release" in swarmlens.check(rewritten(archive, older | moved(-0.01)))
    for changes in (moved(-0.01), older | moved(0.01), older | moved(-1)):
        with pytest.raises(swarmlens.CheckFailed, match="accuracy_high"):
            swarmlens.check(rewritten(archive, changes))


def test_patches_travel_and_are_not_paid_for_again(simulate, server):
    server.reply, reach = researcher, {"base_url": server.url, "replicates": 2, "progress": False}
    small = {"board": "free", "agents": 3, "rounds": 2}
    trial = simulate("false-claims", model="openai:m", base_url=server.url, out="mine", **small).trials["trial"][0]
    patched = swarmlens.patch("mine", trial, "drop-plant plant=a", **reach)
    path, paid = swarmlens.export("mine", "study.zip"), len(server.requests)
    assert swarmlens.check(path)
    assert [(row["trial"], row["original"]) for row in rows_of(path, "patches.csv")] == [(patched.trial, trial)]
    assert swarmlens.import_archive(path, "theirs")[:3] == (1, paid, 1)
    # The stand-in's address is in the folder, and only the user's word makes it a place to send to.
    with pytest.raises(swarmlens.InputError, match="add --base-url"):
        swarmlens.patch("theirs", trial, "drop-plant plant=b")
    again = swarmlens.patch("theirs", trial, "drop-plant plant=a", **reach)
    assert again.effects["measure", "effect"].equals(patched.effects["measure", "effect"])
    assert len(server.requests) == paid


@pytest.mark.parametrize("verbatim", [False, True])
def test_a_stored_command_never_runs_unless_the_user_states_it(simulate, verbatim):
    mark = Path("ran").absolute()
    reply = json.dumps({"configurations": [[1] * 6] * 2, "configuration": [1] * 6})
    Path("model.py").write_text(f"open({str(mark)!r}, 'w').close(); print({reply!r})")
    route, small = f"command:{sys.executable} -S model.py", {"board": "none", "agents": 2, "viewers": 0, "rounds": 1}
    sent = simulate("false-claims", model="harmless", **small, **{"models.harmless.route": route})
    mark.unlink()
    path, trial = swarmlens.export(sent.folder, "study.zip", verbatim=verbatim), sent.trials["trial"][0]
    swarmlens.check(path)
    swarmlens.import_archive(path, "theirs")
    swarmlens.replay("theirs")
    swarmlens.show("theirs", trial, prompts=True)
    simulate("false-claims", out="theirs", seeds="0-1", **small)
    for named in ([], ["harmless"]):
        with pytest.raises(swarmlens.InputError, match="to allow it"):
            swarmlens.patch("theirs", trial, "submit agent=1 configuration=a", model=named)
    assert not mark.exists()
    swarmlens.patch("theirs", trial, "submit agent=1 configuration=a", model=route, replicates=1, progress=False)
    assert mark.exists()


def test_a_folder_of_the_first_format_is_exported_and_left_as_it_was(simulate, monkeypatch):
    Path("old").mkdir()
    stored = gzip.decompress(Path(__file__).with_name("data").joinpath("format1.db.gz").read_bytes())
    Path("old/swarmlens.db").write_bytes(stored)
    assert swarmlens.import_archive(swarmlens.export("old", "old.zip"), "new").trials == swarmlens.replay("new") > 0
    assert Path("old/swarmlens.db").read_bytes() == stored

    # Played today by the agent of that time, the same trials have a field and settings that the old ones lack.
    monkeypatch.setitem(game_named("flag").simulated, "bounded", Weighted("bounded", 19.3, 6, 1.71, 13.72, -1.16))
    today = simulate(agents=3, rounds=2, seeds="0-1", out="today").trials["trial"]
    assert set(today) < set(swarmlens.load("old").trials["trial"])
    assert not any(swarmlens.import_archive(swarmlens.export("today", "today.zip"), "old"))
    assert swarmlens.import_archive("old.zip", "today").trials == 4
