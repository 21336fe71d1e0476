"""Editing prompts."""

from pathlib import Path

import pytest
from standin import answer, text_of

import swarmlens


def edit(name, old, new):
    path = Path("mine", name)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_two_wordings_are_compared_on_the_same_seeds_and_never_pooled(cli, server):
    server.reply = lambda body: answer(body, "France" if "Think hard" in text_of(body) else "Peru")
    cli("prompts", "flag", "--out", "mine")
    edit("answer.txt", "Reply with", "Think hard. Reply with")
    settings = ["--set", "prompts=default,./mine", "--set", "country=France", "--set", "rounds=1", "--no-report"]
    run = ["run", "flag", "--model", "openai:m", "--base-url", server.url, "--out", "study", *settings]
    cli(*run)
    (row,) = swarmlens.compare("study", by="prompts", baseline="default").to_dicts()
    assert (row["prompts"], row["pairs"], row["accuracy"], row["also_differs"]) == ("./mine", 10, 1, "")

    edit("answer.txt", "Think hard", "Think fast")
    assert "prompts_hash" in cli(*run).stdout
    summary = swarmlens.load("study").summary
    assert summary.select("prompts", "trials", "accuracy").rows() == [
        ("default", 10, 0),
        ("./mine", 10, 1),
        ("./mine", 10, 0),
    ]
    assert summary["prompts_hash"].n_unique() == 3


def test_saving_a_template_on_windows_is_not_an_edit(ask, server):
    for path in swarmlens.write_prompts("flag", "mine"):
        text = path.read_bytes()
        path.unlink()
        path.with_name(path.name.upper()).write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n")
    assert ask(prompts=["default", "mine"]).summary["prompts_hash"].n_unique() == 1
    assert len(server.requests) == 20


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("agent.txt", "{% endfor %}", "", "agent.txt, line"),
        ("agent.txt", "{{ message }}", "{{ message.author }}", "no attribute 'author'"),
        ("retry.txt", "{{ problem }}", "{{ problme }}", "'problme' is undefined"),
        ("system.txt", "You are", "{{ countries | random }}", "No filter named 'random'"),
        ("system.txt", "You are", "{{ truth }}", "'truth' is undefined"),
        ("system.txt", "You are", "{{ countries.__class__.__mro__ }}", "unsafe"),
        ("system.txt", "You are", "{% include 'system.txt' %}", "recursion"),
    ],
)
def test_a_broken_template_is_found_before_any_call(ask, server, name, old, new, message):
    swarmlens.write_prompts("flag", "mine")
    edit(name, old, new)
    with pytest.raises(swarmlens.InputError, match=message):
        ask(prompts=["default", "mine"])
    assert not server.requests


def test_an_emptied_template_is_refused(ask):
    swarmlens.write_prompts("flag", "mine")
    Path("mine/agent.txt").write_text("")
    with pytest.raises(swarmlens.InputError, match="yields no text"):
        ask(prompts="mine")


def test_a_misnamed_template_is_not_ignored(ask):
    swarmlens.write_prompts("flag", "mine")
    Path("mine/agent.txt").rename("mine/agents.txt")
    with pytest.raises(swarmlens.InputError, match=r"the nearest is 'agent\.txt'"):
        ask(prompts="mine")


@pytest.mark.parametrize("name", ["agent.rtf", "Agent.txt.rtf", "agent.docx", "agent.md", "agent", "agent.txt"])
def test_an_edit_that_is_not_saved_as_plain_text_is_not_ignored(ask, name):
    swarmlens.write_prompts("flag", "mine")
    Path("mine", name).write_text(r"{\rtf1\ansi Name a country.}")
    with pytest.raises(swarmlens.InputError, match=f"{name}' .* as plain text"):
        ask(prompts="mine")


def test_notes_and_backups_can_lie_beside_the_templates(simulate):
    swarmlens.write_prompts("flag", "mine")
    for name in ("README.md", "agent.txt~", "agent.txt.bak", ".agent.txt.swp"):
        Path("mine", name).write_text("Name a country.")
    assert simulate(prompts=["default", "mine"]).summary["prompts_hash"].n_unique() == 1


def test_writing_the_prompts_again_keeps_edits():
    swarmlens.write_prompts("flag", "mine")
    edit("system.txt", "You are", "Thou art")
    with pytest.raises(swarmlens.InputError, match="differs from the default"):
        swarmlens.write_prompts("flag", "mine")
    assert "Thou art" in Path("mine/system.txt").read_text()


@pytest.mark.parametrize("system", ["{{ question }}", '{% include "uptake.txt" %}'])
def test_a_system_message_that_depends_on_the_question_follows_it(ask, server, system):
    Path("edited").mkdir()
    Path("edited/system.txt").write_text(system)
    Path("edited/uptake.txt").write_text("{{ question }}")
    ask(prompts="edited", repeat_crops=1)
    assert {body["messages"][0]["content"] for body in server.requests} == {"probe", "message"}
