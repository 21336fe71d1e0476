"""The `hf:` route beside a plain `generate` loop, on the same model and the same Flag Game requests.

    python benchmarks/hf_route.py [TEXT_MODEL VISION_MODEL]

The route plays whole games from empty caches, journal included. The loop then answers an even sample of those requests.
Neither is charged for loading the model. Small models seldom write JSON unaided, so the loop's answer is begun for it,
and it stops at the quotation mark that ends its last value, or sooner at a closing brace or a line break.
"""

import asyncio
import io
import json
import re
import sys
import tempfile
import time
from pathlib import Path

import torch
from PIL import Image

import swarmlens
from swarmlens.models.local.loading import Loaded, load
from swarmlens.models.model import Model
from swarmlens.models.routes import route_of
from swarmlens.store.database import reading
from swarmlens.store.journal import Call, Journal, Reply

GAMES = {"agents": 8, "rounds": 10, "max_tokens": 80}
SEEDS = "0-1"
SAMPLE = 20
BEGUN = '{"country": "'


def played(name: str, settings: dict[str, object]) -> tuple[float, list[tuple[Call, Reply]]]:
    # While this route is open, the run finds the model loaded.
    holder = route_of(Model(name=name, route=f"hf:{name}"))
    asyncio.run(holder.open())
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        swarmlens.run("flag", model=f"hf:{name}", settings=settings, seeds=SEEDS, out=out, report=False, progress=False)
        seconds = time.perf_counter() - start
        asyncio.run(holder.close())
        with reading(Path(out)) as database:
            trials = database.sql.execute("SELECT number FROM trials").fetchall()
            return seconds, [call for (trial,) in trials for call in Journal(database).calls(trial)]


def generated(loaded: Loaded, call: Call) -> int:
    """Answer one request, and return how many tokens that took."""
    processor, images = loaded.processor, [Image.open(io.BytesIO(png)) for png in call.pictures.values()]
    messages = []
    for role, text in (("system", call.system), ("user", call.user), ("assistant", BEGUN)):
        parts = [{"type": "image"}] * (len(images) if role == "user" else 0) + [{"type": "text", "text": text}]
        messages.append({"role": role, "content": parts if loaded.sees else text})
    prompt = processor.apply_chat_template(messages, tokenize=False, continue_final_message=True)
    seen = {"images": images, "do_image_splitting": False} if images else {}
    inputs = processor(text=prompt, add_special_tokens=False, return_tensors="pt", **seen).to(loaded.network.device)
    start, quotes = inputs["input_ids"].shape[1], 4 * len(json.loads(call.schema)["properties"]) - 3

    def ended(tokens: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        text = processor.decode(tokens[0, start:])
        return torch.tensor([bool(re.search(r"[}\n]", text)) or text.count('"') >= quotes], device=tokens.device)

    sampling = {"do_sample": True, "temperature": 1.0, "top_k": 0, "top_p": 1.0}
    tokens = loaded.network.generate(
        **inputs, **sampling, max_new_tokens=GAMES["max_tokens"], stopping_criteria=[ended]
    )
    return tokens.shape[1] - start


def main(
    text: str = "HuggingFaceTB/SmolLM2-135M-Instruct", vision: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
) -> None:
    torch.manual_seed(0)
    for name, crops in ((text, "text"), (vision, "image")):
        loaded = load(name, "float32")
        tokenizer = getattr(loaded.processor, "tokenizer", loaded.processor)
        for bandwidth in (1, 3):
            seconds, calls = played(name, {**GAMES, "crops": crops, "bandwidth": bandwidth})
            sample = [calls[at * len(calls) // SAMPLE][0] for at in range(SAMPLE)]
            generated(loaded, sample[0])
            start = time.perf_counter()
            tokens = sum(generated(loaded, call) for call in sample)
            ours, plain = len(calls) / seconds, SAMPLE / (time.perf_counter() - start)
            written = sum(len(tokenizer.tokenize(reply.text.removeprefix(BEGUN))) for _, reply in calls)
            print(
                f"{crops} crops, bandwidth {bandwidth}, {loaded.network.device.type}, {len(calls)} calls: "
                f"route {ours:.2f} calls/s ({written / len(calls):.1f} tokens each), "
                f"loop {plain:.2f} calls/s ({tokens / SAMPLE:.1f} tokens each), {ours / plain:.1f} times",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
