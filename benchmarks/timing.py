"""What the benchmarks share."""

import time
from collections.abc import Callable
from typing import Any


def cpu_seconds(work: Callable[[], Any], best_of: int = 1) -> tuple[float, Any]:
    """The least CPU time of this process over some runs, with the last result."""
    seconds = []
    for _ in range(best_of):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return min(seconds), result
