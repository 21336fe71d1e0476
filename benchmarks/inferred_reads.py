"""Precision and recall of inferred reads, on negotiations among GPT-4 agents whose exact prompts were kept.

    python -m benchmarks.inferred_reads negotiations.jsonl.gz

The games are from Abdelnabi et al., github.com/S-Abdelnabi/LLM-Deliberation, with a row for each turn: `game`, `agent`,
`prompt`, `full_answer` and `public_answer`. The truth comes from the game's rules: an agent is shown the public part of
the last six turns, and the plan in its own last turn. The finder is given only prompts and full answers.
"""

import gzip
import json
import sys
import time
from itertools import groupby

from swarmlens.core.inference import ReadFinder

WINDOW = 6


def true_reads(rows: list[dict[str, str]], entry: int) -> set[int]:
    reads = set(range(max(0, entry - WINDOW), entry))
    own = [earlier for earlier in range(entry) if rows[earlier]["agent"] == rows[entry]["agent"]]
    if "<PREV_PLAN>" in rows[entry]["prompt"]:
        reads.add(max(earlier for earlier in own if "<PLAN>" in rows[earlier]["full_answer"]))
    return reads


def main(path: str) -> None:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        games = [list(rows) for _, rows in groupby(map(json.loads, lines), key=lambda row: row["game"])]
    right = inferred = true = 0
    started = time.process_time()
    for rows in games:
        finder = ReadFinder()
        for entry, row in enumerate(rows):
            found, truth = {read.entry for read in finder.find_reads(row["prompt"])}, true_reads(rows, entry)
            finder.add_reply(entry, row["full_answer"])
            right, inferred, true = right + len(found & truth), inferred + len(found), true + len(truth)
    print(f"{true} true reads, {inferred} inferred: precision {right / inferred:.4f}, recall {right / true:.4f}")
    print(f"{time.process_time() - started:.1f} s of CPU")


if __name__ == "__main__":
    main(sys.argv[1])
