"""With the plain Anthropic SDK and streaming, a scout uses a tool and reports to a chief."""

from anthropic import Anthropic

client = Anthropic()
TOOL = {"name": "look", "input_schema": {"type": "object", "properties": {}}}


def ask(system, messages, **options):
    with client.messages.stream(model="m", system=system, messages=messages, max_tokens=100, **options) as stream:
        return stream.get_final_message()


history = [{"role": "user", "content": "Is the bridge safe?"}]
while (said := ask("You are the scout.", history, tools=[TOOL])).stop_reason == "tool_use":
    calls = [block for block in said.content if block.type == "tool_use"]
    history.append({"role": "assistant", "content": said.content})
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "Cracks."} for call in calls]
    history.append({"role": "user", "content": results})
ask("You are the chief.", [{"role": "user", "content": f"Report: {said.content[-1].text}"}])
