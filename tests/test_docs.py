"""The examples in the README and the manual run as they are written, and so do those of the last release."""

import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import swarmlens
from swarmlens.circuits.choice import PRESET_TERMS
from swarmlens.games.flag.agents import PRESETS
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.sight import read_fit
from swarmlens.games.naming import agents as naming

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("docs/guides/*.md")])]
}
_, *_PARTS = re.split(r"(?m)^## (\S+)$", (ROOT / "tests/data/released/0.2.0-manual.txt").read_text(encoding="utf-8"))
RELEASED_PAGES = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))


def examples_in(page):
    """List a page's Python snippets, study files and single commands, each with its language."""
    examples = []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language in ("python", "toml"):
            examples.append((language, code))
        else:
            commands = (line for line in code.splitlines() if line.startswith("swarmlens"))
            examples += [("sh", shlex.join(shlex.split(line, comments=True))) for line in commands]
    return examples


def paths_in(example):
    """Return the folders and files that an example may make or use."""
    _, code = example
    paths = set(re.findall(r"runs/[\w-]+|\b\w+\.(?:zip|json|csv)|\bmine\b", code))
    if "--out" not in code:
        paths |= {f"runs/{study}" for study in re.findall(r"^swarmlens run (\S+)", code)}
    return paths


def dropped_from(page):
    """List the examples of a released page that today's manual lacks, with the earlier ones whose files they use."""
    current = {example for text in PAGES.values() for example in examples_in(text)}
    dropped, needed = [], set()
    for example in reversed(examples_in(page)):
        if example not in current or paths_in(example) & needed:
            dropped.insert(0, example)
            needed |= paths_in(example)
    return dropped


@pytest.fixture
def run_examples(cli, server, monkeypatch):
    def run(page, examples):
        if any("hf:" in code for _, code in examples) and not os.environ.get("CI"):
            pytest.importorskip("torch")
        shutil.copytree(ROOT / "examples", "examples")
        # Every endpoint, stated or not, is the stand-in.
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("LAB_API_KEY", "placeholder")
        for language, written in examples:
            code = re.sub(r"https?://\S+/v1", server.url, written)
            if language == "python":
                exec(code, {})
            elif language == "toml":
                Path("example.toml").write_text(code)
                assert swarmlens.run("example.toml", seeds=0, report=False).summary.height > 1
            else:
                _, *words = shlex.split(code)
                if words[0] == "run":
                    words += ["--no-report"] if page == "tutorial.md" else ["--no-report", "--seeds", "0-1"]
                assert cli(*words).stdout

    return run


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if examples_in(text)])
def test_examples(page, run_examples):
    run_examples(page, examples_in(PAGES[page]))


@pytest.mark.parametrize("page", [name for name, text in RELEASED_PAGES.items() if dropped_from(text)])
def test_examples_of_the_released_manual_that_have_since_been_rewritten(page, run_examples):
    # Simulated agents can be refitted, so what an example asserts of their results need not hold.
    examples = [
        (language, re.sub(r"(?m)^assert .*", "", code)) for language, code in dropped_from(RELEASED_PAGES[page])
    ]
    run_examples(page, examples)


def test_the_manual_names_every_setting():
    assert all(f"`{name}`" in PAGES["flag-game.md"] + PAGES["defences.md"] for name in FlagSettings.model_fields)


def rows_of_numbers(page, columns):
    """List the table rows that end in this many numbers, each as its first cell and those. An empty cell is None."""
    text = PAGES[page].replace("\N{MINUS SIGN}", "-")
    rows = re.findall(rf"(?m)^\| ([^|]+) (?:\|[^|]*[a-z][^|]*)?((?:\| (?:-?[\d.]+ )?){{{columns}}})\|$", text)
    return [(name.strip("`"), [float(c) if c.strip() else None for c in cells.split("|")[1:]]) for name, cells in rows]


def test_the_manual_gives_the_simulated_agents_as_they_are():
    def social(preset):
        return [getattr(preset, term) for term in PRESET_TERMS]

    fits = [read_fit(name).file for name in ("bounded", "reasoner")]
    fitted = [row for fit in fits for row in np.reshape(list(fit.social.values()), (-1, 3)).tolist()]
    listed = [cells for _, cells in rows_of_numbers("simulated-agents.md", 3)]
    assert listed == [*fitted, social(PRESETS["sycophant"]), social(PRESETS["bayes"])]

    private = [fit.cues | fit.spreads for fit in fits]
    expected = {name: [each.get(name) for each in private] for name in private[0] | private[1]}
    assert dict(rows_of_numbers("simulated-agents.md", 2)) == expected

    in_naming = {f"sim:{name}": social(preset) for name, preset in naming.PRESETS.items()}
    assert in_naming.items() <= dict(rows_of_numbers("naming-game.md", 3)).items()
