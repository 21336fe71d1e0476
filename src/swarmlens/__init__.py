"""Run groups of language-model agents, record every call, and learn why they believed what they did."""

from importlib import import_module
from typing import TYPE_CHECKING

from swarmlens.catalog import list_studies, study_text
from swarmlens.errors import CheckFailed, InputError, Stopped, SwarmLensError, Unconfirmed

if TYPE_CHECKING:
    from swarmlens.api import (
        Estimate,
        Results,
        compare,
        compare_text,
        estimate,
        load,
        replay,
        run,
        run_async,
        show,
        write_prompts,
        write_report,
    )

__all__ = [
    "CheckFailed",
    "Estimate",
    "InputError",
    "Results",
    "Stopped",
    "SwarmLensError",
    "Unconfirmed",
    "compare",
    "compare_text",
    "estimate",
    "list_studies",
    "load",
    "replay",
    "run",
    "run_async",
    "show",
    "study_text",
    "write_prompts",
    "write_report",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # The numeric libraries take most of a second to import, which `swarmlens --help` should not pay.
        if name not in __all__:
            raise AttributeError(f"module 'swarmlens' has no attribute {name!r}")
        return getattr(import_module("swarmlens.api"), name)

    def __dir__() -> list[str]:
        return __all__
