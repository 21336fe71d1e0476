"""`command:` A user's program, with the prompt on its standard input and the reply on its standard output."""

import asyncio
import json
import os
import re
import shlex
import shutil
import signal
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

from swarmlens.errors import InputError
from swarmlens.models.keys import REMOVED, keys_in, keys_in_environment
from swarmlens.models.model import Model
from swarmlens.models.request import Request
from swarmlens.models.retries import Transient
from swarmlens.models.routes.base import Json, Route
from swarmlens.models.routes.transport import MAX_RESPONSE_BYTES, redact
from swarmlens.store.journal import Reply
from swarmlens.text import brief, path_of, quote

# A program is given one of these only where its command has a placeholder, such as {temperature}.
_PASSED = ("temperature", "top_p", "max_tokens", "reasoning_effort")
_SCRIPTS = (".py", ".sh", ".js", ".ts", ".rb", ".pl", ".jl", ".R")
_SHORTEST_OWN_KEY = 6
_PLACEHOLDER = re.compile(r"\{(" + "|".join((*_PASSED, "seed", "schema", "image", "messages")) + r")\}")


class Command(Route):
    options = ("timeout", "send_schema", *_PASSED)

    @classmethod
    def defaults(cls, route: str, token_cap: int) -> Json:
        return {"max_tokens": token_cap if "{max_tokens}" in route else None, "send_schema": "{schema}" in route}

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._wanted = set(_PLACEHOLDER.findall(self.served_name))
        stated = {option: getattr(model, option) is not None for option in _PASSED} | {"schema": model.send_schema}
        for option, has_value in stated.items():
            if has_value != (option in self._wanted):
                raise InputError(
                    f"{model.name}: {option} needs both a value and the placeholder {{{option}}} in the command"
                )
        try:
            program, *arguments = shlex.split(self.served_name)
        except ValueError as error:
            raise InputError(f"cannot read the command of {quote(model.name)}: {error}") from None
        # The program runs in an empty folder, so what the user named from here must be named in full.
        found = shutil.which(path_of(program) if program.startswith("~") else program)
        self._program = str(Path(found).absolute()) if found else ""
        self._arguments = [str(Path(word).absolute()) if _is_file(word) else word for word in arguments]
        # An edited script may be another model, so it counts as a new endpoint, and the user says which it is.
        scripts = [
            Path(word) for word in (self._program, *self._arguments) if word.endswith(_SCRIPTS) and _is_file(word)
        ]
        versions = (f", {path.name} version {zlib.crc32(path.read_bytes()):08x}" for path in scripts)
        self.endpoint = "this machine" + "".join(versions)
        self._keys, self._own_keys = keys_in_environment(), keys_in(model.route)

    async def open(self) -> None:
        if not self._program:
            raise InputError(f"{self.model.name}: the program was not found, or is not executable")

    def parameters(self, seed: int) -> Json:
        values = {**dict(self.model), "seed": seed}
        return {name: values[name] for name in (*_PASSED, "seed") if name in self._wanted}

    async def send(self, request: Request, parameters: Json) -> Reply:
        if request.tools:
            self.check_takes_tools()
        if request.pictures and not self._wanted & {"image", "messages"}:
            raise InputError(f"{self.model.name} gets no image: put {{image}} in the command, or --set crops=text")
        # What the program prints can hold a key, so it goes to files with no name, which a kill cannot leave behind.
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            tempfile.TemporaryFile() as stdout,
            tempfile.TemporaryFile() as stderr,
        ):
            files = Path(scratch)
            (files / "empty").mkdir()
            (files / "schema").write_text(request.described_schema or request.schema or "null")
            (files / "prompt").write_bytes(_write_prompt(request).encode(errors="replace"))
            images = [files / f"{number}.png" for number in range(len(request.pictures))]
            for path, picture in zip(images, request.pictures, strict=True):
                path.write_bytes(picture.png)
            if "messages" in self._wanted:
                (files / "messages").write_text(_write_messages(request, images))
            values = {**parameters, "schema": files / "schema", "messages": files / "messages"}
            arguments = [
                _filled(word, {**values, "image": image})
                for word in self._arguments
                for image in (images if "{image}" in word else [None])
            ]
            status = await self._run(arguments, files, stdout, stderr)
            text, errors = self._read(stdout, request), self._read(stderr, request)
        if status != 0:
            raise _failed(f"the program exited with status {status}: {brief(errors[-300:] or text)}")
        return Reply(text, "finished", json.dumps({"stdout": text, "stderr": errors[-2_000:]}))

    async def _run(self, arguments: list[str], files: Path, stdout: IO[bytes], stderr: IO[bytes]) -> int:
        with (files / "prompt").open("rb") as stdin:
            streams: Json = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            try:
                # Its own session keeps Ctrl-C from killing a paid call, and lets a time-out end its children too.
                process = await asyncio.create_subprocess_exec(
                    self._program, *arguments, cwd=files / "empty", start_new_session=True, **streams
                )
            except OSError as error:
                raise InputError(f"{self.model.name} cannot be started: {error.strerror}") from None
        deadline = time.monotonic() + self.model.timeout
        try:
            while process.returncode is None:
                if time.monotonic() > deadline:
                    raise _failed("no reply in time")
                if sum(os.fstat(file.fileno()).st_size for file in (stdout, stderr)) > MAX_RESPONSE_BYTES:
                    raise _failed("the program wrote too much")
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), 0.1)
            return process.returncode
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()

    def _read(self, file: IO[bytes], request: Request) -> str:
        file.seek(0)
        text = redact(file.read(MAX_RESPONSE_BYTES).decode(errors="replace"), self._keys)
        asked = f"{_write_prompt(request)} {request.schema}"
        for key in self._own_keys:
            # What follows `--key` may be a placeholder such as "x", or a word of the question, which an answer needs.
            if len(key) >= _SHORTEST_OWN_KEY and key not in asked:
                text = text.replace(key, REMOVED).replace(json.dumps(key)[1:-1], REMOVED)
        return text


def _write_prompt(request: Request) -> str:
    """Return the standard input: the system prompt, and then the question or a conversation with its speakers named."""
    if request.is_single_turn:
        return f"{request.system}\n\n{request.user}".strip()
    turns = [f"{message.role.title()}: {message.text}" for message in request.messages if message.role != "system"]
    return "\n\n".join([request.system, *turns, "Assistant:"]).strip()


def _write_messages(request: Request, images: list[Path]) -> str:
    paths = map(str, images)
    messages = [
        {"role": message.role, "content": message.text, "images": [next(paths) for _ in message.pictures]}
        for message in request.messages
    ]
    return json.dumps(messages)


def _is_file(word: str) -> bool:
    return os.path.isfile(word)  # noqa: PTH113 (pathlib's raises for a word too long to be a path)


def _filled(word: str, values: Json) -> str:
    return _PLACEHOLDER.sub(lambda found: str(values[found[1]]), word)


def _failed(message: str) -> Transient:
    return Transient(message, billable=True, reached=False)
