"""Replies that name another model than the one that was asked for."""

import pytest
from standin import by_request, completion, failure

import swarmlens
from swarmlens.models.served import is_same_model


@pytest.mark.parametrize(
    ("asked", "served"),
    [
        ("gpt-4o", "gpt-4o-2024-08-06"),
        ("gpt-4", "gpt-4-0613"),
        ("gpt-5.2", "gpt-5.2-2025-12-11"),
        ("gpt-4o-2024-08-06", "gpt-4o"),
        ("claude-haiku-4-5", "claude-haiku-4-5-20251001"),
        ("claude-sonnet-4-0", "claude-sonnet-4-20250514"),
        ("claude-3-5-haiku-latest", "claude-3-5-haiku-20241022"),
        ("claude-haiku-4-5", "us.anthropic.claude-haiku-4-5-20251001-v1:0"),
        ("anthropic/claude-sonnet-4.5", "anthropic/claude-4.5-sonnet-20250929"),
        ("meta-llama/llama-3.3-70b-instruct:free", "meta-llama/Llama-3.3-70B-Instruct"),
        ("models/gemini-2.0-flash", "gemini-2.0-flash-001"),
        ("gemini-flash-latest", "gemini-2.5-flash-preview-09-2025"),
        ("gemini-2.5-pro", "gemini-2.5-pro-preview-05-06"),
        ("mistral-large-latest", "mistral-large-2411"),
        ("llama3.3-70b", "llama-3.3-70b"),
        ("qwen2.5", ".../qwen2.5.gguf#0a1b2c3d"),
        ("llama3.2", "llama3.2:latest"),
        ("qwen2.5", "/models/Qwen2.5-7B-Instruct-Q4_K_M.gguf"),
    ],
)
def test_a_snapshot_or_a_usual_alias_is_the_same_model(asked, served):
    assert is_same_model(asked, served)


@pytest.mark.parametrize(
    ("asked", "served"),
    [
        ("gpt-4o", "gpt-4o-mini-2024-07-18"),
        ("gpt-4o-mini", "gpt-4o"),
        ("gpt-4", "gpt-4o"),
        ("gpt-5", "gpt-5.2-2025-12-11"),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-08-06"),
        ("o3", "o1"),
        ("claude-opus-4", "claude-opus-4-1-20250805"),
        ("claude-opus-4-5", "claude-sonnet-4-5"),
        ("gemini-2.5-flash", "gemini-2.5-flash-lite"),
        ("llama-3.1-70b", "llama-3.1-8b"),
        ("qwen2.5:1.5b", "qwen2.5:0.5b"),
        ("deepseek-reasoner", "deepseek-v4-flash"),
        ("google/gemini-2.0-flash-exp:free", "x-ai/grok-4"),
    ],
)
def test_another_version_size_or_family_is_another_model(asked, served):
    assert not is_same_model(asked, served)


def test_a_run_that_stops_early_has_already_warned_of_another_model(ask, server, capsys):
    server.reply = lambda body: by_request(body) if len(server.requests) < 3 else failure(401, "No.")
    with pytest.raises(swarmlens.InputError):
        ask(model="openai:big-2", concurrency=1, progress=True)
    assert capsys.readouterr().err.count("came from another model: stand-in-1") == 1


def test_results_name_the_model_that_answered_in_place_of_another(ask, server):
    served = {"big-2": "small-2", "good-2": "good-2-2026-01-31"}
    server.reply = lambda body: completion(by_request(body)) | {"model": served[body["model"]]}
    results = swarmlens.load(ask(model=["openai:big-2", "openai:good-2"]).folder)
    for table in (results.summary, results.trials):
        assert table.select("model", "answered_by").rows() == [("openai:big-2", "small-2"), ("openai:good-2", None)]
    assert "replies for openai:big-2 say that they came from another model: small-2" in " ".join(results.text().split())

    faithful = ask(model="openai:good-2")
    assert "answered_by" not in faithful.summary.columns
    assert "WARNING" not in faithful.text()
