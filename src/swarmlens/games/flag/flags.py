"""The built-in flags, drawn from their stripes."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]

CELL = 25
WIDTH, HEIGHT = 24 * CELL, 16 * CELL

COLOURS = ("black", "white", "red", "blue", "green", "yellow", "orange", "light blue")
PALETTE = np.array(
    [
        (0, 0, 0),
        (255, 255, 255),
        (206, 17, 38),
        (0, 85, 164),
        (0, 135, 81),
        (255, 205, 0),
        (255, 136, 62),
        (110, 187, 233),
    ],
    np.uint8,
)
_CODES = "KWRBGYOL"

_TOP_TO_BOTTOM = {
    "Armenia": "RBO",
    "Austria": "RWR",
    "Bulgaria": "WGR",
    "Estonia": "BKW",
    "Gabon": "GYB",
    "Germany": "KRY",
    "Hungary": "RWG",
    "Lithuania": "YGR",
    "Luxembourg": "RWL",
    "Netherlands": "RWB",
    "Russia": "WBR",
    "Sierra Leone": "GWB",
    "Ukraine": "BY",
    "Yemen": "RWK",
}
_LEFT_TO_RIGHT = {
    "Belgium": "KYR",
    "Chad": "BYR",
    "Côte d'Ivoire": "OWG",
    "France": "BWR",
    "Guinea": "RYG",
    "Ireland": "GWO",
    "Italy": "GWR",
    "Mali": "GYR",
    "Nigeria": "GWG",
    "Peru": "RWR",
}
_WITH_TRIANGLE = {
    "Bahamas": ("LYL", "K"),
    "Czech Republic": ("WR", "B"),
    "Palestine": ("KWG", "R"),
    "Sudan": ("RWK", "G"),
}

POOLS = {
    "standard": (*_TOP_TO_BOTTOM, *_LEFT_TO_RIGHT, *_WITH_TRIANGLE),
    "stripes": (*_TOP_TO_BOTTOM, *_LEFT_TO_RIGHT),
}

ALIASES = {
    "Czechia": "Czech Republic",
    "Holland": "Netherlands",
    "Ivory Coast": "Côte d'Ivoire",
    "Russian Federation": "Russia",
    "State of Palestine": "Palestine",
    "The Bahamas": "Bahamas",
    "The Netherlands": "Netherlands",
}


def draw(country: str) -> Pixels:
    """A flag as rows by columns of indices into the palette."""
    if country in _LEFT_TO_RIGHT:
        return np.tile(_stripes(_LEFT_TO_RIGHT[country], WIDTH), (HEIGHT, 1))
    stripes, triangle = _WITH_TRIANGLE.get(country) or (_TOP_TO_BOTTOM[country], None)
    flag = np.repeat(_stripes(stripes, HEIGHT)[:, None], WIDTH, axis=1)
    if triangle:
        y, x = np.arange(HEIGHT)[:, None] + 0.5, np.arange(WIDTH) + 0.5
        flag[x / WIDTH + abs(y / HEIGHT - 0.5) <= 0.5] = _CODES.index(triangle)
    return flag


def _stripes(codes: str, size: int) -> Pixels:
    starts = np.arange(len(codes) + 1) * size // len(codes)
    return np.repeat(np.array([_CODES.index(code) for code in codes], np.uint8), np.diff(starts))
