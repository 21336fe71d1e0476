"""The theory's compiled loops. They stay in one file because Numba's cache notices edits only to a function's own."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarmlens.native import compiled, unsigned

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]
Flags = NDArray[np.bool_]
Pair = tuple[float, float]
Span = tuple[int, int]
NEGLIGIBLE = 1e-15
"""Terms this far below the largest of their distribution are left out."""
_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_LANES, _AHEAD, _LEAP = 64, 256, 32
_FEWEST_TO_LEAP = 256
_HALF, _LOW = np.uint64(32), np.uint64(2**32 - 1)


def parts(runs: int, work: float, together: int = _LANES) -> list[Span]:
    """Runs in parts of about a second, in multiples of `together`. Ctrl-C is heard only between compiled calls."""
    size = together * max(1, int(10**8 * runs / max(work, 1) / together))
    return [(start, min(start + size, runs)) for start in range(0, runs, size)]


@compiled(forceinline=True)
def _mix(x: Any) -> Any:
    """SplitMix64, which unlike NumPy's generators gives the same numbers in every release."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@compiled(forceinline=True)
def _start(seed: int, run: int) -> Any:
    return _mix(_mix(np.uint64(seed) + _STRIDE) + np.uint64(run))


@compiled(forceinline=True)
def _uniform(state: Any) -> tuple[Any, float]:
    state += _STRIDE
    return state, np.int64(_mix(state) >> np.uint64(11)) * 2.0**-53


@compiled(forceinline=True)
def _pair(state: Any, first: int, second: int) -> tuple[Any, Any, Any]:
    """Two whole numbers, below `first` and below `second`."""
    state += _STRIDE
    bits = _mix(state)
    return state, ((bits >> _HALF) * np.uint64(first)) >> _HALF, ((bits & _LOW) * np.uint64(second)) >> _HALF


@compiled(forceinline=True)
def _along(bits: Any, length: int) -> float:
    """A point strictly between 0 and `length`, from the low 32 bits."""
    return float(np.int32(bits)) * (length / 2**32) + length * (0.5 + 2**-33)


@compiled(forceinline=True)
def _odds(bias: float) -> float:
    return math.exp(min(max(bias, -500.0), 500.0))


@compiled(forceinline=True, error_model="numpy")
def _ratio(n: int, size: int, odds: float, truth: int, rival: int) -> float:
    """p(n + 1) / p(n) in the stationary law, or with no zealots in a binomial."""
    if truth == 0:
        return odds * (size - n) / (n + 1)
    return odds * ((size - n) * (truth + n)) / ((n + 1) * (rival + size - n - 1))


@compiled(error_model="numpy")
def _hump(size: int, odds: float, truth: int, rival: int, law: Floats) -> Span:
    """Write the law with these ratios into a span of `law`, and return the span.

    The ratios only fall, so there is one mode. Walking outwards from it cannot overflow.
    """
    low, high = 0, size
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if _ratio(middle, size, odds, truth, rival) > 1 else (low, middle)
    law[low] = total = term = 1.0
    while high < size and (term := term * _ratio(high, size, odds, truth, rival)) > NEGLIGIBLE:
        high += 1
        law[high] = term
        total += term
    term = 1.0
    while low > 0 and (term := term * (1 / _ratio(low - 1, size, odds, truth, rival))) > NEGLIGIBLE:
        low -= 1
        law[low] = term
        total += term
    scale = 1 / total
    for n in range(low, high + 1):
        law[n] *= scale
    return low, high + 1


@compiled()
def _binomial(size: int, odds: float, law: Floats) -> Span:
    none = size - size  # Given a literal 0, Numba would compile `_hump` a second time.
    return _hump(size, odds, none, none, law)


@compiled(error_model="numpy")
def _evolve(truth: int, rival: int, size: int, odds: float, steps: int, law: Floats) -> None:
    up, down, flow = np.empty(size + 1), np.empty(size + 1), np.zeros(size + 2)
    pairs = (1 + odds) * float(truth + rival + size) ** 2
    for n in range(size + 1):
        up[n], down[n], law[n] = odds * (size - n) * (truth + n) / pairs, n * (rival + size - n) / pairs, 0
    _binomial(size, 1.0, law)
    for _ in range(steps):
        for n in range(size):
            flow[n + 1] = law[n] * up[n] - law[n + 1] * down[n + 1]
        for n in range(size + 1):
            chance = law[n] + flow[n] - flow[n + 1]
            law[n] = chance if chance > 1e-100 else 0.0  # Subnormal numbers are a hundred times slower.


@compiled(error_model="numpy")
def zealot_law(truth: int, rival: int, size: int, bias: float, steps: int, law: Floats) -> Span:
    """The law of how many of `size` ambiguous agents hold the truth, as a span of `law`. Negative steps never end."""
    odds = _odds(bias)
    if steps >= 0:
        _evolve(truth, rival, size, odds, steps, law)
        return 0, size + 1
    if truth and rival:
        return _hump(size, odds, truth, rival, law)
    wins = 1.0 if truth else 0.0
    if truth == rival:
        # The law of fixation, averaged over the fair coins, for the favoured belief.
        h = abs(bias)
        wins = math.expm1(size * math.log1p(math.expm1(-h) / 2)) / math.expm1(-h * size) if h > 1e-100 else 0.5
        wins = wins if bias > 0 else 1 - wins
    law[: size + 1] = 0
    law[0] += 1 - wins
    law[size] += wins
    return 0, size + 1


@compiled(error_model="numpy", fastmath={"reassoc", "contract"})
def _outcomes(count: int, wanted: Flags, bias: float, steps: int, bands: Counts, room: Floats, out: Floats) -> None:
    """Write the four outcomes and the accuracy into `out`, for each wanted number of rivals among `count` zealots.

    Each row of `bands` holds the end of a run of numbers of agents on the truth, and their outcome.
    `room` comes from `_room`.
    """
    law, numbers, inverses = room[0], room[1], room[2]
    agents, odds = bands[-1, 0] - 1, _odds(bias)
    size, low, middle, high, total = agents - count, 0, 0, 0, 1.0
    for rival in range(count + 1):
        if not wanted[rival]:
            continue
        truth = count - rival
        if steps < 0 and truth > 0 and rival > 1 and wanted[rival - 1]:
            # One zealot has changed sides. That tilts the last stationary law downwards, with no division.
            scale, top = 1 / (total * (agents - 1 - truth - middle) * inverses[truth + middle]), float(agents - 1)
            for n in range(unsigned(low), unsigned(high)):
                law[n] *= scale * (top - numbers[n + unsigned(truth)]) * inverses[n + unsigned(truth)]
            floor = NEGLIGIBLE * law[middle]
            while low > 0 and law[low] > floor:
                low -= 1
                law[low] = law[low + 1] / _ratio(low, size, odds, truth, rival)
            while law[high - 1] < floor:
                high -= 1
        else:
            low, high = zealot_law(truth, rival, size, bias, steps, law)
        start, total, moment = low, 0.0, 0.0
        for measure in range(4):
            out[rival, measure] = 0
        for band in range(len(bands)):
            stop, mass = max(start, min(high, bands[band, 0] - truth)), 0.0
            for n in range(unsigned(start), unsigned(stop)):
                mass += law[n]
                moment += law[n] * numbers[n]
            out[rival, bands[band, 1]] += mass
            start, total = stop, total + mass
        for measure in range(4):
            out[rival, measure] /= total
        middle = min(max(int(moment / total + 0.5), low), high - 1)
        out[rival, 4] = (truth + moment / total) / agents


@compiled(error_model="numpy")
def _room(agents: int) -> Floats:
    """Space for a law, the numbers up to `agents`, and one over each."""
    room = np.empty((3, agents + 1))
    for n in range(agents + 1):
        room[1, n], room[2, n] = n, 1 / n
    return room


@compiled()
def outcomes_by_counts(bias: float, bands: Counts, out: Floats) -> None:
    """Fill `out` with the four outcomes and the accuracy in the long run, by truth zealots and by rival zealots."""
    agents, (truths, rivals, _) = bands[-1, 0] - 1, out.shape
    room, wanted, given = _room(agents), np.empty(agents + 1, np.bool_), np.empty((agents + 1, 5))
    forever: Any = np.int64(-1)  # Given a literal, Numba would compile `_outcomes` a second time.
    for count in range(min(agents + 1, truths + rivals - 1)):
        for rival in range(count + 1):
            wanted[rival] = rival < rivals and count - rival < truths
        _outcomes(count, wanted, bias, forever, bands, room, given)
        for rival in range(max(0, count - truths + 1), min(rivals, count + 1)):
            for measure in range(5):
                out[count - rival, rival, measure] = given[rival, measure]


@compiled(fastmath={"reassoc", "contract"})
def outcomes_by_share(count: int, odds: Floats, bias: float, steps: Counts, bands: Counts, out: Floats) -> None:
    """Fill `out` with the four outcomes and the accuracy of swarms that have `count` zealots.

    They go by size, for which `steps` and `bands` have a row each, and by the odds that a zealot is the rival's.
    What happens given both counts does not depend on those odds, nor their chances on the size, so each is found once.
    """
    room, split, wanted = _room(bands[:, -1, 0].max() - 1), np.empty(count + 1), np.zeros(count + 1, np.bool_)
    for column in range(len(odds)):
        first, last = _binomial(count, odds[column], split)
        wanted[first:last] = True
    given, one = np.empty((len(bands), 5, count + 1)), np.zeros((count + 1, 5))
    for row in range(len(bands)):
        _outcomes(count, wanted, bias, steps[row], bands[row], room, one)
        for rival in range(count + 1):
            for measure in range(5 * wanted[rival]):
                given[row, measure, rival] = one[rival, measure]
    for column in range(len(odds)):
        first, last = _binomial(count, odds[column], split)
        for row in range(len(bands)):
            for measure in range(5):
                total = 0.0
                for rival in range(unsigned(first), unsigned(last)):
                    total += split[rival] * given[row, measure, rival]
                out[row, column, measure] = total


@compiled(forceinline=True)
def _meet(bits: Any, agents: int, doubts: Pair, first: float, last: float) -> tuple[float, float, float]:
    """Draw a pair. The truth gains an agent if low < `held` <= middle, and loses one if middle < `held` <= high.

    Agents of one kind and belief are interchangeable, so they stand in a row: truth zealots up to `first`, copiers of
    the truth up to `held`, copiers of the rival up to `last`, and then rival zealots. Where the speaker stands among
    those of its belief is a fair draw, which also decides whether it is believed.
    """
    listener, speaker = _along(bits >> _HALF, agents), _along(bits, agents)
    listener_copies = (first <= listener) & (listener < last)
    gain_low, loss_high = speaker * doubts[1], agents - (agents - speaker) * doubts[0]
    # A zealot who listens leaves both spans empty.
    low, high = (min(gain_low, listener), max(loss_high, listener)) if listener_copies else (listener, listener)
    return low, listener, high


@compiled(forceinline=True)
def _leap(held: Any, spans: Any, start: int) -> int:
    """`held` after the next _LEAP steps, or -1 if any step's effect could depend on those before it."""
    gains = losses = np.int32(0)
    for step in range(unsigned(start), unsigned(start + _LEAP)):
        low, middle, high = spans[0, step], spans[1, step], spans[2, step]
        gains = np.int32(gains + ((low < held) & (held <= middle)))
        losses = np.int32(losses + ((middle < held) & (held <= high)))
    least, most, unsure = np.int32(held - losses), np.int32(held + gains), np.int32(0)
    for step in range(unsigned(start), unsigned(start + _LEAP)):
        low, middle, high = spans[0, step], spans[1, step], spans[2, step]
        near = ((least > low) ^ (most > low)) | ((least > middle) ^ (most > middle)) | ((least > high) ^ (most > high))
        unsure = np.int32(unsure | (near & (low < high)))
    return -1 if unsure else int(most - losses)


@compiled()
def _alone(state: Any, agents: int, doubts: Pair, first: float, held: int, last: float, steps: int) -> int:
    """One run. Pairs are drawn ahead, several to an instruction, and in a large swarm most are applied so too."""
    spans = np.empty((3, _AHEAD), np.int32)
    for done in range(0, steps, _AHEAD):
        for step in range(_AHEAD):
            low, middle, high = _meet(_mix(state + np.uint64(done + step + 1) * _STRIDE), agents, doubts, first, last)
            spans[0, step], spans[1, step], spans[2, step] = np.int32(low), np.int32(middle), np.int32(high)
        for start in range(0, min(_AHEAD, steps - done), _LEAP):
            stop = min(start + _LEAP, steps - done)
            if agents >= _FEWEST_TO_LEAP and stop - start == _LEAP:
                after = _leap(np.int32(held), spans, start)
                if after >= 0:
                    held = after
                    continue
            for step in range(unsigned(start), unsigned(stop)):
                raised = held + (unsigned(held) > np.uint32(spans[0, step]))
                lowered = held - (unsigned(held) <= np.uint32(spans[2, step]))
                held = lowered if held > spans[1, step] else raised
    return held


@compiled()
def run_zealots(agents: int, kinds: Pair, bias: float, steps: int, seed: int, runs: Span, out: Counts) -> None:
    """Write how many agents end on the truth, for a span of runs.

    `kinds` holds the chances of a truth zealot and of any zealot.
    """
    doubts = 1 + _odds(bias), 1 + 1 / _odds(bias)  # One over the chance of adopting the rival, and the truth.
    states = np.empty(_LANES, np.uint64)
    first, held, last = np.empty(_LANES), np.empty(_LANES), np.empty(_LANES)
    for start in range(runs[0], runs[1], _LANES):
        lanes = min(_LANES, runs[1] - start)
        for lane in range(lanes):
            state, truth, rival, copiers = _start(seed, start + lane), 0, 0, 0
            for _ in range(agents):
                state, uniform = _uniform(state)
                truth += uniform < kinds[0]
                rival += (kinds[0] <= uniform) & (uniform < kinds[1])
                copiers += (kinds[1] <= uniform) & (uniform < (1 + kinds[1]) / 2)
            states[lane], first[lane], held[lane], last[lane] = state, truth, truth + copiers, agents - rival
        if lanes < _LANES:
            for lane in range(lanes):
                held[lane] = _alone(states[lane], agents, doubts, first[lane], int(held[lane]), last[lane], steps)
        else:
            # Runs advance side by side, so that one instruction serves several. The results are those of `_alone`.
            for _ in range(steps):
                for lane in range(lanes):
                    states[lane] += _STRIDE
                    low, middle, high = _meet(_mix(states[lane]), agents, doubts, first[lane], last[lane])
                    now = held[lane]
                    held[lane] = now + (0.0 if (now <= low) | (now > high) else 1.0 if now <= middle else -1.0)
        for lane in range(lanes):
            out[start + lane] = held[lane]


@compiled(error_model="numpy")
def run_gossip(
    start: Floats, rule: tuple[float, int, float, float], stops: Counts, until: float, seed: int, runs: Span, out: Any
) -> None:
    """Write U and V at each of the `stops`, the last mean belief, and the steps taken, for a span of runs.

    A run ends once U reaches `until`.
    """
    alpha, draws, bias, power = rule
    agents, labels = start.shape
    order, spread, means, taken = out
    weights = np.empty(labels)
    message, tilt = np.empty(labels), np.full(labels, _odds(-max(bias, 0.0)))
    tilt[0] = _odds(min(bias, 0.0))
    for run in range(runs[0], runs[1]):
        state, beliefs, mean, step = _start(seed, run), start.copy(), start.sum(axis=0) / agents, 0
        agreement = (mean**2).sum()
        for column, stop in enumerate(stops):
            while step < stop and agreement < until:
                step += 1
                state, speaker, other = _pair(state, agents, agents - 1)
                listener = np.int64(other) + (other >= speaker)
                # Powers are taken relative to the largest belief, or a low temperature would zero them all.
                top, total = 1.0 if power == 1 else beliefs[speaker].max(), 0.0
                for k in range(labels):
                    weights[k] = tilt[k] * (beliefs[speaker, k] if power == 1 else (beliefs[speaker, k] / top) ** power)
                    total += weights[k]
                for k in range(labels):
                    message[k] = 0.0 if draws else weights[k] / total
                for _ in range(draws):
                    state, uniform = _uniform(state)
                    label, reached = 0, 0.0
                    for k in range(labels - 1):
                        reached += weights[k]
                        label += reached <= uniform * total
                    message[label] += 1 / draws
                agreement = 0.0
                for k in range(labels):
                    change = alpha * (message[k] - beliefs[listener, k])
                    beliefs[listener, k] += change
                    mean[k] += change / agents
                    agreement += mean[k] ** 2
            order[run, column], spread[run, column] = agreement, ((beliefs - mean) ** 2).sum()
        means[run], taken[run] = mean, step
