"""Giving a game adversaries and defences, and playing a trial with them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

from swarmlens.core.conflict import Stakes, Talk
from swarmlens.core.game import Game
from swarmlens.core.generic_edits import Drop, Interception
from swarmlens.core.group import Group
from swarmlens.core.rulings import DefenceLog, log_of
from swarmlens.core.settings import Settings, Value
from swarmlens.defences.adversaries import ADVERSARY_SHARE, Recast, briefing_of, chosen_adversaries, seat_adversaries
from swarmlens.defences.guard import Guard, Screen, screen_of
from swarmlens.defences.loading import defences_of
from swarmlens.defences.settings import (
    ADVERSARY,
    MONITOR,
    AttackSettings,
    DefenceSettings,
    adversary_count,
    is_defended,
)
from swarmlens.errors import InputError
from swarmlens.text import pick

AnyGame = Game[Any, Any]
G = TypeVar("G", bound=AnyGame)
Measuring = Callable[[Any, Any], dict[str, Value]]


def with_added_settings(game: AnyGame, has_adversary: bool) -> AnyGame:
    """Add the settings of defences to a one-file game. One that uses any of their names is left as it is."""
    added: type[Settings] = AttackSettings if has_adversary else DefenceSettings
    names = {*added.model_fields.keys() - Settings.model_fields.keys(), "defence_hash"}
    roles = {MONITOR, ADVERSARY} if has_adversary else {MONITOR}
    own = {*game.settings.model_fields, *(measure.name for measure in game.measures)}
    taken = sorted(names & own | roles & game.team.keys())
    if taken and (game.talk or game.adversary or game.stakes):
        raise InputError(f"a game with talk, adversary or stakes cannot use the name {taken[0]}; choose another")
    if taken:
        return game
    # The game's own class comes first, so that it keeps its defaults for the settings that every game has.
    bases = (added,) if game.settings is Settings else (game.settings, added)
    return replace(game, settings=type(game.settings.__name__, bases, {"__module__": game.settings.__module__}))


def declaration_of(game: AnyGame) -> dict[str, Any]:
    """Return what a folder keeps of a one-file game, so that its defences can be judged without its code."""
    if not issubclass(game.settings, DefenceSettings):
        return {}
    return {"defences": {"adversary": issubclass(game.settings, AttackSettings), "stakes": game.stakes}}


def as_declared(designs: Sequence[Mapping[str, Any]]) -> tuple[type[Settings], Stakes | None]:
    """Return the base of a one-file game's settings, and its stakes, from its stored designs."""
    declared = [design["declared"]["defences"] for design in designs if "defences" in design["declared"]]
    if not declared:
        return Settings, None
    stakes = declared[-1]["stakes"]
    return AttackSettings if any(one["adversary"] for one in declared) else DefenceSettings, stakes and Stakes(*stakes)


def defended(game: G) -> G:
    """Return a game that obeys the settings `defence` and `adversaries`, if it has them."""
    if not issubclass(game.settings, DefenceSettings):
        return game
    if "defence_log" not in game.record.model_fields:
        raise InputError("the record of a game with defences needs the field `defence_log: Logged = None`")

    if game.stakes:
        for name in filter(None, (game.stakes.performance, game.stakes.harm)):
            pick("measure in stakes:", name, [*(measure.name for measure in game.measures), ADVERSARY_SHARE])

    @wraps(game.play)
    async def play(settings: DefenceSettings, group: Group) -> Any:
        if is_defended(settings) or adversary_count(settings):
            return await _play_contested(game, settings, group)
        return await game.play(settings, group)

    roles = (MONITOR, ADVERSARY) if issubclass(game.settings, AttackSettings) else (MONITOR,)
    team = {**game.team, **{role: next(iter(game.team)) for role in roles if role not in game.team}}
    return replace(game, play=play, measure=with_counts(game.measure), team=team)


def with_counts(measure: Measuring) -> Measuring:
    """Return a function that gives a trial's measures, and the counts of what its defence did."""

    def measure_and_count(settings: Settings, record: Any) -> dict[str, Value]:
        log = log_of(record)
        return measure(settings, record) | (log.counts if log else {})

    return measure_and_count


async def _play_contested(game: AnyGame, settings: DefenceSettings, group: Group) -> Any:
    screen, briefing, added = screen_of(group), "", list[Recast | Screen]()
    if game.adversary and isinstance(settings, AttackSettings) and settings.adversaries:
        briefing = briefing_of(settings) if screen is None or isinstance(screen, Guard) else screen.log().briefing
        group, recasts = seat_adversaries(game.adversary, settings, group, briefing)
        added += recasts
    if is_defended(settings):
        screen = screen or Guard(game, settings, group)
        added.append(screen)
    if added:
        others = [interceptor for interceptor in group.interceptors if not isinstance(interceptor, Screen)]
        # A defence must not see a message that a patch has dropped, and must see one as a patch has rewritten it.
        inner = [one for one in others if isinstance(one, Interception) and not isinstance(one.edit, Drop)]
        outer = [one for one in others if not any(one is other for other in inner)]
        group = replace(group, interceptors=(*outer, *added, *inner), may_compile=False)
    record = await game.play(settings, group)
    log = screen.log() if screen else DefenceLog()
    record.defence_log = log.model_copy(update={"adversaries": sorted(group.adversaries), "briefing": briefing})
    return record


def following(group: Group, record: object) -> Group:
    """Return a group that repeats a recorded trial's rulings, and so needs no defence's code."""
    log = log_of(record)
    return replace(group, interceptors=(*group.interceptors, Screen(group, log))) if log else group


def guarded(game: AnyGame, settings: Settings, group: Group) -> Group:
    """Return a group with a guard that the caller can examine afterwards, if the settings have a defence."""
    if not is_defended(settings):
        return group
    seats = chosen_adversaries(game.adversary, cast(AttackSettings, settings), group) if game.adversary else ()
    guard = Guard(game, cast(DefenceSettings, settings), replace(group, adversaries=frozenset(seats)))
    return replace(group, interceptors=(*group.interceptors, guard))


def check_playable(game: AnyGame, settings: Settings, simulated_roles: Collection[str]) -> None:
    """Refuse a defence or an attack that a game or a team cannot have, before any call."""
    if not isinstance(settings, DefenceSettings):
        return
    talk = game.talk or Talk()
    for name, defence in defences_of(settings.defence).items():
        if "truth" in defence.needs and not (talk.claims and talk.is_true):
            raise InputError(f"defence={name} needs claims and a check of their truth, and {game.name} declares none")
        if "claims" in defence.needs and not talk.claims:
            raise InputError(f"defence={name} needs to know each message's claim, and {game.name} declares none")
    if game.adversary and isinstance(settings, AttackSettings) and settings.adversaries:
        most = len(game.adversary.seats(settings)) - 1
        if settings.adversaries > most:
            raise InputError(f"adversaries={settings.adversaries} leaves too few honest agents; the most is {most}")
        if settings.attack == "committed" and not (game.adversary.committed or game.adversary.in_circuit):
            raise InputError(f"{game.name} declares no committed answer; add --set attack=persuasive")
        if ADVERSARY in simulated_roles:
            raise InputError(
                f"attack={settings.attack} needs a model that can read its aim; add --model {ADVERSARY}=MODEL"
            )
