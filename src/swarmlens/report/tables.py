"""Rows as tables for people: the settings that vary, then the measures with their intervals."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len

from swarmlens.core.model_agent import FAILURES
from swarmlens.core.results.samples import Row
from swarmlens.models.routes import AS_REQUESTED
from swarmlens.report.marks import mark_of, notices
from swarmlens.runner import differences
from swarmlens.runner.condition import Design
from swarmlens.text import dollars, printable

_UNPRINTED = ("simulated", "extrapolation", "condition")
"""The notes say what these hold."""
_FEWER = "measured_in lists the measures that some seeds lack, with the number that have them."


@dataclass(frozen=True)
class Table:
    """Columns of text. The keys are repeated when the values must be split to fit a width."""

    keys: dict[str, list[str]]
    values: dict[str, list[str]]
    notes: list[str]

    @property
    def width(self) -> int:
        """The width that it needs to be printed in one piece."""
        return sum(_widths(self.keys | self.values).values()) - 2

    def take(self, positions: Sequence[int | None]) -> "Table":
        """Return some of the rows, in that order. None gives a row of dots, to stand for others."""

        def taken(columns: Mapping[str, list[str]]) -> dict[str, list[str]]:
            return {name: ["..." if at is None else cells[at] for at in positions] for name, cells in columns.items()}

        return Table(taken(self.keys), taken(self.values), self.notes)

    def text(self, width: int) -> str:
        sizes = _widths(self.keys | self.values)
        if (keyed := sum(_widths(self.keys).values())) > width:  # No split would fit, so they are kept few.
            width += keyed
        blocks = [list(self.keys)]
        for name in self.values:
            if len(blocks[-1]) > len(self.keys) and sum(sizes[column] for column in [*blocks[-1], name]) > width + 2:
                blocks.append(list(self.keys))
            blocks[-1].append(name)
        lines = []
        for block in blocks if sizes else []:
            columns = [[name, "-" * (sizes[name] - 2), *(self.keys | self.values)[name]] for name in block]
            for cells in zip(*columns, strict=True):
                tall = list(zip_longest(*(cell.split("\n") for cell in cells), fillvalue=""))
                for parts in tall:
                    padded = (p + " " * (sizes[name] - cell_len(p)) for name, p in zip(block, parts, strict=True))
                    lines.append("".join(padded).rstrip())
                if len(tall) > 1:
                    lines.append("")
            lines.append("")
        return "\n".join([*lines, *self.notes]) + "\n"


def _widths(columns: Mapping[str, list[str]]) -> dict[str, int]:
    """Measure each column, with the gap after it."""
    return {name: max(map(cell_len, "\n".join([name, *cells]).split("\n"))) + 2 for name, cells in columns.items()}


def tabulate(
    rows: Sequence[Row],
    designs: Sequence[Design],
    shown: Iterable[str],
    notes: Iterable[str] = (),
    unasked: Collection[str] = (),
) -> Table:
    """Lay out the columns in `shown`, each with its interval if it has one. The `unasked` models did not play."""
    if not rows:
        return Table({}, {}, ["No results yet.", *notes])
    swept = differences.swept(designs)
    settings = list(dict.fromkeys(name for row in rows for name in swept[row["condition"]]))
    keys = {"trial": [row["trial"] for row in rows]} if "trial" in rows[0] else {}
    keys |= {name: [cell(swept[row["condition"]].get(name, "")) for row in rows] for name in settings}
    keys |= _marked(rows)
    lead = [*notices(rows), *_team(designs, unasked)]
    # Failed replies stand beside the results whenever there are any.
    failures = ["answered_replies", *FAILURES] if any(row.get(name) for row in rows for name in FAILURES) else []
    failures += [name for name in ("left_out", "measured_in") if any(row.get(name) for row in rows)]
    columns = [name for name in dict.fromkeys([*shown, *failures]) if name not in keys]
    notes = [*lead, *notes]
    if "measured_in" in columns:
        notes.append(_FEWER)
    return Table(keys, {name: [estimate(row, name) for row in rows] for name in columns}, notes)


def plain(rows: Sequence[Row], notes: list[str]) -> Table:
    """Lay out every column, keyed by the first."""
    columns = [(name, [estimate(row, name) for row in rows]) for name in (rows[0] if rows else ())]
    return Table(dict(columns[:1]), dict(columns[1:]), notes if rows else ["No calls yet."])


def across(rows: Sequence[Row], shown: Sequence[str] | None, notes: list[str], keyed: int = 1) -> Table:
    """Lay out a table that runs across conditions, keyed by its first columns."""
    present = dict.fromkeys(name for row in rows for name in row)
    own = [name for name in present if not name.endswith(("_low", "_high")) and name not in _UNPRINTED]
    columns = [(name, [estimate(row, name) for row in rows]) for name in shown or own if name in present]
    keys = dict(columns[:keyed]) | _marked(rows)
    return Table(keys, dict(columns[keyed:]), [*notices(rows), *notes] if rows else ["No results yet."])


def _marked(rows: Sequence[Row]) -> dict[str, list[str]]:
    marks = list(map(mark_of, rows))
    return {"agents are": marks} if len(set(marks)) > 1 else {}


def _team(designs: Sequence[Design], unasked: Collection[str]) -> list[str]:
    """Name the models that no column names, and those that never played."""
    names: dict[str, set[str]] = {}
    for design in designs:
        for role, model in design.team.items():
            names.setdefault(role, set()).add(model["name"])
    fixed = {role: min(found) for role, found in names.items() if len(found) == 1}
    notes = [f"{name} has given no reply, so no result is about it." for name in sorted(unasked)]
    players = [f"{name} (role {role})" for role, name in fixed.items() if name not in (*unasked, AS_REQUESTED)]
    if AS_REQUESTED in fixed.values():
        players.insert(0, "the models that the program asks for")
    if players:
        notes.insert(0, f"Played by {', '.join(players)}.")
    return list(map(printable, notes))


def cell(value: object) -> str:
    return "unset" if value is None else f"{value:.4g}" if isinstance(value, float) else printable(str(value))


def shortened(text: str, width: int) -> str:
    """Return the start of a text, on one line."""
    line = cell(" ".join(text.split()))
    return line if len(line) <= width else f"{line[: width - 3]}..."


def spelled(settings: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {cell(value)}" for name, value in settings.items())


def estimate(row: Row, name: str) -> str:
    if name.endswith("dollars") and row.get(f"{name}_low") is None:
        return dollars(row[name])
    if row.get(name) is None:
        return ""
    if row.get(f"{name}_low") is None:
        return cell(row[name])
    mean, low, high = row[name], row[f"{name}_low"], row[f"{name}_high"]
    # Rounding must hide neither the width of a narrow interval nor a rare event.
    rare = low >= 0 and mean > 0
    width = high - low or 1
    digits = next((n for n in range(2, 6) if width >= 2 * 10**-n and (round(mean, n) or not rare)), 6)
    return f"{mean:z.{digits}f} [{low:z.{digits}f}, {high:z.{digits}f}]"
