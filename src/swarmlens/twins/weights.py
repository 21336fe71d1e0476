"""A twin's weights as rows."""

from swarmlens.circuits.twin import SOCIAL, Twin, Weight
from swarmlens.core.results.samples import Row


def seat_names(twin: Twin) -> list[str]:
    """Name each seat by what tells it from the others."""
    seats = twin.file.seats
    varying = [name for name in seats[0].settings if len({seat.settings.get(name) for seat in seats}) > 1]
    mixed = len({seat.has_evidence for seat in seats}) > 1
    sizes = {seat.settings.get("agents") for seat in seats} - {None}
    varying = [name for name in varying if name != "agents"]
    if len(sizes) > 1:
        varying.append("agents")
    names = []
    for seat in seats:
        values = {name: seat.settings[name] for name in varying if name in seat.settings}
        parts = [f"{name}={'unset' if value is None else value}" for name, value in values.items()]
        if mixed and not seat.has_evidence:
            parts.append("no evidence")
        names.append(", ".join(parts))
    return names


def weight_rows(twin: Twin) -> list[Row]:
    """Return the weights that describe the model at large. Its biases and tastes are in the file."""

    def row(seat: str | None, trust: str, term: str, weight: Weight) -> Row:
        ends = dict(zip(("weight", "weight_low", "weight_high"), weight, strict=True))
        return {"term": term, "trust_in": trust, "seat": seat, **ends, "twin_of": twin.model}

    rows = [row(None, "eyes", term, weight) for term, weight in sorted(twin.file.eyes.items(), reverse=True)]
    for name, seat in zip(seat_names(twin), twin.file.seats, strict=True):
        for term, weight in sorted(
            seat.weights.items(), key=lambda item: ("unanimity" in item[0], SOCIAL.index(item[0]))
        ):
            rows.append(row(name, "unanimity" if term.startswith("unanimity") else "peers", term, weight))
        if seat.unanswered.value:
            rows.append(row(name, "", "unanswered", seat.unanswered._replace(low=max(seat.unanswered.low, 0))))
    return rows
