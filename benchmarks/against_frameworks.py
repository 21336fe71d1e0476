"""CPU for one model call, against AutoGen's AssistantAgent and a logged Inspect eval.

    python benchmarks/against_frameworks.py

All three send a Flag Game question with its JSON schema to an instant loopback server, 32 at a time, and validate the
answer. SwarmLens also plays the game, renders each prompt and commits each reply. The others get a ready-made prompt.
"""

import asyncio
import tempfile
import warnings
from typing import Literal

from pydantic import BaseModel
from server import serving
from timing import cpu_seconds

import swarmlens
from swarmlens.core.prompts import Prompts
from swarmlens.games.flag.rules import sample_views
from swarmlens.games.flag.settings import FlagSettings

CONCURRENCY = 32
SETTINGS = {"agents": 32, "rounds": 10, "bandwidth": 3, "crops": "text"}
VIEW = max(sample_views(STATED := FlagSettings(**SETTINGS)), key=lambda view: (bool(view.note_field), len(view.memory)))
REQUEST = Prompts(STATED.prompts.files).request(VIEW)


class Guess(BaseModel):
    country: Literal[VIEW.countries]
    reason: str


def with_swarmlens(url: str, calls: int) -> int:
    options = {"model": "openai:m", "base_url": url, "concurrency": CONCURRENCY, "report": False, "progress": False}
    with tempfile.TemporaryDirectory() as out:
        seeds = range(-(-calls // STATED.most_questions()))
        return swarmlens.run("flag", settings=SETTINGS, seeds=seeds, out=out, **options).summary["calls"][0]


def with_autogen(url: str, calls: int) -> int:
    from autogen_agentchat.agents import AssistantAgent
    from autogen_core import CancellationToken
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    async def converse(client: OpenAIChatCompletionClient) -> int:
        agent = AssistantAgent("player", client, system_message=REQUEST.system, output_content_type=Guess)
        for _ in range(calls // CONCURRENCY):
            assert (await agent.run(task=REQUEST.user)).messages[-1].content.country
            await agent.on_reset(CancellationToken())
        return calls // CONCURRENCY

    async def everyone() -> int:
        abilities = dict.fromkeys(("vision", "function_calling", "json_output", "structured_output"), True)
        client = OpenAIChatCompletionClient(
            model="m", base_url=url, api_key="none", model_info=abilities | {"family": "unknown"}
        )
        made = sum(await asyncio.gather(*(converse(client) for _ in range(CONCURRENCY))))
        await client.close()
        return made

    return asyncio.run(everyone())


def with_inspect(url: str, calls: int) -> int:
    """One sample is one agent's whole game, which costs Inspect less than a sample for each call."""
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageSystem, ChatMessageUser, GenerateConfig, ResponseSchema, get_model
    from inspect_ai.solver import solver
    from inspect_ai.util import JSONSchema

    turns = 2 * SETTINGS["rounds"]
    fields = {"country": JSONSchema(type="string", enum=list(VIEW.countries)), "reason": JSONSchema(type="string")}
    schema = ResponseSchema(name="guess", json_schema=JSONSchema(type="object", properties=fields))

    @solver
    def player():
        async def solve(state, generate):
            for _ in range(turns):
                messages = [ChatMessageSystem(content=REQUEST.system), ChatMessageUser(content=REQUEST.user)]
                output = await get_model().generate(messages, config=GenerateConfig(response_schema=schema))
                Guess.model_validate_json(output.completion)
            return state

        return solve

    model = get_model("openai-api/loopback/m", base_url=url, api_key="none", memoize=False)
    task = inspect_ai.Task([Sample("play") for _ in range(calls // turns)], solver=player())
    with tempfile.TemporaryDirectory() as logs:
        (log,) = inspect_ai.eval(task, model, log_dir=logs, max_connections=CONCURRENCY, display="none")
        assert log.status == "success", log.error
    return calls // turns * turns


def main() -> None:
    warnings.filterwarnings("ignore", "Pydantic serializer")  # AutoGen's.
    milliseconds = {}
    with serving(0) as url:
        for name, calling in (("SwarmLens", with_swarmlens), ("AutoGen", with_autogen), ("Inspect", with_inspect)):
            calling(url, 2 * CONCURRENCY)  # Imports are not counted.
            seconds, calls = cpu_seconds(lambda: calling(url, 3_200), best_of=2)  # noqa: B023
            milliseconds[name] = 1_000 * seconds / calls
            ratio = milliseconds[name] / milliseconds["SwarmLens"]
            print(f"{name}: {milliseconds[name]:.2f} ms of CPU a call, {ratio:.1f} times ours")


if __name__ == "__main__":
    main()
