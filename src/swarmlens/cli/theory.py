"""The commands of the theory."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from swarmlens.cli.options import Format, app, format_of, print_table
from swarmlens.errors import InputError
from swarmlens.text import quote

theory = typer.Typer(help="Solve and simulate the theory of large swarms.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(theory, name="theory")

MAX_VALUES = 10_000
Agents = Annotated[str, Option(metavar="N[,N...]", help="Swarm sizes, as a list or ranges such as 2-512.")]
Evidence = Annotated[float, Option(metavar="0..1", help="The chance that an agent is a zealot.")]
RivalShare = Annotated[float, Option(metavar="0..1", help="The chance that a zealot holds the rival.")]
Bias = Annotated[float, Option(metavar="H", help="The log odds with which a listener adopts the truth.")]
Seed = Annotated[int, Option(metavar="S")]
Figure = Annotated[Path | None, Option(metavar="FILE", help="Also draw it, as .png, .svg or .pdf.")]


@theory.command()
def zealots(
    agents: Agents = "2,4,8,16,32,64,128",
    evidence: Evidence = 0.45,
    rival_share: RivalShare = 0.35,
    bias: Bias = 0.3,
    rounds: Annotated[int | None, Option(metavar="R", help="Stop after R x N steps.  [default: never]")] = None,
    runs: Annotated[int | None, Option(metavar="K", help="Simulate K swarms in place of solving.")] = None,
    seed: Seed = 0,
    figure: Figure = None,
    format: Format = "table",
) -> None:
    """The chance of each outcome and the accuracy, for each swarm size."""
    from swarmlens.api import theory as api
    from swarmlens.theory import Zealots

    model, chosen = Zealots(evidence, rival_share, bias), format_of(format)
    print_table(api.zealots(model, _values("agents", agents), rounds, runs, seed, figure).text, chosen)


@theory.command()
def phases(
    agents: Agents = "2-8,10,12,14,16,20,24,28,32,40,48,56,64,80,96,128,160,200,256,320,400,512",
    shares: Annotated[int, Option(metavar="K", help="How many rival shares, from 0 to 1.")] = 101,
    evidence: Evidence = 0.45,
    bias: Bias = 0.3,
    figure: Figure = None,
    format: Format = "table",
) -> None:
    """The phase diagram: the likeliest outcome by swarm size and rival share."""
    from swarmlens.api import theory as api

    chosen = format_of(format)
    print_table(api.phases(_values("agents", agents), shares, evidence, bias, figure).text, chosen)


@theory.command()
def drift(
    evidence: Evidence = 0.45,
    rival_share: RivalShare = 0.35,
    bias: Bias = 0.3,
    figure: Figure = None,
    format: Format = "table",
) -> None:
    """Where a very large swarm comes to rest: the mean field's fixed points."""
    from swarmlens.api import theory as api
    from swarmlens.theory import Zealots

    print_table(api.drift(Zealots(evidence, rival_share, bias), figure).text, format_of(format))


@theory.command()
def law(
    truth: Annotated[int, Option(metavar="N", help="Zealots for the truth.")],
    rival: Annotated[int, Option(metavar="N", help="Zealots for the rival.")],
    ambiguous: Annotated[int, Option(metavar="N", help="Agents who copy.")],
    bias: Bias = 0.3,
    steps: Annotated[int | None, Option(metavar="T", help="Stop after T steps.  [default: never]")] = None,
    figure: Figure = None,
    format: Format = "table",
) -> None:
    """How many hold the truth in one swarm whose zealots are known."""
    from swarmlens.api import theory as api
    from swarmlens.theory import Swarm

    chosen = format_of(format)
    print_table(api.law(Swarm(truth, rival, ambiguous, bias), steps, figure).text, chosen)


@theory.command()
def gossip(
    agents: Agents = "4,8,16",
    labels: Annotated[int, Option(metavar="K")] = 3,
    alpha: Annotated[str, Option(metavar="A[,A...]", help="How far a listener moves, from 0 to 1.")] = "0.2",
    bandwidth: Annotated[str, Option(metavar="M[,M...]", help="Samples in a message; inf sends the belief.")] = "1",
    bias: Annotated[float, Option(metavar="H", help="The first label's weight is multiplied by exp(H).")] = 0,
    temperature: Annotated[float, Option(metavar="T")] = 1,
    rounds: Annotated[int | None, Option(metavar="R", help="The limit.  [default: ten times the law's]")] = None,
    runs: Annotated[int, Option(metavar="K")] = 400,
    seed: Seed = 0,
    figure: Figure = None,
    format: Format = "table",
) -> None:
    """Simulate Quantized Simplex Gossip, beside its laws."""
    from swarmlens.api import theory as api

    typed, chosen = {"agents": agents, "alpha": alpha, "bandwidth": bandwidth}, format_of(format)
    sweep: dict[str, Any] = {name: _values(name, text) for name, text in typed.items()}
    rows = api.gossip(sweep, rounds, runs, seed, figure, labels=labels, bias=bias, temperature=temperature)
    print_table(rows.text, chosen)


def _values(name: str, text: str) -> list[Any]:
    """Numbers, and ranges of whole numbers, with commas between them. The theory checks their range."""
    values: list[float] = []
    if re.search(r"[0-9],0[0-9]", text):
        raise InputError(f"--{name} reads a comma as the start of another number; write 4096, not {quote(text)}")
    for part in filter(None, re.split(r"[,;\s]+", re.sub(r"\s*[-\N{EN DASH}]\s*", "-", text))):
        span = re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", part)
        try:
            found = range(int(span[1]), int(span[2]) + 1) if span else [float(part)]
        except ValueError:
            found = []
        if not found or len(values) + len(found) > MAX_VALUES:
            raise InputError(f"--{name} takes up to {MAX_VALUES:,} numbers, as in 4,8 or 2-16, not {quote(part)}")
        values += found
    if not values:
        raise InputError(f"--{name} needs a value")
    return list(dict.fromkeys(int(value) if value % 1 == 0 else value for value in values))
