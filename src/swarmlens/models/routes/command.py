"""`command:` A user's program, with the prompt on its standard input and the reply on its standard output."""

import asyncio
import json
import os
import re
import shlex
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from swarmlens.errors import InputError
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.models.retries import Transient
from swarmlens.models.routes.base import Json, Route
from swarmlens.models.routes.transport import MAX_RESPONSE_BYTES, redact
from swarmlens.store.journal import Reply
from swarmlens.text import brief, quote

# A program is given one of these only where its command has a placeholder, such as {temperature}.
_PASSED = ("temperature", "top_p", "max_tokens", "reasoning_effort")
_PLACEHOLDER = re.compile(r"\{(" + "|".join((*_PASSED, "seed", "schema", "image")) + r")\}")


class Command(Route):
    options = ("timeout", "send_schema", *_PASSED)
    endpoint = "this machine"

    @classmethod
    def defaults(cls, route: str, token_cap: int) -> Json:
        return {"max_tokens": token_cap if "{max_tokens}" in route else None, "send_schema": "{schema}" in route}

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._wanted = set(_PLACEHOLDER.findall(self.served_name))
        stated = {option: getattr(model, option) is not None for option in _PASSED} | {"schema": model.send_schema}
        for option in (option for option in stated if stated[option] != (option in self._wanted)):
            raise InputError(
                f"{model.name}: {option} needs both a value and the placeholder {{{option}}} in the command"
            )
        try:
            program, *arguments = shlex.split(self.served_name)
        except ValueError as error:
            raise InputError(f"cannot read the command {quote(self.served_name)}: {error}") from None
        # The program runs in an empty folder, so what the user named from here must be named in full.
        self._program = shutil.which(os.path.expanduser(program))  # noqa: PTH111
        self._arguments = [os.path.abspath(word) if os.path.isfile(word) else word for word in arguments]  # noqa: PTH100, PTH113
        self._secrets = [value for name, value in os.environ.items() if re.search("KEY|TOKEN|SECRET|PASSWORD", name)]

    async def open(self) -> None:
        if not self._program:
            raise InputError(f"{self.model.name}: the program was not found, or is not executable")

    def parameters(self, seed: int) -> Json:
        values = {**dict(self.model), "seed": seed}
        return {name: values[name] for name in (*_PASSED, "seed") if name in self._wanted}

    async def send(self, request: Request, parameters: Json) -> Reply:
        if request.pictures and "image" not in self._wanted:
            raise InputError(
                f"{self.model.name} would not see the image: put {{image}} in the command, or --set crops=text"
            )
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            files = Path(scratch)
            (files / "empty").mkdir()
            (files / "schema").write_text(request.schema)
            (files / "prompt").write_bytes("\n\n".join(filter(None, (request.system, request.user))).encode())
            images = [files / f"{number}.png" for number in range(len(request.pictures))]
            for path, picture in zip(images, request.pictures, strict=True):
                path.write_bytes(picture.png)
            values = {**parameters, "schema": files / "schema"}
            arguments = [
                _PLACEHOLDER.sub(lambda found, image=image: str(values.get(found[1], image)), word)  # type: ignore[misc]
                for word in self._arguments
                for image in (images if "{image}" in word else [None])
            ]
            status = await self._run(arguments, files)
            text, errors = (self._read(files / name) for name in ("out", "errors"))
        if status != 0:
            raise Transient(f"exit status {status}: {brief(errors[-300:] or text)}", billable=True, reached=False)
        return Reply(text, "finished", json.dumps({"stdout": text, "stderr": errors[-2_000:]}))

    async def _run(self, arguments: list[str], files: Path) -> int:
        with (
            (files / "prompt").open("rb") as prompt,
            (files / "out").open("wb") as out,
            (files / "errors").open("wb") as errors,
        ):
            try:
                # Its own session keeps Ctrl-C from killing a call that is paid for, and lets a time-out end its children.
                process = await asyncio.create_subprocess_exec(
                    Path(str(self._program)).absolute(),
                    *arguments,
                    stdin=prompt,
                    stdout=out,
                    stderr=errors,
                    cwd=files / "empty",
                    start_new_session=True,
                )
            except OSError as error:
                raise InputError(f"{self.model.name} cannot be started: {error.strerror}") from None
        try:
            async with asyncio.timeout(self.model.timeout):
                while process.returncode is None:
                    if (files / "out").stat().st_size + (files / "errors").stat().st_size > MAX_RESPONSE_BYTES:
                        raise Transient("the program wrote too much", billable=True, reached=False)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(process.wait(), 0.2)
                return process.returncode
        except TimeoutError:
            raise Transient("no reply in time", billable=True, reached=False) from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()

    def _read(self, path: Path) -> str:
        with path.open("rb") as file:
            return redact(file.read(MAX_RESPONSE_BYTES).decode(errors="replace"), self._secrets)
