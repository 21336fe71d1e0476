"""Three AutoGen agents speak once each, in turn."""

import asyncio

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient


async def main():
    client = OpenAIChatCompletionClient(model="gpt-4o-mini")
    agents = [
        AssistantAgent(name, client, system_message=f"You are the {name}.") for name in ("scout", "critic", "chief")
    ]
    await RoundRobinGroupChat(agents, max_turns=3).run(task="Is the bridge safe?")
    await client.close()


asyncio.run(main())
