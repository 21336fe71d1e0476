"""In which settings conditions differ."""

from collections.abc import Sequence

from swarmlens.core.results.samples import Row
from swarmlens.runner.condition import Design

Facet = tuple[str, str]


def between(one: Design, other: Design) -> list[Facet]:
    """Return the facets that both conditions have, with different values."""
    return [facet for facet, value in one.facets.items() if other.facets.get(facet, value) != value]


def swept(designs: Sequence[Design]) -> dict[str, Row]:
    """Return the fewest settings that tell each condition from the others, named as a reader would name them."""
    values: dict[Facet, set[object]] = {}
    for design in designs:
        for facet, value in design.facets.items():
            values.setdefault(facet, set()).add(value)
    varying = [facet for facet, seen in values.items() if len(seen) > 1]

    def implied(facet: Facet, by: Facet) -> bool:
        pairs = {(design.facets.get(by), design.facets[facet]) for design in designs if facet in design.facets}
        return by != facet and len(pairs) == len({known for known, _ in pairs})

    def shown(facet: Facet) -> bool:
        """Show a hash only when a file was edited under one name, and likewise a model's details."""
        name, role = facet
        if name in ("weights", "route"):
            return not implied(facet, ("model", role))
        return not (name.endswith("_hash") and implied(facet, (name.removesuffix("_hash"), "")))

    first_role = next(iter(designs[0].game.team), "") if designs else ""
    names = {(n, role): n if role in ("", first_role) else f"{n}_{role}" for n, role in filter(shown, varying)}
    return {d.id: {name: d.facets[facet] for facet, name in names.items() if facet in d.facets} for d in designs}
