"""Starting a program with no real key, and leaving nothing of it running."""

import asyncio
import os
import signal
import subprocess
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from swarmlens.errors import InputError
from swarmlens.models.routes.transport import is_secret
from swarmlens.text import quote

MAX_OUTPUT_BYTES = 1_000_000
"""Only this much of the end of a program's output is read."""

_PROXIED_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_OTHER_PROVIDERS = (
    *("GEMINI", "GOOGLE", "OPENROUTER", "AZURE", "AZURE_OPENAI", "MISTRAL", "GROQ", "DEEPSEEK", "XAI", "TOGETHER"),
    *("FIREWORKS", "CEREBRAS", "COHERE", "CO", "PERPLEXITY", "DASHSCOPE", "MOONSHOT", "NVIDIA", "SAMBANOVA"),
)
_OTHER_KEYS = (
    *(f"{provider}_API_KEY" for provider in _OTHER_PROVIDERS),
    "OPENAI_ADMIN_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
)
# Its input ends only if SwarmLens is killed, which then cannot clean up by itself.
_WATCHDOG = 'read _; kill -s KILL -- "-$1"; rm -rf -- "$2"'


class Ended(NamedTuple):
    status: int | None
    """None if it was stopped for hanging. A negative number is a signal."""
    stdout: str
    stderr: str

    @property
    def in_words(self) -> str:
        if self.status is None:
            return "hung"
        return f"signal {-self.status}" if self.status < 0 else f"exit status {self.status}"


def environment(url: str, token: str, seed: int, folder: Path, key_variables: Iterable[str]) -> dict[str, str]:
    """Return this process's environment, pointed at the proxy. `key_variables` are any more that hold its keys."""
    proxied = (*_PROXIED_KEYS, *key_variables)
    keys = [key for name in (*proxied, *_OTHER_KEYS) if is_secret(key := os.environ.get(name, "").strip())]
    # A variable that is set, even to nothing, is one that a .env file will not fill.
    variables = {name: "" if any(key in value for key in keys) else value for name, value in os.environ.items()}
    variables |= dict.fromkeys(_OTHER_KEYS, "") | dict.fromkeys(proxied, token)
    variables |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_BASE": f"{url}/v1"}
    variables |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_URL": url}
    direct = variables.get("no_proxy") or variables.get("NO_PROXY")
    if direct != "*":
        direct = ",".join(filter(None, [direct, "127.0.0.1"]))
    variables |= {"NO_PROXY": direct, "no_proxy": direct, "SWARMLENS_SEED": str(seed), "PWD": str(folder)}
    # Otherwise Python orders a set of strings anew in each run, and a prompt that lists one never replays.
    variables.setdefault("PYTHONHASHSEED", "0")
    return variables


async def run_process(
    command: Sequence[str],
    folder: Path,
    variables: Mapping[str, str],
    has_hung: Callable[[], Awaitable[None]],
    stdin: str = "",
) -> Ended:
    """Run a command in a scratch folder until it ends or `has_hung` returns. Any error of `has_hung` is raised."""
    # These are files, since a child that outlives the program would keep a pipe open.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        given.write(stdin.encode())
        given.seek(0)
        try:
            process = await asyncio.create_subprocess_exec(
                *command, cwd=folder, env=variables, stdin=given, stdout=stdout, stderr=stderr, start_new_session=True
            )
        except OSError as error:
            raise InputError(f"{quote(command[0])} cannot be started: {error.strerror}") from None
        status = await _supervise(process, folder, has_hung)
        return Ended(status, _read_end(stdout), _read_end(stderr))


async def _supervise(
    process: asyncio.subprocess.Process, folder: Path, has_hung: Callable[[], Awaitable[None]]
) -> int | None:
    watching = ["sh", "-c", _WATCHDOG, "sh", str(process.pid), str(folder)]
    ending, hanging = asyncio.ensure_future(process.wait()), asyncio.ensure_future(has_hung())
    with subprocess.Popen(watching, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True) as guard:
        try:
            await asyncio.wait([ending, hanging], return_when=asyncio.FIRST_COMPLETED)
            if hanging.done():
                hanging.result()
            return process.returncode
        finally:
            hanging.cancel()
            with suppress(ProcessLookupError, PermissionError):  # macOS raises the second for a group of zombies.
                os.killpg(process.pid, signal.SIGKILL)
            guard.kill()
            await ending


def _read_end(file: IO[bytes]) -> str:
    file.seek(max(os.fstat(file.fileno()).st_size - MAX_OUTPUT_BYTES, 0))
    return file.read().decode(errors="replace")
