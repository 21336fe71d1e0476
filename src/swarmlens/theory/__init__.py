"""The theory of large swarms: evidence-induced zealots, and Quantized Simplex Gossip. No model is called."""

from swarmlens.theory.fits import AlphaFit, ZealotFit, fit_alpha, fit_zealots
from swarmlens.theory.gossip import Gossip, order_parameters
from swarmlens.theory.swarm import Swarm
from swarmlens.theory.zealots import OUTCOMES, PHASES, FixedPoint, Zealots, outcome_grid, phase_diagram

__all__ = [
    "OUTCOMES",
    "PHASES",
    "AlphaFit",
    "FixedPoint",
    "Gossip",
    "Swarm",
    "ZealotFit",
    "Zealots",
    "fit_alpha",
    "fit_zealots",
    "order_parameters",
    "outcome_grid",
    "phase_diagram",
]
