"""`hf:` A model from the Hugging Face hub or a folder, run in this process."""

from swarmlens.errors import InputError, Stopped
from swarmlens.models.local.fingerprint import fingerprint
from swarmlens.models.local.worker import Worker
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.models.routes.base import Json, Route
from swarmlens.store.journal import Reply
from swarmlens.text import path_of, pick


class HuggingFace(Route):
    options = ("temperature", "max_tokens", "extra")
    free = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if unknown := model.extra.keys() - {"dtype"}:
            raise InputError(f"{model.name} cannot use extra.{min(unknown)}; its only extra is dtype")
        # In half precision, rounding is large enough for a call's neighbours to change its answer.
        self._dtype = pick("dtype", model.extra.get("dtype", "float32"), ("float32", "bfloat16", "float16"))
        self._worker: Worker | None = None
        # New weights in an old folder are another model, so they count as a new endpoint.
        folder = path_of(self.served_name)
        self.endpoint = f"this machine, weights {fingerprint(folder)}" if folder.is_dir() else "this machine"

    async def open(self) -> None:
        self._worker = Worker.acquire(self.served_name, self._dtype)
        await self._worker.ready()

    def parameters(self, seed: int) -> Json:
        temperature = 1.0 if self.model.temperature is None else self.model.temperature
        return {"seed": seed, "temperature": temperature, "max_tokens": self.model.max_tokens}

    async def send(self, request: Request, parameters: Json) -> Reply:
        if request.tools:
            self.check_takes_tools()
        if self._worker is None:
            raise Stopped("the run is over")
        return await self._worker.answer(request, parameters)

    async def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            await worker.release()
