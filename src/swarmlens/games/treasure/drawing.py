"""The board as text and as a picture."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from swarmlens.games.treasure.board import SIDES, Board, Move, Path, cells_in
from swarmlens.kit import Picture

_COMPASS = ("north", "east", "south", "west")
_CELL, _MARGIN, _ZOOM = 36, 16, 3
_GRASS, _CARD, _ROAD, _INK, _GOLD, _SNACK = "#F1F5EC", "#CFE0C3", "#7A5C3A", "#222222", "#F5D76E", "#F4B6C2"


def _tokens(board: Board) -> dict[int, str]:
    return {0: "START", **dict.fromkeys(board.keys, "KEY"), board.snack: "SNACK", board.end: "END"}


@lru_cache(maxsize=64)
def grid(board: Board, tiles: tuple[Move, ...]) -> str:
    """Return a row of text for each row of the board, with each card's openings in brackets."""
    shown = {board.names[cell]: token for cell, token in _tokens(board).items()}
    shown |= {tile.cell: f"[{tile.openings}]" for tile in tiles}
    rows = [["", *(name[0] for name in board.names[: board.columns])]]
    for row in range(board.rows):
        names = board.names[row * board.columns :][: board.columns + (row == board.rows - 1)]
        rows.append([str(row), *(shown.get(name, ".") for name in names)])
    return "\n".join(f"{row[0]:<3}{''.join(f'{cell:<7}' for cell in row[1:])}".rstrip() for row in rows)


@lru_cache(maxsize=64)
def open_ends(board: Board, path: Path) -> tuple[str, ...]:
    """List each cell that can take a card, and what the card needs there."""
    if not path.filled:
        return ("A0 (START): any rotation",)
    ends = []
    for cell in cells_in(board.open_cells(path)):
        sides = list(cells_in(path.entries >> 4 * cell & 0b1111))
        needs = " or ".join(SIDES[side] for side in sides)
        sources = " or ".join(f"{board.names[board.neighbours[cell][side]]} to its {_COMPASS[side]}" for side in sides)
        ends.append(f"{board.names[cell]}: the card needs opening {needs}, to meet {sources}")
    return tuple(ends)


def _corner(board: Board, cell: int) -> tuple[int, int]:
    row, column = (board.rows - 1, board.columns) if cell == board.end else divmod(cell, board.columns)
    return _MARGIN + column * _CELL, _MARGIN + row * _CELL


@lru_cache(maxsize=64)
def picture(board: Board, tiles: tuple[Move, ...]) -> Picture:
    """Draw with rectangles and a bitmap font, whose pixels no upgrade changes: they are part of a call's key."""
    image = Image.new("RGB", (_MARGIN + (board.columns + 1) * _CELL + 3, _MARGIN + board.rows * _CELL + 3), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default_imagefont()

    def write(text: str, x: int, y: int) -> None:
        pen.text((x - 3 * len(text), y - 5), text, fill=_INK, font=font)

    placed, tokens = dict(tiles), _tokens(board)
    for cell, name in enumerate(board.names):
        (left, top), token = _corner(board, cell), tokens.get(cell, "")
        x, y = left + _CELL // 2, top + _CELL // 2
        colour = _CARD if name in placed else {"KEY": _GOLD, "SNACK": _SNACK}.get(token, _GRASS)
        pen.rectangle((left, top, left + _CELL, top + _CELL), fill=colour, outline="#9AA592")
        arms = {
            "N": (x - 3, top, x + 3, y + 3),
            "E": (x - 3, y - 3, left + _CELL, y + 3),
            "S": (x - 3, y - 3, x + 3, top + _CELL),
            "W": (left, y - 3, x + 3, y + 3),
        }
        for side, arm in arms.items():
            if side in placed.get(name, ""):
                pen.rectangle(arm, fill=_ROAD)
        if token and name not in placed:
            write(token, x + 1, y)
        if cell < board.columns:
            write(name[0], x, _MARGIN // 2)
        if left == _MARGIN:
            write(name[1:], _MARGIN // 2, y)
    return Picture(np.asarray(image).repeat(_ZOOM, axis=0).repeat(_ZOOM, axis=1))
