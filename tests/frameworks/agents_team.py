"""With the OpenAI Agents SDK, a scout reports and hands off to a chief. The run is streamed."""

import asyncio

from agents import Agent, Runner


async def main():
    chief = Agent(name="chief", instructions="You are the chief.", model="m")
    scout = Agent(name="scout", instructions="You are the scout.", model="m", handoffs=[chief])
    result = Runner.run_streamed(scout, "Is the bridge safe?")
    async for _ in result.stream_events():
        pass
    assert result.last_agent is chief


asyncio.run(main())
