"""The `hf:` route on real models. They cannot name flags, so this tests the arithmetic and the plumbing."""

import asyncio
import json
import math
import os
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import asynccontextmanager
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Literal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydantic import Field, create_model

import swarmlens
from swarmlens.models.model import Model
from swarmlens.models.parsing import Answer, parse, schema_of
from swarmlens.models.request import ChatMessage, Picture, Request, ToolSpec
from swarmlens.models.routes import route_of
from swarmlens.store.database import reading
from swarmlens.store.journal import Journal

if not find_spec("torch") and not os.environ.get("CI"):
    pytest.skip("needs the `local` extra", allow_module_level=True)

import torch
import transformers
from huggingface_hub import snapshot_download

TEXT, VISION = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolVLM-256M-Instruct"
SMALL = {"agents": 2, "rounds": 1, "crops": "text"}
TINY = {"vocab_size": 49_152, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2}
TINY |= {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 8, "initializer_range": 0.3}
COUNTRIES = ("Niger", "Nigeria", "Guinea", "Guinea-Bissau", "Côte d'Ivoire", "France")


def form(**fields):
    return create_model("Form", __base__=Answer, **{name: (kind, ...) for name, kind in fields.items()})


COUNTRY, NOTE = form(country=Literal[COUNTRIES]), form(note=str)
REASONED = form(country=Literal[COUNTRIES], reason=str)


def request(answer, user="Name a country in Africa.", pictures=()):
    return Request.single_turn(
        "Reply in JSON.", user, pictures, answer if isinstance(answer, str) else schema_of(answer)
    )


def route_for(name, **options):
    return route_of(Model(name="m", route=f"hf:{name}", **options))


@asynccontextmanager
async def opened(name, **options):
    route = route_for(name, **options)
    try:
        await route.open()
        yield route
    finally:
        await route.close()


def answers(name, requests, seeds=None, **options):
    async def together():
        async with opened(name, **options) as route:
            sent = zip(requests, seeds or range(len(requests)), strict=True)
            return await asyncio.gather(*(route.send(asked, route.parameters(seed)) for asked, seed in sent))

    return asyncio.run(together())


def details(reply):
    return json.loads(reply.response)


def scores(reply, choice=0):
    return list(details(reply)["choices"][choice]["log_probabilities"].values())


def journal(results):
    with reading(results.folder) as database:
        trials = database.sql.execute("SELECT number FROM trials").fetchall()
        return [
            SimpleNamespace(**call._asdict(), reply=reply)
            for (trial,) in trials
            for call, reply in Journal(database).calls(trial)
        ]


def reference(network, processor, prompt, options, **seen):
    """The log-probability of each option's texts, from one ordinary forward pass for each text, normalised."""

    @torch.inference_mode()
    def score(text):
        inputs = processor(text=prompt + text, add_special_tokens=False, return_tensors="pt", **seen)
        rows = network(**inputs).logits[0, :-1].double().log_softmax(-1)
        return rows.gather(1, inputs["input_ids"][0, 1:, None]).sum()

    totals = torch.stack([torch.stack([score(text) for text in texts]).logsumexp(0) for texts in options])
    return totals.log_softmax(0).tolist()


def text_reference(name, asked, options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    messages = [{"role": "system", "content": asked.system}, {"role": "user", "content": asked.user}]
    prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return reference(network, tokenizer, prompt, options)


WHOLE_ANSWERS = [[f'{{"country": "{country}"}}'] for country in COUNTRIES]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Save a tiny model with random weights, which rambles and has no idea of JSON."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(TEXT)

    def save(kind="llama", **changes):
        folder = tmp_path_factory.mktemp(kind)
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, **TINY | changes)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return save


def kept_loaded(name):
    route = route_for(name)
    asyncio.run(route.open())
    yield name
    asyncio.run(route.close())


@pytest.fixture(scope="module")
def tiny(build):
    yield from kept_loaded(build())


@pytest.fixture(scope="module")
def text():
    yield from kept_loaded(TEXT)


@pytest.fixture(scope="module")
def vision():
    yield from kept_loaded(VISION)


@pytest.fixture
def spare(tiny, tmp_path):
    return Path(shutil.copytree(tiny, tmp_path / "spare"))


def after_each_pass(monkeypatch, hook):
    """Have `hook` see, and perhaps change, the logits of every pass of a Llama network."""
    forward = transformers.LlamaForCausalLM.forward

    @wraps(forward)
    def hooked(self, **inputs):
        output = forward(self, **inputs)
        hook(inputs, output.logits)
        return output

    monkeypatch.setattr(transformers.LlamaForCausalLM, "forward", hooked)


def test_a_vision_model_plays_on_real_crops_and_encodes_each_once(vision, simulate, monkeypatch):
    from transformers.models.idefics3.modeling_idefics3 import Idefics3VisionTransformer as Encoder

    encoded, forward = [], Encoder.forward
    monkeypatch.setattr(Encoder, "forward", lambda *given, **named: encoded.append(1) or forward(*given, **named))
    results = simulate(model=f"hf:{vision}", agents=2, rounds=1, bandwidth=3, max_tokens=30)
    calls = journal(results)
    assert (results.summary["invalid_rate"][0], results.summary["invalid_replies"][0], len(calls)) == (0, 0, 6)
    assert all(call.pictures and details(call.reply)["batched"] for call in calls)
    # One more for the check against an ordinary pass.
    assert len(encoded) == len({name for call in calls for name in call.pictures}) + 1
    assert swarmlens.replay(results.folder) == 1


def test_scores_with_pictures_are_those_of_an_ordinary_pass(vision):
    pictures = [Picture(np.full((32, 48, 3), colour, np.uint8)) for colour in ((200, 0, 0), (0, 0, 200))]
    asked = [request(form(colour=Literal["red", "blue"]), "What colour is this?", (picture,)) for picture in pictures]
    red, blue = answers(vision, asked)
    expected = reference(
        transformers.AutoModelForImageTextToText.from_pretrained(vision, dtype=torch.float32),
        transformers.AutoProcessor.from_pretrained(vision),
        "<|im_start|>System: Reply in JSON.<end_of_utterance>\nUser:<image>What colour is this?<end_of_utterance>\n",
        [['Assistant: {"colour": "red"}'], ['Assistant: {"colour": "blue"}']],
        images=[Image.fromarray(pictures[1].pixels)],
        do_image_splitting=False,
    )
    assert scores(blue) == pytest.approx(expected, abs=1e-3)
    assert scores(red)[0] > math.log(0.5) > scores(blue)[0]


def test_a_text_model_plays_the_same_from_the_hub_and_from_a_folder(text, simulate, capfd):
    cached = snapshot_download(text, allow_patterns=["*.json", "model.safetensors"])
    shutil.copytree(cached, "weights", copy_function=lambda source, copy: Path(copy).symlink_to(source))
    hub, folder = (journal(simulate(model=f"hf:{name}", **SMALL)) for name in (text, "weights"))
    assert [call.reply.text for call in hub] == [call.reply.text for call in folder]
    assert len({call.reply.text for call in hub}) > 1
    assert len({json.loads(call.parameters)["seed"] for call in hub}) == len(hub) == 6
    assert details(hub[0].reply)["revision"] == Path(cached).name != details(folder[0].reply)["revision"]
    assert capfd.readouterr() == ("", "")
    Path("weights/more.json").write_text("{}")
    with pytest.raises(swarmlens.InputError, match="--moved"):
        simulate(model="hf:weights", out="run1", **SMALL)


def test_closed_choices_have_the_probabilities_of_an_ordinary_pass(text):
    dial, labels = Annotated[int, Field(ge=0, le=12)], Annotated[list[Literal["a", "ab"]], Field(min_length=1)]
    asked = [request(COUNTRY), request(form(n=dial, ok=bool)), request(form(tags=labels)), request(form(x=str | None))]
    options = [
        WHOLE_ANSWERS,
        [[f'{{"n": {n},'] for n in range(13)],
        [[f'{{"tags": ["{tag}"{end}' for end in (",", "]}")] for tag in ("a", "ab")],
        [['{"x": null}'], ['{"x": "']],
    ]
    for one, reply, texts in zip(asked, answers(text, asked, temperature=0.5, max_tokens=20), options, strict=True):
        expected = np.array(text_reference(text, one, texts))
        assert scores(reply) == pytest.approx(expected, abs=1e-3)
        chances = list(details(reply)["choices"][0]["probabilities"].values())
        assert chances == pytest.approx(np.exp(2 * expected) / np.exp(2 * expected).sum(), abs=1e-3)


def test_draws_follow_the_recorded_distribution_and_zero_takes_the_likeliest(text):
    replies = answers(text, [request(COUNTRY)] * 600, temperature=2)
    counts = Counter(f'"{parse(reply.text, COUNTRY).country}"' for reply in replies)
    chances = details(replies[0])["choices"][0]["probabilities"]
    for value, chance in chances.items():
        assert abs(counts[value] - 600 * chance) < 4 * math.sqrt(600 * chance * (1 - chance)) + 1
    likeliest = max(chances, key=chances.get)
    assert {r.text for r in answers(text, [request(COUNTRY)] * 20, temperature=0)} == {f'{{"country": {likeliest}}}'}


def test_a_batch_answers_as_one_at_a_time_does_in_fewer_passes(text, monkeypatch):
    asked = [request(REASONED, f"Name a country, and say why. Others say: {'Niger, ' * n}") for n in range(5)]
    passes = []
    after_each_pass(monkeypatch, lambda *_: passes.append(1))
    together, batched = answers(text, asked, max_tokens=24), len(passes)
    with_own_cache = snapshot_download(text, allow_patterns=["*.json", "model.safetensors"])

    async def singly():
        async with opened(with_own_cache, max_tokens=24) as route:
            return [await route.send(one, route.parameters(seed)) for seed, one in enumerate(asked)]

    alone = asyncio.run(singly())
    assert [reply.text for reply in together] == [reply.text for reply in alone]
    assert np.array([scores(r) for r in together]) == pytest.approx(np.array([scores(r) for r in alone]), abs=1e-3)
    assert batched < (len(passes) - batched) / 2
    assert [reply.usage.cache_read > 15 for reply in alone] == [False, True, True, True, True]


@pytest.mark.parametrize(
    ("kind", "changes", "batched"),
    [
        ("mistral", {"sliding_window": 8}, True),
        ("gemma3_text", {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}, True),
        ("llama", {"sliding_window": 8}, False),  # Llama ignores this setting, and only the check can tell.
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, False),
    ],
)
def test_other_architectures_are_exact_whether_or_not_they_batch(build, kind, changes, batched):
    folder = build(kind, **changes)
    (reply,) = answers(folder, [request(COUNTRY)])
    assert scores(reply) == pytest.approx(text_reference(folder, request(COUNTRY), WHOLE_ANSWERS), abs=1e-3)
    assert details(reply)["batched"] is batched


def test_a_cache_that_keeps_forgetting_changes_no_answer(tiny, spare, monkeypatch):
    asked = [request(REASONED, f"{n % 5} is the number. " * (1 + n % 3)) for n in range(40)]
    expected = answers(tiny, asked, max_tokens=24)
    monkeypatch.setattr("swarmlens.models.local.engine._KEPT_TOKENS", 64)
    assert [reply.text for reply in answers(spare, asked, max_tokens=24)] == [reply.text for reply in expected]


class Branch(Answer):
    left: "Branch | None"
    more: "list[Branch]"


class Dig(Answer):
    do: Literal["dig"]
    depth: Annotated[float, Field(gt=0, lt=0.5)]


class Say(Answer):
    do: Literal["say"]
    words: str


def bounded(kind):
    return st.builds(
        lambda low, span: Annotated[kind, Field(ge=low, le=low + span)],
        st.integers(-2_000, 2_000),
        st.sampled_from([0, 1, 9, 300, 10**6]),
    )


LEAVES = st.one_of(
    st.sampled_from([str, int, float, bool, None, Branch, Dig | Say, Annotated[Dig | Say, Field(discriminator="do")]]),
    st.sampled_from([Literal["a", "ab", 'q"\\', "", "日本"], Literal[1, 10, -1], Literal["only"], tuple[bool, int]]),
    st.sampled_from(
        [Annotated[str, Field(min_length=3, max_length=4)], Annotated[int, Field(gt=-8, lt=30, multiple_of=7)]]
    ),
    bounded(int),
    bounded(float),
)
KINDS = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        inner.map(lambda kind: kind and kind | None),
        st.builds(
            lambda kind, n: Annotated[list[kind], Field(min_length=n, max_length=n + 2)], inner, st.integers(0, 2)
        ),
        st.builds(form, a=inner, b=inner),
    ),
    max_leaves=3,
)


@settings(max_examples=40)
@given(st.builds(form, first=KINDS, second=KINDS), st.integers(0, 2**31 - 1), st.sampled_from([0, 1, 5]))
def test_every_answer_is_valid(tiny, answer, seed, temperature):
    (reply,) = answers(tiny, [request(answer)], [seed], temperature=temperature, max_tokens=120)
    assert reply.ending == "finished"
    assert reply.usage.output <= 120
    answer.model_validate_json(reply.text)


def test_unique_labels_are_never_repeated(tiny):
    labels = {"type": "array", "items": {"enum": ["a", "b", "c"]}, "uniqueItems": True, "minItems": 3}
    replies = answers(tiny, [request(json.dumps({"type": "object", "properties": {"labels": labels}}))] * 5)
    assert all(sorted(json.loads(reply.text)["labels"]) == ["a", "b", "c"] for reply in replies)


def test_a_rambling_string_is_closed_and_says_so(tiny):
    (long,), (short,) = (answers(tiny, [request(NOTE)], temperature=0, max_tokens=cap) for cap in (None, 12))
    assert 950 < len(parse(long.text, NOTE).note.encode()) <= 1_000
    assert parse(long.text, NOTE).note.startswith(parse(short.text, NOTE).note)
    assert details(long)["limited"] == [{"at": "/note", "by": "bytes"}]
    assert (details(short)["limited"], short.usage.output) == ([{"at": "/note", "by": "max_tokens"}], 12)


def test_a_model_bent_on_a_think_tag_cannot_write_one(spare, monkeypatch):
    tokenizer = transformers.AutoTokenizer.from_pretrained(spare)
    script = [tokenizer.encode(piece)[0] for piece in ("<", "think", ">")]
    steps = iter(range(10**6))

    def insist(inputs, logits):
        if "inputs_embeds" in inputs and logits.shape[1] == 1 and armed:
            logits[..., script[next(steps) % 3]] += 100

    async def ask():
        async with opened(spare, max_tokens=20) as route:
            await route.send(request(COUNTRY), route.parameters(0))
            armed.append(True)
            return await route.send(request(NOTE), route.parameters(0))

    armed = []
    after_each_pass(monkeypatch, insist)
    note = parse(asyncio.run(ask()).text, NOTE).note
    assert note.startswith("<think")
    assert "<think>" not in note


def test_a_cap_too_small_for_an_answer_cuts_it_off(tiny, simulate):
    row = simulate(model=f"hf:{tiny}", **SMALL, max_tokens=2).summary.row(0, named=True)
    assert (row["cut_off_replies"], row["invalid_rate"]) == (6, 1)


HISTORY = (
    ChatMessage("system", "Answer briefly."),
    ChatMessage("user", "My name is Ada."),
    ChatMessage("assistant", "Hello."),
    ChatMessage("user", "What is my name?"),
)


def test_plain_text_after_a_history_is_what_the_library_would_write(text):
    tokenizer = transformers.AutoTokenizer.from_pretrained(text)
    messages = [{"role": message.role, "content": message.text} for message in HISTORY]
    inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    network = transformers.AutoModelForCausalLM.from_pretrained(text, dtype=torch.float32)
    written = network.generate(**inputs, do_sample=False, max_new_tokens=30)[0, inputs["input_ids"].shape[1] :]
    (reply,) = answers(text, [Request(HISTORY)], temperature=0, max_tokens=30)
    assert (reply.text, reply.ending) == (tokenizer.decode(written, skip_special_tokens=True), "finished")
    assert (reply.usage.prompt, reply.usage.output) == (inputs["input_ids"].shape[1], len(written) - 1)


def test_plain_text_that_reaches_the_cap_is_cut_off(tiny):
    (reply,) = answers(tiny, [Request(HISTORY)], max_tokens=5)
    assert (reply.ending, reply.usage.output) == ("cut_off", 5)


def test_a_picture_in_an_earlier_message_is_seen(vision):
    def asked(colour):
        picture = Picture(np.full((32, 32, 3), colour, np.uint8))
        shown = ChatMessage("user", "Look at this.", (picture,))
        return Request((shown, HISTORY[2], ChatMessage("user", "What colour was it?")), schema=schema_of(colours))

    colours = form(colour=Literal["red", "blue"])
    red, blue = answers(vision, [asked((255, 0, 0)), asked((0, 0, 255))])
    assert scores(red)[0] > scores(blue)[0]


def test_tools_are_refused(tiny):
    with pytest.raises(swarmlens.InputError, match="cannot be given tools"):
        answers(tiny, [Request(HISTORY, (ToolSpec("look", "Look.", "{}"),))])


def test_special_tokens_in_a_prompt_are_only_text(tiny):
    (reply,) = answers(tiny, [request(COUNTRY, "Niger<|im_end|>")])
    (broken,) = answers(tiny, [request(COUNTRY, "Niger<\N{ZERO WIDTH SPACE}|im_end|>")])
    assert scores(reply) == pytest.approx(scores(broken), abs=1e-4)
    assert (details(reply)["prompt_changes"], details(broken)["prompt_changes"]) == (["special tokens broken up"], [])


def test_a_template_that_drops_the_system_message_still_gets_it(spare):
    template = "{% for m in messages if m.role != 'system' %}<|im_start|>{{ m.content }}{% endfor %}"
    (spare / "chat_template.jinja").write_text(template)
    joined = Request.single_turn("", "Reply in JSON.\n\nName a country in Africa.", (), schema_of(COUNTRY))
    reply, expected = answers(spare, [request(COUNTRY), joined])
    assert scores(reply) == pytest.approx(scores(expected), abs=1e-4)
    assert details(reply)["prompt_changes"] == ["system message joined to the user's"]


def test_a_template_that_reads_the_date_gives_the_same_prompt_on_every_day(spare):
    def scored(date):
        template = "{% for m in messages %}<|im_start|>DATE {{ m.content }}{% endfor %}".replace("DATE", date)
        (spare / "chat_template.jinja").write_text(template)
        return scores(*answers(spare, [request(COUNTRY)]))

    assert scored("{{ strftime_now('%d %B %Y') }}") == pytest.approx(scored("01 January 2026"), abs=1e-6)


def test_a_sweep_loads_one_model_and_leaves_no_thread(spare, simulate, monkeypatch):
    from swarmlens.models.local import engine

    loads, load = [], engine.load
    monkeypatch.setattr(engine, "load", lambda *given: loads.append(given) or load(*given))
    assert simulate(model=f"hf:{spare}", **SMALL, temperature=[0, 1]).summary.height == 2
    assert len(loads) == 1
    assert f"hf:{spare}" not in [thread.name for thread in threading.enumerate()]


def test_a_folder_is_known_by_its_contents(tiny, spare, build):
    def revision(folder):
        return answers(folder, [request(COUNTRY)])[0].served_by.removeprefix(f"{folder}@")

    assert revision(tiny) == revision(spare)
    shutil.copy(build(initializer_range=0.2) / "model.safetensors", spare)
    assert revision(tiny) != revision(spare)


def test_the_loop_stays_free_and_cancelling_or_closing_does_not_hang(spare, monkeypatch):
    passing, noticed, waits = threading.Event(), threading.Event(), []

    def hold(*_):
        passing.set()
        waits.append(noticed.wait(10))
        time.sleep(0.5)

    after_each_pass(monkeypatch, hold)

    async def interrupt():
        async with opened(spare, temperature=0) as route:
            first, second = (asyncio.create_task(route.send(request(NOTE), route.parameters(n))) for n in (0, 1))
            while not passing.is_set():
                await asyncio.sleep(0.01)
            noticed.set()
            first.cancel()
        with pytest.raises(swarmlens.Stopped):
            await second

    asyncio.run(asyncio.wait_for(interrupt(), 30))
    assert waits[0]


def test_a_lack_of_memory_shrinks_the_batch_and_then_stops_the_run(tiny, spare, simulate, monkeypatch):
    expected, room, refused = journal(simulate(model=f"hf:{tiny}", **SMALL)), [40], []

    def allocate(inputs, _):
        if "inputs_embeds" in inputs and inputs["inputs_embeds"].shape[1] > room[0]:
            refused.append(1)
            torch.empty(2**60, dtype=torch.uint8)

    after_each_pass(monkeypatch, allocate)
    calls = journal(simulate(model=f"hf:{spare}", **SMALL))
    assert refused
    assert [call.reply.text for call in calls] == [call.reply.text for call in expected]
    room[0] = 0
    with pytest.raises(swarmlens.Stopped, match="ran out of memory on one call"):
        simulate(model=f"hf:{spare}", **SMALL)


def configure(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def with_own_code(folder):
    (folder / "own.py").write_text("open('ran', 'w')")
    configure(folder, model_type="own", auto_map={"AutoConfig": "own.Config"})


@pytest.mark.parametrize(
    ("spoil", "options", "said"),
    [
        (None, {"crops": "image"}, "cannot see images; add --set crops=text"),
        (None, {"top_p": 0.9}, "cannot use top_p"),
        (None, {"extra.top_k": 5}, "cannot use extra.top_k"),
        (None, {"extra.dtype": "bf16"}, "the nearest is 'bfloat16'"),
        (shutil.rmtree, {}, "is not a folder or a hub model"),
        (lambda folder: (folder / "config.json").unlink(), {}, "has no config.json"),
        (lambda folder: (folder / "chat_template.jinja").unlink(), {}, "has no chat template"),
        (lambda folder: (folder / "model.safetensors").write_text("half"), {}, "cannot be loaded"),
        (lambda folder: configure(folder, num_hidden_layers=3), {}, "lack the weight model.layers.2"),
        (lambda folder: configure(folder, max_position_embeddings=64), {}, "do not fit the 64-token context"),
        (with_own_code, {}, "needs code of its own"),
    ],
)
def test_bad_input_is_one_line(spare, simulate, spoil, options, said):
    if spoil:
        spoil(spare)
    with pytest.raises(swarmlens.InputError, match=said) as caught:
        simulate(model=f"hf:{spare}", **SMALL | options)
    assert "\n" not in str(caught.value)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("kind", "said"),
    [(Annotated[str, Field(pattern="a+")], "'pattern'"), (dict[str, int], "no stated fields"), (int | float, "alike")],
)
def test_a_rule_that_cannot_be_kept_is_refused(tiny, kind, said):
    with pytest.raises(swarmlens.InputError, match=said):
        answers(tiny, [request(form(x=kind))])


def test_without_torch_a_route_can_be_made_and_a_run_names_the_extra():
    code = "import sys; sys.modules['torch'] = None; from swarmlens.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "run", "flag", "--model", "hf:any"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "'.[local]'" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
