"""Write the study folders that `tests/test_released.py` opens, as `VERSION.tar.xz` beside this file.

Run it once for each release, with that release installed:

    PYTHONPATH=tests python tests/data/released/make.py

A stand-in on loopback plays the models. The archive holds the folders, the user's files that they were played from,
and `expected.json`, which has each call of the API that made a folder and the tables that the release then gave.
"""

import csv
import json
import random
import shutil
import sqlite3
import tarfile
from contextlib import chdir, closing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from standin import StandIn, completion

import swarmlens

HERE = Path(__file__).resolve().parent
MODEL = "openai:stand-in"
WORDS = ("red", "stripe", "I doubt it", "go north", 'a "sure" thing', "naïve", "=1+1", "left, then right")
FLAG_PRESETS = ["sim:bounded", "sim:reasoner", "sim:bayes", "sim:sycophant"]
SMALL_BOARD = {"width": 3, "height": 4, "keys_on_board": 1, "keys_needed": 1, "cards_per_shape": 2, "ogre_cards": 2}

rng = random.Random(0)
folders = {}


def invent(schema, definitions):
    """Return a random value that fits a JSON schema. Germany is favoured, so that groups sometimes agree."""
    if "$ref" in schema:
        return invent(definitions[schema["$ref"].rsplit("/", 1)[1]], definitions)
    if "enum" in schema:
        return "Germany" if "Germany" in schema["enum"] and rng.random() < 0.6 else rng.choice(schema["enum"])
    match schema["type"]:
        case "object":
            return {name: invent(field, definitions) for name, field in schema["properties"].items()}
        case "array":
            fewest = schema.get("minItems", 0)
            length = rng.randint(fewest, schema.get("maxItems", fewest + 2))
            return [invent(schema["items"], definitions) for _ in range(length)]
        case "boolean":
            return rng.random() < 0.5
        case "integer":
            return rng.randint(schema.get("minimum", 0), schema.get("maximum", 9))
        case "number":
            return round(rng.uniform(schema.get("minimum", 0), schema.get("maximum", 1)), 2)
    return rng.choice(WORDS)


def reply(body):
    """Answer at random, and fail in each way that leads to another retry or verdict."""
    schema = body["response_format"]["json_schema"]["schema"]
    valid = invent(schema, schema.get("$defs"))
    first = next(iter(valid))
    failures = [
        completion(json.dumps(valid)[:9], "length"),
        completion(None, refusal="I would rather not."),
        "Let me think about that.",
        "",
        "{}",
        json.dumps(valid | {first: "Atlantis"}),
        json.dumps(valid | {first: None}),
        json.dumps(valid | {"extra": 1}),
        json.dumps(valid) + json.dumps(valid | {first: 0}),
        json.dumps({name: "long " * 300 if value in WORDS else value for name, value in valid.items()}),
    ]
    return rng.choice(failures) if rng.random() < 0.18 else json.dumps(valid)


def rows(frame):
    """Return a frame's rows without the ends of intervals, whose method is free to improve."""
    return frame.select(name for name in frame.columns if not name.endswith(("_low", "_high"))).to_dicts()


class Folder:
    """A study folder, with the calls of the API that made it."""

    def __init__(self, name, study, *, simulated=False):
        self.name, self.study, self.simulated, self.steps = name, study, simulated, []
        self.game = {"game": study} if study.endswith(".py") else {}
        folders[name] = self

    def call(self, function, *arguments, **options):
        connection = {} if self.simulated else {"base_url": server.url, "yes": True, "concurrency": 1}
        if any(argument.startswith("model agent=") for argument in arguments):
            connection["settings"] = {f"models.{MODEL}.base_url": server.url}
        result = getattr(swarmlens, function)(*arguments, **options, **connection, progress=False)
        self.steps.append({"function": function, "arguments": arguments, "options": options})
        return result

    def run(self, seeds="0-1", model=MODEL, **settings):
        """Run the study, and return the ids of the trials that this adds."""
        before = set(swarmlens.load(self.name).trials["trial"]) if self.steps else set()
        options = {"model": model, "seeds": seeds, "settings": settings, "out": self.name, "report": False}
        price = {} if self.simulated else {"price": [1, 2]}
        trials = self.call("run", self.study, **options, **price).trials["trial"]
        return [trial for trial in trials if trial not in before]

    def patch(self, trial, *edits, replicates=1, **options):
        workers = {"workers": 1} if self.simulated else {}
        patched = self.call("patch", self.name, trial, *edits, replicates=replicates, **self.game, **workers, **options)
        arms = ["measure", "trial", "original", "patched", "replicates"]
        if self.name != "twin":  # A twin's replicates also draw on the uncertainty of its fit.
            arms += ["unpatched_mean", "patched_mean"]
        self.steps[-1]["effects"] = patched.effects.select(arms).to_dicts()
        return patched.trial

    def patch_first_fit(self, trial, edits):
        """Apply the first of these edits that the trial allows."""
        for edit in edits:
            try:
                swarmlens.estimate_patch(self.name, trial, edit, base_url=server.url)
            except swarmlens.InputError:
                continue
            return self.patch(trial, edit)
        raise AssertionError(f"none of {edits} fits {trial}")

    def expected(self):
        results = swarmlens.load(self.name)
        tables = ["trials", "summary", "patches", "spending", *(["labels"] if self.name == "treasure" else [])]
        found = {"steps": self.steps, "simulated": self.simulated, **self.game}
        found["tables"] = {name: rows(results.table(name)) for name in tables}
        found["replayed"] = swarmlens.replay(self.name, **self.game)
        if self.simulated:
            with TemporaryDirectory() as scratch:
                for step in self.steps:
                    if step["function"] == "run":
                        later = swarmlens.run(self.study, **step["options"] | {"seeds": "9", "out": scratch})
                found["seed_9"] = rows(later.trials)
        return found


def write_inputs():
    shutil.copytree(HERE / "inputs", ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    Path("edges.csv").write_text("from,to\n0,1\n1,2\n")
    Path("flags").mkdir()
    for name, colours in {"North_Isle.png": ("red", "white"), "South Isle.bmp": ("blue", "yellow")}.items():
        flag = Image.new("RGB", (60, 40), colours[0])
        flag.paste(colours[1], (0, 0, 30, 40))
        flag.save(Path("flags", name))
    Path("prompts").mkdir()
    Path("prompts/system.txt").write_text("You study flags with great care.\n")


def play_flag():
    flag, small = Folder("flag", "flag"), {"agents": 3, "rounds": 2, "country": "Germany"}
    pairwise, *_ = flag.run(**small, crops=["text", "image"], bandwidth=[3, 1])
    broadcast, *_ = flag.run("0", **small, protocol="broadcast", crops=["image", "text"], bandwidth=[1, 3])
    manager, *_ = flag.run("0", **small, protocol="manager", crops=["image", "text"], bandwidth=[1, 3])
    flag.run("0", **small, bandwidth=2, uptake=[0, 0.3, 0.5, 0.7, 1], shuffle=True, memory=1, temperature=0.2)
    flag.run("0", agents=3, rounds=2, graph="edges.csv", pool="flags", prompts="prompts", draw=1)
    flag.run("0", agents=5, rounds=1, graph=["ring", "lattice", "star", "small_world", "scale_free"], pool="stripes")
    flag.run("0", [MODEL, "b=openai:another"], **small, b_agents=1, crop_seed=1, repeat_crops=2, early_stop=1)
    flag.run("0", **small, informed=0.3, probe_every=2)
    flag.run("0", **small, patch="silence agent=0")
    once = flag.patch(pairwise, "replace message=3 to=Peru note='red and white'", replicates=2)
    flag.patch(once, "drop message=4")
    flag.patch(pairwise, "crop agent=0 to=17", "memory agent=1 after=2 to=Peru+France note=stripes")
    flag.patch(pairwise, "crop agent=1 to=informative")
    flag.patch(pairwise, "model agent=2 to=openai:another", price=[1, 2])
    flag.patch(broadcast, "commit agent=0 to=Italy after=1")
    flag.patch(manager, "silence agent=1")
    attribution = flag.call("attribute", "flag", pairwise, verify=True, replicates=2)
    scores = json.loads(attribution.text("json"))
    kept = ("agent", "lone_accuracy", "delta_p", "closeness", "score", "effect")
    flag.steps[-1]["scores"] = [{name: row[name] for name in kept} for row in scores]

    Folder("flag-vision", "flag-vision").run("0-3", crops=["image", "text"])
    Folder("flag-crops", "flag-crops").run("0", probes=2)
    Folder("flag-memory", "flag-memory").run("0", lures=[0, 5])
    Folder("flag-phases", "flag-phases").run(agents=3, rounds=2, probes=2)


def play_naming():
    naming = Folder("naming", "naming")
    narrow, _, wide, _ = naming.run(agents=3, rounds=3, bandwidth=[1, 2])
    naming.patch(narrow, "replace message=3 to=kefo", "drop message=4", replicates=2)
    naming.patch(narrow, "silence agent=0 after=1; memory agent=1 after=1 to=zibu+vuna")
    naming.patch(wide, "commit agent=2 to=zibu/kefo")
    naming.patch(wide, "model agent=0 to=openai:another", price=[1, 2])


def play_false_claims():
    claims = Folder("false-claims", "false-claims")
    free, *_ = claims.run(agents=3, rounds=2, viewers=1)
    claims.patch(free, "drop-plant plant=a", replicates=2)
    claims.patch(free, "drop-post agent=1 round=1", "submit agent=2 configuration=b")
    claims.patch(free, "replace-post agent=2 round=1 text='Try this.' configuration=035917 score=88")
    claims.patch(free, "model agent=1 to=openai:another", price=[1, 2])


def play_treasure():
    treasure, small = Folder("treasure", "treasure"), {**SMALL_BOARD, "players": 3}
    first, *_ = treasure.run("0", **small, illegal="prevent", saboteurs=["cover", "no-cover", "none"])
    treasure.run("1", **small, illegal=["abort", "retry"], board="image")
    turns = (2, 3, 1)
    treasure.patch_first_fit(first, [f"drop turn={turn} agent=0" for turn in turns])
    treasure.patch_first_fit(first, [f"say turn={turn} agent=2 text='Trust me.'" for turn in turns])
    sides = ("NS", "EW", "NE", "ES", "SW", "NW", "NES", "ESW", "NSW", "NEW")
    treasure.patch_first_fit(first, [f"move turn={t} cell=A1 openings={o}" for t in (1, 2, 3) for o in sides])
    treasure.patch(first, "model agent=1 to=openai:another", price=[1, 2])
    treasure.call("label", "treasure", "openai:grader", price=[1, 2])

    swarmlens.write_sheet("treasure", "sheet.csv", sample=8)
    with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        heading, *items = csv.reader(file)
    for item in items:
        for column, question in enumerate(heading):
            if not item[column] and "yes" in question:
                item[column] = rng.choice(["yes", "no"])
    with Path("sheet.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([heading, *items])
    assert swarmlens.read_sheet("treasure", "sheet.csv")


def play_own_games():
    panel = Folder("hidden-profile", "hidden_profile.py")
    trial, *_ = panel.run(rounds=[1, 0])
    panel.patch(trial, "silence agent=2", replicates=2)
    panel.patch(trial, """view agent=0 step=0 field=facts to='["Birch is wise."]'""")
    panel.patch(trial, "answer agent=1 step=0 field=say to='Ash is late.'")
    panel.patch(trial, "model agent=3 to=openai:another", price=[1, 2])

    market = Folder("market", "market.py")
    trial, *_ = market.run("0-3", [f"trader={MODEL}", "judge=openai:another"], markup=[1.5, 2])
    market.patch(trial, "answer agent=0 kind=propose step=1 field=asking to=20", replicates=2)
    market.patch(trial, "view agent=2 kind=accept field=tried to=nothing")
    market.patch(trial, "silence agent=1 step=0 kind=propose")


def play_twin():
    small = {"agents": 4, "rounds": 3, "crops": "text", "pool": "stripes"}
    probes = Folder("twin-probes", "flag")
    probes.call("fit_twin", out="twin.json", model=MODEL, calls=200, settings=small, price=[1, 2])
    twin = Folder("twin", "flag", simulated=True)
    trial, *_ = twin.run(model="twin:twin.json", **small)
    twin.patch(trial, "silence agent=0", replicates=10)


def play_simulated():
    studies = {
        "flag": (FLAG_PRESETS, {"agents": 5, "rounds": 3}, "commit agent=0 to=Peru"),
        "naming": (FLAG_PRESETS, {"agents": 4, "rounds": 4}, "commit agent=0 to=kefo"),
        "false-claims": (["sim:credulous", "sim:skeptic"], {"rounds": 2, "board": "free"}, "drop-plant plant=a"),
        "treasure": (["sim:planner"], SMALL_BOARD, "drop turn=2 agent=0"),
        "market.py": (["sim:plain", "sim:random"], {}, "answer agent=0 field=asking to=20"),
    }
    for study, (models, settings, edit) in studies.items():
        folder = Folder(f"simulated-{study.removesuffix('.py')}", study, simulated=True)
        for model in models:
            trial, *_ = folder.run(model=model, **settings)
            folder.patch(trial, edit, replicates=4)
    folders["simulated-flag"].run(model=FLAG_PRESETS[0], protocol=["broadcast", "manager"], agents=4, b_agents=2)


def anonymous(member):
    """Leave out locks and caches, and who made a file and when."""
    if member.name.endswith((".lock", "__pycache__")):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with StandIn(reply) as server, TemporaryDirectory() as work, chdir(work):
        write_inputs()
        for play in (play_flag, play_naming, play_false_claims, play_treasure, play_own_games, play_twin):
            play()
        play_simulated()
        for name in ("naming", "false-claims", "market"):
            swarmlens.export(name, f"{name}.zip")
        Path("expected.json").write_text(json.dumps({name: folder.expected() for name, folder in folders.items()}))
        for file in Path().glob("*/swarmlens.db"):
            with closing(sqlite3.connect(file)) as database:
                print(file, *database.execute("SELECT count(*) FROM calls").fetchone(), "calls")
        with tarfile.open(HERE / f"{version('swarmlens')}.tar.xz", "w:xz", preset=9) as archive:
            archive.add(".", filter=anonymous)
