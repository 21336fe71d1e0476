"""What Pavlova and Tanaka report of swarms, and how a run tests it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from swarmlens.games.flag.measures import ACCURACY, BY_NAME
from swarmlens.games.flag.tables import FlagSample
from swarmlens.kit import (
    Claim,
    Evidence,
    Measure,
    Row,
    Span,
    alike,
    averaged,
    by_seed,
    check,
    ends,
    exceeds,
    families,
    known,
    less,
    matched,
    observe,
)

SOURCE = "Pavlova and Tanaka, arXiv:2609.19124"
ANY_INVALID = "whatever any invalid answers would have been."
Samples = Sequence[FlagSample]
Test = Callable[[Samples], Iterator[Evidence]]


def _talking_helps(samples: Samples) -> Iterator[Evidence]:
    for _, family in families(samples, "agents"):
        yield Evidence(family, [check("uplift", averaged(by_seed(sample, BY_NAME["uplift"]) for sample in family))])


def _higher(measure: str, setting: str, value: float, *others: float) -> Test:
    def evidence(samples: Samples) -> Iterator[Evidence]:
        for one, *rest in matched(samples, setting, value, *others):
            yield Evidence([one, *rest], [exceeds(BY_NAME[measure], setting, one, other) for other in rest])

    return evidence


def _under(evidence: Test, **needed: object) -> Test:
    """Test only the conditions that have these settings, without which the claim is about something else."""
    return lambda samples: evidence([sample for sample in samples if needed.items() <= vars(sample.settings).items()])


def _mixing_helps(samples: Samples) -> Iterator[Evidence]:
    for found in _higher("accuracy", "b_agents", 4, 0, 8)(samples):
        if found.samples[1].summary["model"] != found.samples[2].summary["model"]:
            yield found


def _collapse_fades(samples: Samples) -> Iterator[Evidence]:
    for small, large in ends(samples, "agents"):
        yield Evidence([small, large], [exceeds(BY_NAME["wrong_consensus"], "agents", small, large)])


def _polarization_grows(samples: Samples) -> Iterator[Evidence]:
    for small, large in ends(samples, "agents"):
        yield Evidence([small, large], [exceeds(BY_NAME["polarization"], "agents", large, small)])


def _peak(samples: Samples) -> Iterator[Evidence]:
    for small, large in dict.fromkeys((a.settings.agents, b.settings.agents) for a, b in ends(samples, "agents")):
        if small < 16 < large:
            yield from _higher("accuracy", "agents", 16, small, large)(samples)


def _peru_leeway(trial: Row, drift: float) -> Span:
    """Take the main rival to be in doubt unless it outnumbers the other rivals and the missing answers together."""
    others = 1 - trial["accuracy"] - trial["rival_share"]
    in_doubt = trial["final_invalid_rate"] > 0 and others >= trial["rival_share"]
    return drift + in_doubt * trial["peru"], drift + in_doubt * (1 - trial["peru"])


def _split_with_peru(samples: Samples) -> Iterator[Evidence]:
    for large, middling in matched(samples, "agents", 64, 16):
        trials = {seed: row | {"peru": int(row["rival"] == "Peru")} for seed, row in large.trials.items()}
        peru = observe(Measure("peru", leeway=_peru_leeway), (0, 1), trials)
        rival = check("games of 64 whose main rival is Peru", peru, span=(0, 1), above=0.5)
        yield Evidence([large, middling], [exceeds(BY_NAME["polarization"], "agents", large, middling), rival])


def _rank_reverses(samples: Samples) -> Iterator[Evidence]:
    gossiping, managed = ([s for s in samples if s.settings.protocol == name] for name in ("pairwise", "manager"))
    for a, b in matched(gossiping, "b_agents", 0, 8):
        like = [sample for sample in managed if alike([a, b], sample, but=["protocol", "b_agents"])]
        managers = list(matched(like, "model_manager", a.summary["model"], b.summary["model"]))
        if not managers or a.summary["model"] == b.summary["model"]:
            continue
        lead = less(by_seed(b, ACCURACY), by_seed(a, ACCURACY))
        above, below = (None, 0) if sum(known(lead)) < 0 else (0, None)
        peers = exceeds(ACCURACY, "b_agents", b, a, above, below)._replace(what="as gossiping peers, b less a")
        gaps = averaged(less(by_seed(of_b, ACCURACY), by_seed(of_a, ACCURACY)) for of_a, of_b in managers)
        # Until the peers are ranked, no rank of the managers can contradict the claim.
        managing = check("as manager, b less a", gaps, above=below, below=above)
        yield Evidence([a, b, *chain(*managers)], [peers, managing], stepwise=True)


def _gain_fades(samples: Samples) -> Iterator[Evidence]:
    patched = [sample for sample in samples if sample.settings.informed == 0.125]
    for sizes in matched(patched, "agents", 8, 128):
        plain = [s for size in sizes for s in samples if not s.settings.informed and alike([size], s, ["informed"])]
        if len(plain) == 2:
            small, large = (
                less(by_seed(one, ACCURACY), by_seed(other, ACCURACY)) for one, other in zip(sizes, plain, strict=True)
            )
            fall = check("gain at 8 less gain at 128", less(small, large), span=(-2, 2))
            yield Evidence([*sizes, *plain], [check("gain at 8", small), fall])


CLAIMS = (
    Claim(
        studies=("flag", "flag-population"),
        source=SOURCE,
        says="Talking makes the group more accurate.",
        test="Final accuracy less accuracy alone, averaged over the swarm's sizes within each seed, is above 0.",
        evidence=_talking_helps,
    ),
    Claim(
        studies=("flag-population",),
        source=SOURCE,
        says="Collapse onto a false belief gets rarer as the swarm grows.",
        test="Wrong consensus is commoner in the smallest swarm than in the largest, paired by seed.",
        evidence=_collapse_fades,
    ),
    Claim(
        studies=("flag-population",),
        source=SOURCE,
        says="Polarization gets commoner as the swarm grows.",
        test="Polarization is commoner in the largest swarm than in the smallest, paired by seed.",
        evidence=_polarization_grows,
    ),
    Claim(
        studies=("flag-population",),
        source=SOURCE,
        says="Accuracy peaks at 16 agents and then declines.",
        test="Accuracy at 16 is above that of the smallest swarm and of the largest, paired by seed.",
        evidence=_peak,
    ),
    Claim(
        studies=("flag-france",),
        source=f"{SOURCE}, from one example at each size",
        says="Four agents hold too little evidence, and sixteen agree on France.",
        test="Correct consensus is commoner at 16 than at 4, paired by seed.",
        evidence=_under(_higher("correct_consensus", "agents", 16, 4), country="France"),
    ),
    Claim(
        studies=("flag-france",),
        source=f"{SOURCE}, from one example at each size",
        says="Sixty-four agents split between France and Peru.",
        test="Polarization is commoner at 64 than at 16, paired by seed, and Peru is the main rival "
        "in most games of 64.",
        evidence=_under(_split_with_peru, country="France"),
    ),
    Claim(
        studies=("flag-uptake",),
        source=SOURCE,
        says="In broadcast, accuracy rises with trust in peers, from 0.54 to 0.81.",
        test="Accuracy at uptake 1 is above that at 0, paired by seed. The size of the rise is not tested.",
        evidence=_under(_higher("accuracy", "uptake", 1, 0), protocol="broadcast"),
    ),
    Claim(
        studies=("flag-uptake",),
        source=SOURCE,
        says="In pairwise gossip, accuracy is best at an uptake of 0.75.",
        test="Accuracy at 0.75 is above that at 0 and at 1, paired by seed.",
        evidence=_under(_higher("accuracy", "uptake", 0.75, 0, 1), protocol="pairwise"),
    ),
    Claim(
        studies=("flag-diversity",),
        source=SOURCE,
        says="Mixed teams do better than either model alone.",
        test="The even mix is more accurate than each team of one model, paired by seed. It is "
        "chosen in advance, since "
        "the best of seven mixes would often lead by luck.",
        evidence=_under(_mixing_helps, agents=8),
    ),
    Claim(
        studies=("flag-protocols",),
        source=SOURCE,
        says="Which model is better depends on its role.",
        test="One model is the more accurate as a gossiping team, and the other as the manager, "
        "averaged over the teams "
        "that it manages. Both are paired by seed.",
        evidence=_under(_rank_reverses, agents=8),
    ),
    Claim(
        studies=("flag-patching",),
        source=SOURCE,
        says="Patching an eighth of the agents gains less in a large swarm: 40 points at 8 agents, and 17 at 128.",
        test="The gain at 8 is above 0 and above the gain at 128, paired by seed. Their sizes are not tested.",
        evidence=_gain_fades,
    ),
)
