"""One loaded model, advancing many calls a step at a time."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from swarmlens.errors import InputError, Stopped
from swarmlens.models.local.chat import Chat, Prompt
from swarmlens.models.local.draws import Draws
from swarmlens.models.local.loading import load, out_of_memory
from swarmlens.models.local.packed import Packed
from swarmlens.models.local.reads import Read, read_plainly
from swarmlens.models.local.shapes import shape_of
from swarmlens.models.local.writer import Spot, Steps, Writer
from swarmlens.models.request import Request
from swarmlens.models.retries import Rejected
from swarmlens.store.journal import Reply, Usage

_CALLS, _KEPT_TOKENS = 32, 16_384
# A wider pass wastes more attention on other calls' tokens, which only a GPU has time for.
_CPU_WIDTH, _GPU_WIDTH = 256, 1_024
# The mean gap between two sets of scores that rounding alone can explain.
_ROUNDING = {"float32": 1e-3, "float16": 0.03, "bfloat16": 0.2}


@dataclass(eq=False)
class Job:
    prompt: Prompt
    steps: Steps[Reply]
    reads: list[Read] = field(default_factory=list)

    def advance(self) -> Reply | None:
        try:
            self.reads = next(self.steps)
        except StopIteration as finished:
            reply: Reply = finished.value
            return reply
        return None


def _kind(prompt: Prompt) -> tuple[int, int]:
    """Classify a prompt by its pictures and each doubling of its length, which a network may treat differently."""
    return len(prompt.pictures), len(prompt.head).bit_length()


class Engine:
    def __init__(self, name: str, dtype: str) -> None:
        self._loaded, self._dtype = load(name, dtype), dtype
        self._chat = Chat(self._loaded)
        self._fast: dict[tuple[int, int], bool] = {}
        """Whether packing suits this network, for each kind of prompt."""
        self.calls = _CALLS
        """The most to advance at once."""
        self._forget()

    def _forget(self) -> None:
        width = _CPU_WIDTH if self._loaded.network.device.type == "cpu" else _GPU_WIDTH
        self._packed = Packed(self._loaded, width * self.calls // _CALLS, _KEPT_TOKENS * self.calls // _CALLS)

    def start(self, request: Request, seed: int, temperature: float, max_tokens: int | None) -> Job:
        prompt = self._chat.prompt(request)
        return Job(prompt, self._answer(prompt, request.schema, Draws(seed, temperature), max_tokens))

    def _answer(self, prompt: Prompt, schema: str | None, draws: Draws, max_tokens: int | None) -> Steps[Reply]:
        loaded, length = self._loaded, prompt.inputs["input_ids"].shape[1]
        shape = None if schema is None else shape_of(schema)
        room = loaded.context - length
        cap = min(room, max_tokens or room)
        writer = Writer(self._chat, prompt, draws, cap)
        fewest_tokens = 1 if shape is None else writer.length(writer.least(shape))
        if fewest_tokens > room:
            cause = f"a prompt of {length:,} tokens and its answer do not fit the {loaded.context:,}-token context"
            advice = "shorten the prompt, or choose a model with a longer context"
            raise Rejected(f"{cause} of hf:{loaded.name}; {advice}", cause, overflow=True)
        if shape is None:
            output = yield from writer.write_text()
            text = writer.text
        else:
            yield from writer.write(shape, Spot("", ("",), ""))
            text, output = writer.text, writer.length(writer.text)
            if output > cap:
                text = self._chat.spell(self._chat.after(prompt, text)[-output:][:cap]).lstrip()
        response = {
            "model": loaded.name,
            "revision": loaded.revision,
            "device": loaded.network.device.type,
            "dtype": self._dtype,
            "batched": self._fast.get(_kind(prompt), False),
            "prompt_changes": prompt.changes,
            "choices": writer.choices,
            "limited": writer.limited,
        }
        usage = Usage(length - (prompt.reused or 0), prompt.reused or 0, 0, min(output, cap))
        served_by = f"{loaded.name}@{loaded.revision}"
        return Reply(text, "cut_off" if output > cap else "finished", json.dumps(response), served_by, usage)

    @torch.inference_mode()
    def read(self, jobs: Sequence[Job]) -> bool:
        """Fill the jobs' reads. False means that memory ran out, and that `calls` is now lower."""
        try:
            packed = [job for job in jobs if self._packs(job.prompt)]
            self._packed.read([(job.prompt, job.reads) for job in packed])
            for job in (job for job in jobs if job not in packed):
                read_plainly(self._loaded, job.prompt, job.reads)
        except Exception as error:
            if not out_of_memory(error):
                self._forget()
                raise
            exhausted, self.calls = self.calls == 1, max(1, self.calls // 2)
            self._forget()
            if exhausted:
                raise Stopped(
                    f"hf:{self._loaded.name} ran out of memory on one call; free some and run again"
                ) from None
            return False
        if any(np.isnan(read.scores).any() for job in jobs for read in job.reads):
            raise InputError(f"hf:{self._loaded.name} gave scores that are not numbers, in {self._dtype}")
        return True

    def _packs(self, prompt: Prompt) -> bool:
        """Say whether packing suits a prompt. It assumes plain attention, so it is first held against a plain pass."""
        kind = _kind(prompt)
        if kind not in self._fast:
            decoy, tokens = (self._chat.after(prompt, text) for text in ("No, I cannot say.", '{"answer": 1'))
            plain, packed = Read(tokens), Read(tokens)
            read_plainly(self._loaded, prompt, [plain])
            try:
                self._packed.read([(prompt, [Read(decoy), Read(tokens[:-1])])])
                self._packed.read([(prompt, [packed])])
                self._fast[kind] = bool(np.abs(plain.scores - packed.scores).mean() < _ROUNDING[self._dtype])
            except Exception as error:
                if out_of_memory(error):
                    raise
                self._fast[kind] = False
            if not self._fast[kind]:
                prompt.reused = None
                self._forget()
        return self._fast[kind]
