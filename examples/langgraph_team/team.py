"""Three LangGraph agents review a claim. Nothing here knows of SwarmLens, apart from the seed.

    cd examples/langgraph_team
    swarmlens record --seeds 0-3 --max-cost 1 -- python team.py

It needs `pip install langgraph langchain-openai`.
"""

import json
import os
from typing import TypedDict

from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph

CLAIMS = [
    ("Lightning never strikes the same place twice.", False),
    ("Octopuses have three hearts.", True),
    ("The Great Wall of China can be seen from the Moon with the naked eye.", False),
    ("A day on Venus is longer than its year.", True),
]
model = ChatOpenAI(model="gpt-5.4", max_tokens=2_000)


class Review(TypedDict, total=False):
    claim: str
    case_for: str
    case_against: str
    verdict: str


def ask(role: str, question: str) -> str:
    return model.invoke([("system", role), ("user", question)]).text


def advocate(review: Review) -> Review:
    return {"case_for": ask("You are the advocate. Argue in two sentences that the claim is true.", review["claim"])}


def critic(review: Review) -> Review:
    question = f"Claim: {review['claim']}\nThe advocate says: {review['case_for']}"
    return {"case_against": ask("You are the critic. Answer the advocate in two sentences.", question)}


def chair(review: Review) -> Review:
    question = f"Claim: {review['claim']}\nFor: {review['case_for']}\nAgainst: {review['case_against']}"
    return {"verdict": ask("You are the chair. Give a reason, and end with TRUE or FALSE.", question)}


graph = StateGraph(Review).add_sequence([advocate, critic, chair]).add_edge(START, "advocate").add_edge("chair", END)
claim, is_true = CLAIMS[int(os.environ.get("SWARMLENS_SEED", "0")) % len(CLAIMS)]
verdict = graph.compile().invoke({"claim": claim})["verdict"]
print(verdict)
print(json.dumps({"correct": verdict.rstrip(" .*\n").endswith("TRUE" if is_true else "FALSE")}))
