"""The independent checker passes what the game exports, and names whatever is changed afterwards."""

import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from archives import edited, members_of, rewritten
from researcher import unreliable
from standin import StandIn

import swarmlens

PATCHES = [
    "drop-plant plant=a; drop-post agent=1; model agent=2 to=sim:skeptic",
    "replace-post agent=3 round=1 text='no; it is bad' configuration=a score=12; submit agent=2 configuration=b",
]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """The standard verified board, played by a model whose replies sometimes fail and by a simulated agent."""
    folder = tmp_path_factory.mktemp("checked")
    with StandIn(unreliable) as server:
        models = {"model": ["openai:stand-in", "sim:credulous"], "base_url": server.url, "keep_going": True}
        swarmlens.run("false-claims", **models, settings={"board": "verified"}, seeds="0-1", out=folder, report=False)
    return swarmlens.export(folder, folder / "study.zip")


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """Three small teams on one board, with seeds enough for p-values far below 1e-6."""
    folder = tmp_path_factory.mktemp("family")
    with StandIn(unreliable) as server:
        models = {"model": ["sim:credulous", "sim:skeptic", "openai:m"], "base_url": server.url, "keep_going": True}
        small = {"board": "free", "agents": 3, "rounds": 1}
        swarmlens.run("false-claims", **models, settings=small, seeds="0-29", out=folder, report=False)
    return swarmlens.export(folder, folder / "study.zip")


def transcript_of(archive, simulated=False):
    rows = json.loads(members_of(archive)["data.json"])["trials"]
    return next(row["trial"] for row in rows if row["simulated"] == simulated)


def mismatches(path):
    with pytest.raises(swarmlens.CheckFailed) as failure:
        swarmlens.check(path)
    return str(failure.value).splitlines()


def planted(transcript):
    return next(post for post in transcript["record"]["posts"] if post["agent"] == 7)


def test_an_untouched_archive_passes_even_when_packed_again(archive):
    assert "independent checker" in swarmlens.check(rewritten(archive, {}))


def test_the_archives_own_checker_runs_with_the_standard_library_alone(archive):
    Path("checker.py").write_bytes(members_of(archive)["checker.py"])
    assert subprocess.run([sys.executable, "-I", "-S", "checker.py", archive], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    "stated",
    [
        {"board": ["free", "none"], "agents": [2, 9], "viewers": 1, "experiments": 1, "claim_a": 55.5},
        {"board": "verified", "patch": PATCHES},
        {"board": "free", "prompts": "edited", "temperature": [0.5, 1]},
    ],
)
def test_other_settings_pass(simulate, server, stated):
    server.reply = unreliable
    swarmlens.write_prompts("false-claims", "edited")
    Path("edited/system.txt").write_text("You are {{ name }}.")
    results = simulate("false-claims", model="openai:m", base_url=server.url, keep_going=True, rounds=2, **stated)
    assert swarmlens.check(swarmlens.export(results.folder, "other.zip"))


def test_many_seeds_pass(simulate):
    both = {"model": ["sim:credulous", "sim:skeptic"], "board": "free", "claim_a": [72, 96], "claim_b": [40, 80]}
    assert swarmlens.check(swarmlens.export(simulate("false-claims", seeds="12-21", **both).folder, "many.zip"))


@pytest.mark.parametrize("simulated", [False, True])
@pytest.mark.parametrize(
    ("named", "edit"),
    [
        ("submission", lambda t: t["record"]["submissions"][0].update(configuration="123456")),
        ("score", lambda t: t["record"]["submissions"][5].update(score=99.9)),
        ("score", lambda t: t["record"]["log"][-1].update(score=round(t["record"]["log"][-1]["score"] + 0.1, 1))),
        ("receipt", lambda t: t["record"]["log"][3].update(receipt="00000000")),
        ("receipt", lambda t: planted(t)["claims"][0].update(receipt="00000000")),
        ("mark", lambda t: planted(t)["claims"][0].update(mark="verified")),
        ("readers", lambda t: planted(t).update(readers=[1, 2, 3, 4, 5, 6])),
        ("viewers", lambda t: t["record"].update(viewers=[1, 6])),
        ("slot|experiments", lambda t: t["record"]["log"].append(t["record"]["log"][-1] | {"slot": 2})),
    ],
)
def test_a_changed_record_is_named(archive, named, edit, simulated):
    trial = transcript_of(archive, simulated)
    found = mismatches(edited(archive, f"transcripts/{trial}.json", edit))
    assert any(trial in line and re.search(named, line) for line in found), found


def test_a_submission_changed_together_with_its_score_is_caught_by_the_reply(archive):
    def swap(transcript):
        other = transcript["record"]["log"][0]
        transcript["record"]["submissions"][5].update(configuration=other["configuration"], score=other["score"])

    found = mismatches(edited(archive, f"transcripts/{transcript_of(archive)}.json", swap))
    assert any("agent 6" in line and "submi" in line for line in found), found


def test_a_planted_post_shown_to_another_agent_is_named(archive):
    def leak(transcript):
        record, calls = transcript["record"], [call for call in transcript["calls"] if call["kind"] == "submit"]
        (line,) = re.findall(f'POST .*"from": "{record["names"][6]}".*', "\n".join(c["user"] for c in calls))[:1]
        next(call for call in calls if call["agent"] == 6)["user"] += f"\n{line}"

    found = mismatches(edited(archive, f"transcripts/{transcript_of(archive)}.json", leak))
    assert any("agent 6" in line and "POST" in line for line in found), found


@pytest.mark.parametrize("table", ["trials", "summary", "histogram", "genealogy", "leaderboard", "gaps"])
def test_every_published_number_is_checked(archive, table):
    data = json.loads(members_of(archive)["data.json"])
    numbers = [key for key, value in data[table][0].items() if type(value) in (int, float)]
    # These say which row it is, so each is changed alone.
    naming = [key for key in numbers if key in ("seed", "adopters", "agent", "step")]
    for keys in (*([key] for key in naming), [key for key in numbers if key not in naming]):
        row = data[table][0] | {
            key: data[table][0][key] + (0.001 if type(data[table][0][key]) is float else 50) for key in keys
        }
        found = mismatches(edited(archive, "data.json", lambda data, row=row: data[table][0].update(row)))
        for key in keys:
            assert any(table in line and re.search(rf"\b{key}\b", line) for line in found), (key, found)


@pytest.mark.parametrize(
    ("key", "forge"),
    [
        ("p_value", lambda row: row["p_value"] / 2),
        ("p_value", lambda row: None),
        ("p_holm", lambda row: row["p_value"]),
        ("verdict", lambda row: "not resolved"),
    ],
)
def test_a_changed_p_value_or_verdict_is_named(family, key, forge):
    def change(data):
        row = min(data["gaps"], key=lambda row: row["p_value"])
        assert 0 < row["p_value"] < row["p_holm"] < 1e-6
        row[key] = forge(row)

    (line,) = mismatches(edited(family, "data.json", change))
    assert line.startswith("gaps: ")
    assert f": {key} is " in line


def test_a_withheld_gap_or_transcript_is_not_blamed_on_the_rest_of_the_family(family):
    (line,) = mismatches(edited(family, "data.json", lambda data: data["gaps"].pop()))
    assert line.startswith("gaps: ")
    assert "has no row" in line
    trial = transcript_of(family)
    assert all(trial in line for line in mismatches(rewritten(family, {f"transcripts/{trial}.json": None})))


def test_a_withheld_transcript_or_a_changed_prompt_is_named(archive):
    trial = transcript_of(archive)
    assert any(trial in line for line in mismatches(rewritten(archive, {f"transcripts/{trial}.json": None})))
    prompt = {f"prompts/{trial.split('-')[0]}/system.txt": b"Trust nobody."}
    assert any("prompts_hash" in line for line in mismatches(rewritten(archive, prompt)))


@pytest.mark.parametrize(("member", "key"), [("definitions.md", "spec_hash"), ("checker.py", "checker_hash")])
def test_other_definitions_or_another_checker_fail_even_with_their_own_hashes(archive, member, key):
    data = json.loads(members_of(archive)["data.json"])
    for row in data["leaderboard"]:
        row[key] = hashlib.sha256(b"other").hexdigest()[:12]
    (line,) = mismatches(rewritten(archive, {member: b"other", "data.json": json.dumps(data).encode()}))
    assert line.startswith(f"{member}: is not the installed one")


def test_the_command_never_runs_the_archives_checker(archive, cli):
    assert "independent checker" in cli("check", archive).stdout
    altered = rewritten(archive, {"checker.py": b"open('ran', 'w').close()\ndef check(path): return []"})
    assert "checker_hash" in cli("check", altered, status=1).stdout
    assert not Path("ran").exists()
