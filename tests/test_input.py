"""Bad input gets one line that names its cause, and files are read as people save them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from standin import fields_of, text_of

import swarmlens
from swarmlens.cli.options import settings_of
from swarmlens.core.settings import Source
from swarmlens.games.flag.pool import pool_of
from swarmlens.runner.study import parse_seeds

RING = "0,1\n1,2\n2,3\n3,0\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("flag-populaton", "unknown study 'flag-populaton'; the nearest is 'flag-population'"),
        ("flag --set agnets=4", "unknown setting 'agnets'; the nearest is 'agents'"),
        ("flag --set country=Frence", "'Frence'; the nearest is 'France'"),
        ("flag --set agents", "--set takes KEY=VALUE"),
        ("flag --model sim:bonded", "the nearest is 'sim:bounded'"),
        ("flag-diversity --model openai:m", "role b is left at its simulated default; add --model b=MODEL"),
        ("missing.toml", "cannot read 'missing.toml'"),
        ("flag --format cvs", "the nearest is 'csv'"),
    ],
)
def test_the_command_line_answers_a_mistake_with_one_line_and_status_2(cli, arguments, message):
    done = cli("run", *arguments.split(), status=2)
    assert message in done.stderr
    assert (done.stderr.count("\n"), done.stdout) == (1, "")
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": ["pairwise", "brodcast"]}, "the nearest is 'broadcast'"),
        ({"pool": "stripes", "country": "Sudan"}, "unknown country in pool stripes: 'Sudan'"),
        ({"pool": "strips"}, "the nearest is 'stripes'"),
        ({"graph": "smallword"}, "the nearest is 'small_world'"),
        ({"temprature": 1}, "the nearest is 'temperature'"),
        ({"model": "opneai:gpt-4o"}, "the nearest is 'openai:gpt-4o'"),
        ({"model": "gpt-4o"}, "the nearest is 'openai:gpt-4o'"),
        ({"model": "openai:"}, "the nearest is 'openai:NAME'"),
        ({"model": "manger=openai:m"}, "unknown role 'manger'; the nearest is 'manager'"),
        ({"model": ["openai:m", "b=openai:n"]}, "role b has no seat"),
        ({"model": "a=a"}, "follow itself"),
        ({"model": "sim:bayes"}, "base_url applies to real models"),
        ({"models.other.temperature": 1}, "does not play"),
        ({"b_agents": 1}, "role b is left at its simulated default"),
        ({"b_agents": 5}, "the most is 4"),
        ({"agents": 1}, "the fewest agents is 2"),
        ({"agents": "four"}, "agents cannot be 'four'"),
        ({"agents": 4.5}, "agents cannot be '4.5'"),
        ({"agents": True}, "agents cannot be true"),
        ({"agents": []}, "has no values"),
        ({"agents": 10**9}, "less than or equal to 2000000"),
        ({"agents": 100_000, "rounds": 10_000}, "the limit is 50,000,000"),
        ({"agents": range(2, 200), "rounds": range(1, 200)}, "the limit is 10,000"),
        ({"agents": range(2, 10**12)}, "10,000"),
        ({"uptake": "nan"}, "finite"),
        ({"temperature": -1}, "greater than or equal to 0"),
        ({"extra": {"n": 2}}, "extra cannot set 'n'"),
        ({"protocol": "manager", "graph": "ring"}, "applies only to protocol=pairwise"),
        ({"graph": "ring", "degree": [2, 6]}, "degree would have no effect"),
        ({"prompts": "~nobody-by-this-name/x"}, "neither"),
        ({"models.stand-in.temperature": 1}, "does not play"),
        ({"graph": "small_world"}, "needs at least 5 agents"),
        ({"prompts": "nowhere"}, "neither 'default' nor a folder"),
        ({"seeds": "9-3"}, "cannot read the seeds"),
        ({"seeds": "0-999999999999"}, "from 1 to 2,000,000 seeds"),
        ({"concurrency": 0}, "concurrency must be from 1"),
        ({"base_url": "localhost:8000"}, "must start with http"),
    ],
)
def test_a_mistake_is_found_before_any_call(ask, server, options, message):
    with pytest.raises(swarmlens.InputError, match=re.escape(message)):
        ask(**options)
    assert not server.requests
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('game = "flag"\n[settings\n', "line 2"),
        ('game = "flag"\n[settings]\nprotocol = broadcast', 'write text as "text"'),
        ('game =\N{NO-BREAK SPACE}"flag"', "that is a no-break space"),
        ('game = "flog"', "the nearest is 'flag'"),
        ('game = "flag"\nagents = 4', "settings go under [settings]"),
        ('game = "flag"\n[setings]\nagents = 4', "the nearest is 'settings'"),
        ('game = "flag"\n[settings]\nseeds = "0-3"', "put it above [settings]"),
        ('game = "flag"\n[settings]\nagents = 4\nAgents = 5', "given twice"),
        ('game = "flag"\n[settings]\nagents = [[4]]', "agents cannot be"),
        ('game = "flag"\ncases = [1]', "[[cases]]"),
        ('game = "flag"\nmodel = "fast"\n[models.fast]\ntemperature = 1', "needs a route"),
        ('game = "flag"\nmodel = "fsat"\n[models.fast]\nroute = "openai:m"', "the nearest is 'fast'"),
        ('game = "flag"\n[models.fast]\nroute = "openai:m"', 'model = "fast"'),
        ('game = "flag"\nmodel = "openai:m"\n[models."openai:n"]\ntemperature = 1', "openai:n"),
        (
            'game = "flag"\nmodel = "openai:m"\n[[cases]]\nbase_url = "http://127.0.0.1:1"\n[[cases]]\nbase_url = "http://127.0.0.1:2"',
            "reached in two ways",
        ),
        ("", "no game is named"),
        pytest.param("a = " + "[" * 50_000, "nested too deeply", id="deep"),
        pytest.param("#" * 1_000_001, "limit of 1 MB", id="large"),
    ],
)
def test_a_broken_study_file(simulate, text, message):
    Path("study.toml").write_text(text, encoding="utf-8")
    with pytest.raises(swarmlens.InputError, match=re.escape(message)):
        simulate("study.toml")


def test_a_mistyped_table_of_options_is_not_ignored_when_the_model_is_given(ask):
    Path("study.toml").write_text('game = "flag"\n[models.stand-in]\ntemperature = 0.2')
    with pytest.raises(swarmlens.InputError, match="'stand-in', which does not play"):
        ask("study.toml")


def test_a_setting_is_swept_only_where_it_has_an_effect(simulate):
    summary = simulate(protocol=["pairwise", "manager"], graph=["ring", "scale_free"], degree=[2, 6]).summary
    assert summary.select("protocol", "graph", "degree").rows() == [
        ("pairwise", "ring", 4),
        ("pairwise", "scale_free", 2),
        ("pairwise", "scale_free", 6),
        ("manager", "complete", 4),
    ]


def test_float_noise_in_a_setting_is_dropped(simulate):
    assert simulate(uptake=np.linspace(0, 1, 6)).summary["uptake"].to_list() == [0, 0.2, 0.4, 0.6, 0.8, 1]


def test_a_study_file_saved_on_windows_in_capitals_is_the_same_study(simulate):
    Path("a.toml").write_text('game = "flag"\n[settings]\nearly_stop = 2\nprotocol = "broadcast"\n')
    Path("b.TOML").write_bytes(
        b'\xef\xbb\xbf\r\nGame = "Flag"\r\n[Settings]\r\nEarly-Stop = "2"\r\nPROTOCOL = "Broadcast "\r\n'
    )
    assert simulate("a.toml").trials.equals(simulate("b.TOML").trials)


@given(st.sets(st.integers(0, 10**12), min_size=1, max_size=9), st.sampled_from([",", ", ", ";"]))
def test_seeds_are_read_as_they_are_listed(seeds, separator):
    assert parse_seeds(separator.join(map(str, seeds))) == parse_seeds(seeds) == sorted(seeds)
    assert parse_seeds(f"{min(seeds)}-{min(seeds) + 2}") == parse_seeds(range(min(seeds), min(seeds) + 3))


@pytest.mark.parametrize(
    "text",
    [
        RING,
        "\ufeff" + RING.replace("\n", "\r\n"),
        "My network, made in 2026\n\nsource;target\n" + RING.replace(",", ";") + ";\n\n",
        '"From"\t"To"\n' + re.sub(r"(\d)", r'"\1"', RING).replace(",", "\t"),
        "# from networkx\n0 1 {}\n0 3 {}\n1 2 {}\n2 3 {}\n",
        "1.0,0.0\n" + RING,
        f"```csv\n{RING}```\n",
        "Node 1,Node 2\n" + RING,
        "column_0,column_1\n" + RING,
        ",0,1\n0,0,1\n1,1,2\n2,2,3\n3,3,0\n",
        '"","V1","V2"\n"1",0,1\n"2",1,2\n"3",2,3\n"4",3,0\n',
    ],
)
def test_an_edge_list_is_the_same_graph_however_it_is_saved(simulate, text):
    Path("edges.csv").write_bytes(text.encode())
    mine, ring = (simulate(agents=4, graph=graph).record("0") for graph in ("edges.csv", "ring"))
    assert mine.model_dump_json() == ring.model_dump_json()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n2,3\n3,4\n", "names agent 4, but 4 agents are numbered 0 to 3"),
        ("0,1\n1,2\n", "gives agent 3 no edge"),
        (RING + "2,2\n", "line 5: agent 2 cannot talk to itself"),
        ("O,2\n" + RING, "line 1"),
        ("from,to\nabout 0,2\n" + RING, "line 2"),
        (RING + "#REF!,2\n", "line 5"),
        ("0,1,0.5\n1,2,0.5\n", "line 1: expected just two agent numbers"),
        ("a0,a2\n" + RING, "line 1: expected just two agent numbers, not 'a0 a2'"),
        ("from,to\na0,a1\n" + RING, "line 2"),
        ("agent 0,agent 2\n" + RING, "line 1"),
        ("from,to,weight\n0,1,2\n1,2,3\n", "line 2: expected just two agent numbers"),
        ("alice,bob\nbob,carol\n", "has no edges"),
    ],
)
def test_an_ambiguous_edge_list_is_refused(simulate, text, message):
    Path("edges.csv").write_text(text)
    with pytest.raises(swarmlens.InputError, match=message):
        simulate(agents=4, graph="edges.csv")


@pytest.mark.parametrize(
    ("text", "edges", "doubted"),
    [
        ("0,1\n0,2\n1,3\n2,3\n", 4, True),
        ("0,1\n0.0,2.0\n1.0,3.0\n2.0,3.0\n", 3, False),
        ("from,to\n0,1\n0,2\n1,3\n2,3\n", 4, False),
        ("0,1\n0,2\n0,3\n", 3, False),
        ("0,1\n" + RING, 4, False),
    ],
)
def test_the_header_of_pandas_never_becomes_an_edge_in_silence(simulate, caplog, text, edges, doubted):
    Path("edges.csv").write_text(text)
    assert len(simulate(agents=4, graph="edges.csv").record("0").edges) == edges
    assert ("Line 1 of graph 'edges.csv'" in caplog.text) == doubted


@pytest.mark.parametrize(
    ("graph", "edges"), [("ring", 10), ("lattice", 13), ("small_world", 20), ("scale_free", 16), ("star", 9)]
)
def test_messages_travel_only_along_edges_and_both_ways(simulate, graph, edges):
    results = simulate(graph=graph, agents=10, rounds=60, early_stop=0)
    pairs = {
        tuple(map(int, pair)) for pair in re.findall(r"agent (\d+) to agent (\d+)", swarmlens.show(results.folder, "0"))
    }
    listed = results.record("0").edges.tolist()
    assert len(listed) == edges
    assert pairs == {(a, b) for a, b in listed} | {(b, a) for a, b in listed}


@pytest.fixture
def folder():
    pool = pool_of(Source("standard"))
    Path("flags").mkdir()
    for country, name, size in (
        ("France", "France.PNG", 600),
        ("Peru", "Peru.jpg", 1200),
        ("Italy", "San_Marco.gif", 90),
    ):
        image = Image.fromarray(pool.image(pool.countries.index(country)))
        image.resize((size, size * 2 // 3), Image.Resampling.NEAREST).save(f"flags/{name}")
    for litter in (".DS_Store", "._France.PNG", "Thumbs.db", "notes.txt"):
        Path("flags", litter).write_text("not an image")
    return Path("flags")


def test_a_folder_of_images_is_a_pool_for_real_and_simulated_agents(simulate, ask, server, folder):
    results = simulate(pool=folder, model="sim:bayes", agents=32, country="san marco", seeds="0-4")
    assert results.record("0").countries == ("France", "Peru", "San Marco")
    assert results.summary["accuracy"][0] > 0.8
    ask(pool=folder, crops="text", country="Peru", agents=40)
    assert fields_of(server.requests[0])["country"]["enum"] == ["France", "Peru", "San Marco"]
    assert {colour for body in server.requests for colour in re.findall(r"(\w+) \(\d+%", text_of(body))} == {
        "red",
        "white",
    }


def test_results_keep_the_files_that_they_were_run_with(simulate, folder):
    Path("edges.csv").write_text(RING)
    simulate(pool=folder, agents=4, graph="edges.csv", out="study")
    Image.fromarray(np.zeros((4, 6, 3), np.uint8)).save(folder / "Peru.jpg")
    results = simulate(pool=folder, agents=4, graph="edges.csv", out="study")
    assert results.summary["pool_hash"].n_unique() == 2
    folder.rename("elsewhere")
    Path("edges.csv").unlink()
    assert swarmlens.replay("study") == 2
    assert swarmlens.write_report("study").is_file()


@pytest.mark.parametrize(
    ("name", "message"),
    [("Chad.png", "'Chad' is damaged"), ("peru.png", "the same label"), ("Chad.svg", "save it as PNG")],
)
def test_a_bad_image_is_named(simulate, folder, name, message):
    (folder / name).write_text("<svg/>")
    with pytest.raises(swarmlens.InputError, match=message):
        simulate(pool=folder)


@pytest.mark.parametrize("name", ["Chad.jpe", "Chad.JFIF"])
def test_a_jpeg_joins_the_pool_under_any_of_its_suffixes(simulate, folder, name):
    Image.new("RGB", (6, 4), "blue").save(folder / name, "JPEG")
    assert "Chad" in simulate(pool=folder).record("0").countries


@pytest.mark.parametrize(
    ("name", "mode", "message"),
    [
        ("Chad", "RGB", "with the suffix .png"),
        ("St. Lucia", "RGB", "with the suffix .png"),
        ("Africa/Chad.tif", "RGB", "lies in a subfolder"),
        ("Chad.tif", "I;16", "more than 8 bits"),
        ("Chad.tif", "I;16B", "more than 8 bits"),
        ("Chad.tif", "F", "more than 8 bits"),
    ],
)
def test_no_picture_is_passed_over_or_read_as_white(simulate, folder, name, mode, message):
    (folder / "Africa").mkdir()
    Image.new(mode, (6, 4)).save(folder / name, "TIFF")
    with pytest.raises(swarmlens.InputError, match=f"{name}' .*{message}"):
        simulate(pool=folder)


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("4, 8,", ["4", "8"]),
        ("Côte d'Ivoire,Peru,l'Italie", ["Côte d'Ivoire", "Peru", "l'Italie"]),
        ("commit note='red, white' to=Peru,unset", ["commit note='red, white' to=Peru", "unset"]),
        ('say text="it\'s \\"a, b\\"",x=\'[1, 2]\'', ['say text="it\'s \\"a, b\\""', "x='[1, 2]'"]),
        ("\"red, white\", 'blue, green',plain", ["red, white", "blue, green", "plain"]),
    ],
)
def test_only_a_comma_outside_quotes_sweeps(typed, values):
    assert settings_of([f"name={typed}"]) == {"name": values}


def test_a_patch_with_a_comma_in_its_note_is_one_condition(cli):
    patch = "commit agent=0 to=Peru note='red, white'"
    done = cli("run", "flag", "--set", f"patch={patch}", "--seeds", "0", "--no-report", "--format", "json")
    assert [row["patch"] for row in json.loads(done.stdout)] == [patch]


def test_paths_in_a_study_file_are_relative_to_it(simulate, folder):
    Path("project").mkdir()
    folder.rename("project/flags")
    Path("project/mine.toml").write_text('game = "flag"\n[settings]\npool = "flags"')
    assert simulate("project/mine.toml").trials["pool"].to_list() == ["flags"]
