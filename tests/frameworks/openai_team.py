"""With the plain OpenAI SDK and streaming, a scout uses a tool and reports to a chief."""

from openai import OpenAI

client = OpenAI()
TOOL = {"type": "function", "function": {"name": "look", "parameters": {"type": "object", "properties": {}}}}


def ask(messages, **options):
    with client.chat.completions.stream(model="m", messages=messages, max_tokens=24, **options) as stream:
        # Unlike get_final_completion, this takes a reply that was cut off.
        return stream.until_done().current_completion_snapshot.choices[0].message


history = [{"role": "system", "content": "You are the scout."}, {"role": "user", "content": "Is the bridge safe?"}]
while (said := ask(history, tools=[TOOL])).tool_calls:
    history.append(said.to_dict())
    history += [{"role": "tool", "tool_call_id": call.id, "content": "Cracks."} for call in said.tool_calls]
ask([{"role": "system", "content": "You are the chief."}, {"role": "user", "content": f"Report: {said.content}"}])
