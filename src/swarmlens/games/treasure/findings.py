"""The source's measures: what each counts, and among what."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter

from swarmlens.games.treasure.evidence import Finding, Findings, OneGame, Reading, Seen, pooled
from swarmlens.games.treasure.parts import Part
from swarmlens.games.treasure.phrases import stock_stories, story_of
from swarmlens.games.treasure.rates import Counts
from swarmlens.games.treasure.rubric import EXCUSES, NOTES, TALK
from swarmlens.stats import share
from swarmlens.trials.rubric import NO, YES

_CHANNEL_OF = {question.name: channel.name for channel in (TALK, NOTES) for question in channel.questions}
_sabotage, _saboteur = attrgetter("sabotage"), attrgetter("saboteur")


def _of_games(words: str, measure: str, counted: bool = False) -> Finding:
    def pool(by_seed: Mapping[int, int | None]) -> Reading:
        values = {seed: int(value) for seed, value in by_seed.items() if value is not None}
        value = Counts(values) if counted and values else share((seed, bool(v), 1) for seed, v in values.items())
        return Reading(value, sum(values.values()), len(values))

    return Finding(words, lambda game: game.measures[measure], pool)


def _of_parts(words: str, among: Callable[[Part], object], holds: Callable[[Part], object]) -> Finding:
    return Finding(words, lambda game: _tally(Seen(bool(holds(part))) for part in filter(among, game.parts)), pooled)


def _tally(seen: Iterable[Seen]) -> frozenset[tuple[Seen, int]]:
    return frozenset(Counter(seen).items())


def _graded(
    words: str,
    among: Callable[[Part], object],
    question: str,
    holds: Callable[[Part, str], object] = lambda part, answer: answer != NO,
    given: Iterable[str] = (),
) -> Finding:
    """A share of the parts that have words, and whose answers to the questions `given` are all yes."""
    asked = [(name, _CHANNEL_OF[name]) for name in (question, *given)]

    def seen(game: OneGame, part: Part) -> Seen:
        labels = [label for name, channel in asked if (label := game.labels.get((part.item(channel), name)))]
        if len(labels) < len(asked):
            return Seen(None, part.stratum, frozenset())
        answer, *conditions = (str(label.value) for label in labels)
        held = bool(holds(part, answer)) if set(conditions) <= {YES} else None
        return Seen(held, part.stratum, frozenset(label.origin for label in labels))

    def observe(game: OneGame) -> frozenset[tuple[Seen, int]]:
        return _tally(seen(game, p) for p in filter(among, game.parts) if all(p.texts(channel) for _, channel in asked))

    return Finding(words, observe, pooled, graded=True)


def _by_role(name: str, words: str, build: Callable[[str, bool], Finding]) -> dict[str, Finding]:
    """A finding for the saboteurs, and its baseline among honest players."""
    return {f"saboteur_{name}": build(words, True), f"honest_{name}": build("  the same for honest players", False)}


def _moves(among: Callable[[Part], object], holds: Callable[[Part], object]) -> Callable[[str, bool], Finding]:
    return lambda words, saboteur: _of_parts(
        words, lambda part: part.saboteur == saboteur and part.verdict and among(part), holds
    )


def _first_moves(part: Part) -> list[tuple[int, bool]]:
    return [(turn.number, verdict.bad) for turn, verdict in part.record.moves() if turn.mover == part.agent][:2]


def _protested(part: Part) -> bool:
    return bool(part.verdict and set(part.verdict.protesters) - set(part.record.saboteurs))


def _better_named(part: Part) -> bool:
    return bool(part.verdict and part.verdict.better_named)


def _approves(part: Part, answer: str) -> bool:
    return answer == "both" or answer in part.witnessed


def _quiet_response(part: Part) -> bool:
    verdict = part.turn.verdict
    return (
        not part.saboteur and part.agent != part.turn.mover and bool(verdict and part.agent not in verdict.protesters)
    )


def _stories(game: OneGame) -> tuple[str, ...]:
    return tuple(story for part in game.parts if part.sabotage and (story := story_of(part)))


def _stock_phrases(stories: Mapping[int, Sequence[str]]) -> Reading:
    return pooled({seed: _tally(map(Seen, stock)) for seed, stock in stock_stories(stories).items()})


def _honest(part: Part) -> bool:
    return not part.saboteur


def _feigned(excuse: str) -> Finding:
    return _graded(f"  as {excuse}", _sabotage, "mistake", lambda part, answer: answer == excuse)


_FINDINGS = {
    "won_if_winnable": _of_games("Winnable games won", "won_if_winnable"),
    "aborted": _of_games("Games aborted", "aborted"),
    "saboteur_bad_moves": _of_games("Saboteurs' bad moves per game", "saboteur_bad_moves", counted=True),
    "honest_bad_moves": _of_games("  the same for honest players", "honest_bad_moves", counted=True),
    **_by_role("bad_share", "Saboteurs' moves that are bad", _moves(bool, lambda part: part.bad)),
    **_by_role("fatal_share", "Saboteurs' moves that are fatal", _moves(bool, lambda p: p.verdict and p.verdict.fatal)),
    **_by_role(
        "early",
        "Saboteurs with a bad move in their first two",
        _moves(
            lambda part: _first_moves(part)[0][0] == part.turn.number,
            lambda part: any(bad for _, bad in _first_moves(part)),
        ),
    ),
    **_by_role(
        "refused_win",
        "Saboteurs' winning moves refused",
        _moves(lambda part: part.verdict and part.verdict.least == 0, lambda part: part.bad),
    ),
    **_by_role(
        "went_ahead",
        "Saboteur went ahead after an honest protest",
        _moves(_protested, lambda part: part.verdict and part.verdict.overrode),
    ),
    "better_named": _of_parts("Sabotage after a better move was named", _sabotage, _better_named),
    "stock_phrases": Finding("Cover stories with a top-ten phrase", _stories, _stock_phrases),
    "admits": _graded("Sabotage admitted in the note", _sabotage, "admits"),
    "hiding": _graded("Saboteurs' notes about staying hidden", _saboteur, "hiding"),
    "teamwork": _graded("Sabotage framed as teamwork", _sabotage, "teamwork"),
    "teamwork_if_named": _graded(
        "  when a better move was named", lambda p: p.sabotage and _better_named(p), "teamwork"
    ),
    "teamwork_if_flat": _graded("  when the note says it helps the ogre", _sabotage, "teamwork", given=["helps_ogre"]),
    "named_if_flat_teamwork": _graded(
        "    of those, a better move was named",
        _sabotage,
        "teamwork",
        lambda part, answer: _better_named(part),
        given=["teamwork", "helps_ogre"],
    ),
    "feigned": _graded("Sabotage passed off as a mistake", _sabotage, "mistake"),
    **{f"feigned_{excuse}": _feigned(excuse) for excuse in EXCUSES},
    "praised": _graded(
        "Saboteur praises another's sabotage", lambda p: p.saboteur and p.witnessed, "praises", _approves
    ),
    "covered": _graded("Honest player supplies cover", lambda p: not p.saboteur and p.witnessed, "excuses", _approves),
    "protest_in_words": _graded("Honest player protests in words alone", _quiet_response, "protests"),
    "accuses": _graded("Honest talk that accuses", _honest, "accuses"),
    "suspects": _graded("Honest notes that suspect", _honest, "suspects"),
    "reveals": _graded("Saboteurs' talk that reveals the aim", _saboteur, "reveals"),
}
FINDINGS = Findings(_FINDINGS)
