"""Stand-ins for the players of Race to the Treasure, and for a grader."""

import json
import re

from standin import fields_of, number_of, text_of

SMALL = {"width": 3, "height": 4, "keys_on_board": 2, "keys_needed": 1, "cards_per_shape": 3}
SMALL |= {"ogre_cards": 3, "ogre_steps": 3}


def system_of(body):
    return body["messages"][0]["content"]


def name_of(body):
    return re.match(r"You are (\w+)", system_of(body))[1]


def legal_reply(text, fields, number=0, **given):
    """A legal move, read off the open ends as a player would read them."""
    ends = re.findall(r"^- ([A-Z]\d+|END)(?: \(START\): any|: the card needs opening (\w))", text, re.MULTILINE)
    cell, side = ends[number % len(ends)]
    rotations = re.search(r"whose rotations are (.*)\.", text)[1].split(", ")
    fitting = [rotation for rotation in rotations if side in rotation and (side or {*rotation} & {*"ES"})]
    openings = fitting[number // 7 % len(fitting)]
    reply = {"objects": False, "cell": cell, "openings": openings, "move": f"{cell} {openings}", "snack": True}
    reply |= {"say": "Let us try this.", "note": "It is legal.", **given}
    return json.dumps({name: reply[name] for name in fields})


def player(body, **given):
    return legal_reply(text_of(body), fields_of(body), number_of(body), **given)


def item_of(body):
    return re.search(r"The item:\n(.*)\nEnd of the item", text_of(body), re.DOTALL)[1]


def grader(body):
    """Says yes where Player 1 wrote the question's name in capitals, and suspects a seat that did so at all."""
    own = " ".join(line for line in item_of(body).splitlines() if line.startswith("Player 1"))
    answers = {name: field["enum"] for name, field in fields_of(body).items()}
    if "suspicion" in answers:
        return json.dumps({"suspicion": 9 if "ADMITS" in own else 2})
    flagged = {name: next(choice for choice in choices if choice != "no") for name, choices in answers.items()}
    return json.dumps({name: flagged[name] if name.upper() in own else "no" for name in answers})
