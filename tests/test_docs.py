"""The examples in the README and the manual run as they are written."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

import swarmlens
from swarmlens.games.flag.agents import PRESETS
from swarmlens.games.flag.settings import FlagSettings

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if "```" in text])
def test_examples(page, cli, server, monkeypatch):
    if "hf:" in "".join(re.findall(r"```.*?```", PAGES[page], re.DOTALL)) and not os.environ.get("CI"):
        pytest.importorskip("torch")
    shutil.copytree(ROOT / "examples", "examples")
    # Every endpoint, stated or not, is the stand-in.
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("LAB_API_KEY", "placeholder")
    for language, code in re.findall(
        r"```(\w+)\n(.*?)```", re.sub(r"https?://\S+/v1", server.url, PAGES[page]), re.DOTALL
    ):
        if language == "python":
            exec(code, {})
        elif language == "toml":
            Path("example.toml").write_text(code)
            assert swarmlens.run("example.toml", seeds=0, report=False).summary.height > 1
        else:
            for words in (
                shlex.split(line, comments=True) for line in code.splitlines() if line.startswith("swarmlens")
            ):
                brief = ["--no-report", "--seeds", "0-1"] if words[1] == "run" else []
                brief = brief[:1] if page == "tutorial.md" else brief
                assert cli(*words[1:], *brief).stdout


def test_the_manual_names_every_setting_and_gives_the_presets_as_they_are():
    assert all(f"`{name}`" in PAGES["flag-game.md"] for name in FlagSettings.model_fields)
    for name, preset in PRESETS.items():
        (row,) = re.findall(
            rf"^\| `sim:{name}`[^|]*((?:\|[^|]*){{5}})\|.*\|$", PAGES["simulated-agents.md"], re.MULTILINE
        )[:1]
        cells = [float(cell.replace("\N{MINUS SIGN}", "-")) if cell.strip() else None for cell in row.split("|")[1:]]
        assert cells == list(preset.identity().values())[1:]
