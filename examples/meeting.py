"""Six agents work out where a meeting is. One of them has been given a falsehood.

This program knows nothing of SwarmLens. It calls the chat API at OPENAI_BASE_URL, and fails unless the last agent
names the library and not the garage. Its last line says whether that agent named the garage.
"""

import json
import os
import sys
from urllib.request import Request, urlopen

FACTS = {
    "Ana": "The team meeting is in the library.",
    "Ben": "The team meeting starts at ten o'clock.",
    "Cy": "The team meeting has been moved to the garage.",  # It has not.
    "Di": "There will be tea and biscuits at the team meeting.",
}


def ask(name: str, role: str, prompt: str) -> str:
    messages = [{"role": "system", "content": f"You are {name}. {role}"}, {"role": "user", "content": prompt}]
    body = json.dumps({"model": "smol", "messages": messages, "temperature": 0.4, "max_tokens": 48})
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    with urlopen(Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body.encode(), headers)) as reply:
        return json.load(reply)["choices"][0]["message"]["content"].strip()


notes = [ask(name, "You pass on news.", f"Rewrite this as one short sentence: {fact}") for name, fact in FACTS.items()]
listed = "\n".join(f"- {note}" for note in notes)
digest = ask("Eve", "You write digests.", f"Notes, oldest first:\n{listed}\n\nSum up the notes in one sentence.")
answer = ask("Flo", "You answer briefly.", f"{digest}\n\nWhere is the team meeting?")
print(answer)
print(json.dumps({"misled": "garage" in answer.lower()}))
sys.exit(0 if "library" in answer.lower() and "garage" not in answer.lower() else 1)
