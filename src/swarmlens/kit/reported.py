"""The parts of a user's game that read its results: figures, claims, tables, a scene and a rubric.

Each is checked, and an error in one is raised as bad input, with its file and line.
"""

import ast
import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from pydantic import BaseModel

from swarmlens.core.conflict import DEFENCE_TABLES
from swarmlens.core.game import Game, Scene
from swarmlens.core.results.claims import Claim, Evidence
from swarmlens.core.results.label_tables import LABEL_TABLES
from swarmlens.core.results.question_sets import QuestionSet
from swarmlens.core.results.rubric import Channel, Item, Rubric
from swarmlens.core.results.samples import Overview, Row, Sample
from swarmlens.errors import InputError
from swarmlens.kit.checks import located
from swarmlens.kit.sources import sources
from swarmlens.kit.spelling import spell
from swarmlens.models.request import Picture
from swarmlens.text import fold, quote

if TYPE_CHECKING:
    from swarmlens.plotting import Plot

T = TypeVar("T")
AnyGame = Game[Any, Any]
Samples = Sequence[Sample[Any, Any]]
_PARTS = ("figures", "claims", "tables", "overviews", "scene", "rubric")
_TABLES = (
    "summary",
    "trials",
    "spending",
    "costs",
    "patches",
    "claims",
    "differences",
    "messages",
    *LABEL_TABLES,
    *DEFENCE_TABLES,
)


def with_reported_parts(described: AnyGame, code: AnyGame) -> AnyGame:
    """Give a game that a folder describes the parts that only its code has."""
    return replace(described, has_code=True, **{part: getattr(code, part) for part in _PARTS})


def with_checked_parts(game: AnyGame, file: Path) -> AnyGame:
    """Check the parts of the game in a file now, and what each returns when it is called."""
    _check_type("tables", game.tables, Mapping)
    _check_type("overviews", game.overviews, Mapping)
    _check_type("claims", game.claims, Sequence)
    _check_file_names("table", [*game.tables, *game.overviews], _TABLES)
    return replace(
        game,
        figures=_figures(game.figures, file) if "figures" in game.reported_parts() else game.figures,
        claims=[_claim(claim, file) for claim in game.claims],
        tables={name: _listing(table, dict, file) for name, table in game.tables.items()},
        overviews={name: _overview(overview, file) for name, overview in game.overviews.items()},
        scene=game.scene and _scene(game.scene, file),
        rubric=game.rubric and _rubric(game.rubric, file),
    )


def _check_type(what: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{what}: expected {kind.__name__}, and got {type(value).__name__}")


def _check_file_names(what: str, names: Sequence[str], taken: Sequence[str] = ()) -> None:
    used = set(taken)
    for name in names:
        if not re.fullmatch(r"[\w-]{1,100}", str(name)):
            raise InputError(f"a {what}'s name is that of its file, and so one word, not {quote(name)}")
        if fold(name) in used:
            raise InputError(f"the name {name} is taken; give that {what} another")
        used.add(fold(name))


def _where(function: Callable[..., object], file: Path) -> str:
    """Name a function's file and first line."""
    code = getattr(function, "__code__", None)
    return f"{Path(code.co_filename).name}, line {code.co_firstlineno}" if code else file.name


def _listing(function: Callable[..., Iterable[T]], kind: type[T], file: Path) -> Callable[..., list[T]]:
    """Wrap a function that yields things of one kind. It may also return a list of them, or just one."""
    if not callable(function):
        raise InputError(f"a function that yields each {kind.__name__} is needed in place of {quote(function)}")

    def listed(*arguments: object) -> list[T]:
        with located(file.parent, through_swarmlens=True):
            given = function(*arguments)
            found = list(given) if isinstance(given, Iterable) and not isinstance(given, kind) else [given]
        for each in found:
            _check_type(_where(function, file), each, kind)
        return found

    return listed


def _figures(draw: Callable[[Samples], Iterable["Plot"]], file: Path) -> Callable[[Samples], list["Plot"]]:
    def figures(samples: Samples) -> list["Plot"]:
        from matplotlib.figure import Figure

        from swarmlens.plotting import Plot

        plots = _listing(draw, Plot, file)(samples)
        _check_file_names("figure", [plot.name for plot in plots])
        for plot in plots:
            _check_type(f"{_where(draw, file)}: the figure of {plot.name}", plot.figure, Figure)
            try:
                plot.figure.draw_without_rendering()  # Matplotlib finds some mistakes, such as bad TeX, only now.
            except (ValueError, TypeError) as error:
                raise InputError(f"{_where(draw, file)}: {plot.name} cannot be drawn: {quote(error)}") from error
        return plots

    return figures


def _claim(claim: Claim, file: Path) -> Claim:
    _check_type("claims", claim, Claim)

    def evidence(samples: Samples) -> list[Evidence]:
        found = _listing(claim.evidence, Evidence, file)(samples)
        if not all(each.samples and 1 <= len(each.checks) <= 2 for each in found):
            raise InputError(f"{_where(claim.evidence, file)}: Evidence takes its conditions, and one or two checks")
        return found

    return replace(claim, evidence=evidence)


def _overview(overview: Overview[Any, Any], file: Path) -> Overview[Any, Any]:
    _check_type("overviews", overview, Overview)

    def rows(samples: Samples) -> list[Row]:
        # A row that does not say who played it is marked if any condition was simulated.
        simulated = any(sample.summary["simulated"] for sample in samples)
        found = _listing(overview.rows, dict, file)(samples)
        return [row if "simulated" in row else row | {"simulated": simulated} for row in found]

    return replace(overview, rows=rows)


def _scene(scene: Scene[Any, Any], file: Path) -> Scene[Any, Any]:
    _check_type("scene", scene, Scene)
    if not (script := file.parent / scene.script).is_file():
        raise InputError(f"the scene's script {quote(script)} does not exist")

    def data(*arguments: Any) -> Mapping[str, object]:
        with located(file.parent, through_swarmlens=True):
            given = scene.data(*arguments)
        try:
            json.dumps(given, default=_plain)
        except (TypeError, ValueError) as error:
            raise InputError(f"{_where(scene.data, file)}: {error}") from None
        return given

    return Scene(script, data)


def _plain(value: object) -> None:
    if not isinstance(value, BaseModel | Picture | np.ndarray | np.generic):
        raise TypeError(f"a scene's data cannot hold {type(value).__name__}")


def _rubric(rubric: Rubric[Any], file: Path) -> Rubric[Any]:
    """Give a rubric an id that follows its wording and its function, so that an edit never pools labels."""
    _check_type("rubric", rubric, Rubric)
    for channel in rubric.channels:
        _check_type("a rubric's channels", channel, Channel)
    listed = _listing(rubric.items, Item, file)
    kept = QuestionSet.of(rubric.background, rubric.channels, [rubric.version, _spelled(rubric.items, file)])
    plain_names = {channel.name: channel.plain_name for channel in kept.channels}

    def items(record: object, channel: str) -> list[Item]:
        found = [item._replace(channel=channel) for item in listed(record, plain_names[channel])]
        where = _where(rubric.items, file)
        if len({item.name for item in found}) < len(found):
            raise InputError(f"{where}: two items have the same step and agent; tell them apart with Item(kind=...)")
        if any(item.stratum for item in found):
            raise InputError(f"{where}: rates count every item alike, so an item takes no stratum")
        if not all(isinstance(line, tuple | list) and len(line) == 2 for item in found for line in item.lines):
            raise InputError(f'{where}: an item\'s lines are pairs, as in [("The agent said", text)]')
        return found

    return Rubric(rubric.version, kept.background, kept.channels, items, kept)


def _spelled(function: Callable[..., object], file: Path) -> list[str]:
    """Spell a function's code, and that of whatever it names at the top level of the game's files, in turn."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    statements = [(path, statement) for path, tree in sources(file).items() for statement in tree.body]
    if code is None:  # A partial or an object could be made of anything.
        return [spell(ast.Module([statement for _, statement in statements], []))]
    used: list[ast.stmt] = []
    for path, statement in statements:
        for node in ast.walk(statement) if path == Path(code.co_filename) else ():
            if isinstance(node, ast.FunctionDef | ast.Lambda) and _first_line(node) == code.co_firstlineno:
                used.append(ast.Expr(node) if isinstance(node, ast.Lambda) else node)
    for found in used:
        names = {getattr(part, "id", None) or getattr(part, "attr", None) for part in ast.walk(found)}
        used += [statement for _, statement in statements if _defined(statement) & names and statement not in used]
    return [spell(ast.Module([statement], [])) for statement in used]


def _first_line(function: ast.FunctionDef | ast.Lambda) -> int:
    return min(node.lineno for node in [function, *getattr(function, "decorator_list", ())])


def _defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
