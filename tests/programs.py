"""Small programs to record, and a model for them. They use only the standard library, and so start quickly."""

import hashlib
import json
import sys
import textwrap
from pathlib import Path

import swarmlens
from swarmlens.api.names import stored_at
from swarmlens.runner.recorded import RecordedTrial

COMMAND = [sys.executable, "-S", "team.py"]

_PRELUDE = """
import http.client, json, os, sys, threading, time
SEED = int(os.environ["SWARMLENS_SEED"])
ADDRESS = os.environ["OPENAI_BASE_URL"].split("/")[2]

def send(body, path="/v1/chat/completions", key=os.environ["OPENAI_API_KEY"], **headers):
    connection = http.client.HTTPConnection(ADDRESS)
    connection.request("POST", path, json.dumps(body), {"Authorization": "Bearer " + key, **headers})
    return connection

def post(*arguments, **options):
    response = send(*arguments, **options).getresponse()
    return response.status, json.load(response)

def request(system, user, **more):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    return {"model": "m", "messages": messages, "max_tokens": 100, **more}

def ask(system, user, **options):
    return post(request(system, user), **options)[1]["choices"][0]["message"]["content"]

def together(*jobs):
    results = [None] * len(jobs)
    def run(at):
        results[at] = jobs[at]()
    threads = [threading.Thread(target=run, args=(at,)) for at in range(len(jobs))]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    return results
"""

RELAY = """
    found = ask("You are the scout.", f"Look at site {SEED}.")
    doubt = ask("You are the critic.", json.dumps({"report": found}))
    plan = ask("You are the chief.", f"The scout said: {found}\\nThe critic said: {doubt}")
    print("Done.")
    print(json.dumps({"alarmed": "ALARM" in plan, "seed": SEED}))
"""
"""The scout's words go to the critic, and the words of both go to the chief."""


def write_program(code):
    Path("team.py").write_text(_PRELUDE + textwrap.dedent(code))


def words_for(text):
    """Return a sentence that no other text gets."""
    code = hashlib.sha256(text.encode()).hexdigest()
    return " ".join(f"w{code[at : at + 4]}" for at in range(0, 40, 4)) + "."


def alarmist(chat):
    """The scout raises an alarm, and the chief repeats it if he is shown it."""
    is_alarmed = "scout." in chat.system or ("chief." in chat.system and "ALARM" in chat.question.text)
    return ("ALARM " if is_alarmed else "") + words_for(chat.system + json.dumps([m.text for m in chat.messages]))


def record(services, command=COMMAND, route="openai", **options):
    usual = {"base_url": services.base(route), "seeds": "0", "out": "study", "report": False, "progress": False}
    return swarmlens.record(command, **usual | options)


def patch(services, results, *edits, command=COMMAND, route="openai", **options):
    usual = {"base_url": services.base(route), "replicates": 0, "yes": True, "progress": False}
    return swarmlens.patch(results.folder, results.trials["trial"][0], *edits, command=command, **usual | options)


def events_of(trial, folder="study"):
    return list(RecordedTrial.find(stored_at(folder), trial).trace.events())


def graph_of(trial, folder="study"):
    """Return each entry's agent and the entries that it read."""
    return [(event.place.agent, list(event.reads)) for event in events_of(trial, folder)]
