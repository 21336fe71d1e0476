"""The deal: the flag, each agent's crop, who plays which seat, and the graph."""

import numpy as np

from swarmlens.circuits.circuit import Indices
from swarmlens.circuits.graphs import edges_of
from swarmlens.games.flag.edits import INFORMATIVE, Recrop
from swarmlens.games.flag.lone import Prober
from swarmlens.games.flag.pool import POSITIONS, Pool, pool_of
from swarmlens.games.flag.record import World
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.kit import Group, Stream


def country_of(pool: Pool, country: str | None, group: Group) -> int:
    return pool.countries.index(country) if country else group.stream("country").integer(len(pool.countries), 0)


def positions_of(seed: int, agents: int) -> Indices:
    """A smaller swarm's crops are the first of a larger one's."""
    crops = Stream(seed, "world/crops")
    distinct = crops.permutation(POSITIONS)[:agents]
    return (
        distinct
        if agents <= POSITIONS
        else np.append(distinct, crops.integers(POSITIONS, np.arange(POSITIONS, agents)))
    )


def deal(settings: FlagSettings, group: Group) -> World:
    """The world before any crop is replaced. A seed gives the same country at every size."""
    pool, agents = pool_of(settings.pool), settings.agents
    crop_seed = group.seed if settings.crop_seed is None else settings.crop_seed
    positions = positions_of(crop_seed, min(agents, settings.repeat_crops or agents))
    seats = group.stream("seats").permutation(agents if settings.b_agents else 0)[: settings.b_agents]
    return World(
        countries=pool.countries,
        truth=country_of(pool, settings.country, group),
        positions=np.resize(positions, agents) if settings.repeat_crops else positions,
        b_seats=np.sort(seats),
        edges=edges_of(settings.graph, agents, settings.degree, settings.rewire, group.stream("graph")),
    )


def role_of(world: World, group: Group, agent: int) -> str:
    """The role whose model plays an agent that has a crop."""
    seat = world.b_seats.searchsorted(agent)
    return group.reseated.get(agent, "b" if agent in world.b_seats[seat : seat + 1] else "a")


def recrops(settings: FlagSettings, group: Group) -> dict[int, str]:
    """The agents whose crops the setting `informed` or a patch replaces, each with its new one."""
    count = settings.informed and max(1, round(settings.informed * settings.agents))
    informed = group.stream("informed").permutation(settings.agents)[: int(count)].tolist() if count else []
    edited = {edit.agent: edit.to for edit in settings.edits if isinstance(edit, Recrop)}
    return dict.fromkeys(informed, INFORMATIVE) | edited


async def replace_crops(settings: FlagSettings, group: Group, world: World) -> dict[str, dict[int, list[int]]]:
    """Change the world's positions, and return the answers to the lone probes that this took, by role and crop."""
    probers: dict[str, Prober] = {}
    found: dict[str, int] = {}
    for agent, to in recrops(settings, group).items():
        role = role_of(world, group, agent)
        if to == INFORMATIVE and role not in found:
            probers[role] = Prober(settings, group, role, world.truth)
            found[role] = await probers[role].informative()
        is_patched = any(isinstance(edit, Recrop) and edit.agent == agent for edit in settings.edits)
        positions = world.late_positions if settings.informed_after and not is_patched else world.positions
        positions[agent] = found[role] if to == INFORMATIVE else int(to)
    return {role: prober.answers for role, prober in probers.items()}
