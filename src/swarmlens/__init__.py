"""Run groups of language-model agents, record every call, and learn why they believed what they did."""

from importlib import import_module
from typing import TYPE_CHECKING

from swarmlens.catalog import list_studies, study_text
from swarmlens.errors import CheckFailed, InputError, Stopped, SwarmLensError, Unconfirmed

if TYPE_CHECKING:
    from swarmlens.api.attributing import Attribution, attribute, estimate_attribution
    from swarmlens.api.checking import check
    from swarmlens.api.conforming import conform
    from swarmlens.api.exchange import export, import_archive
    from swarmlens.api.explaining import Explanation, ExplanationEstimate, estimate_explanation, explain
    from swarmlens.api.genealogy import Genealogy, estimate_claim, genealogy, trace_claim
    from swarmlens.api.labelling import estimate_labels, forget_labels, label, label_text, read_sheet, write_sheet
    from swarmlens.api.logs import ImportedLog, import_logs
    from swarmlens.api.patching import Patched, estimate_patch, list_edits, patch
    from swarmlens.api.reading import Results, compare, compare_text, load, replay, show, write_prompts, write_report
    from swarmlens.api.recording import record
    from swarmlens.api.running import Estimate, estimate, run, run_async
    from swarmlens.api.searching import SearchResult, estimate_search, pilot_search, power, power_text, search
    from swarmlens.api.twins import (
        Corrections,
        TwinCheck,
        TwinProfile,
        check_twin,
        correct,
        estimate_check,
        estimate_twin,
        fit_twin,
        load_twin,
    )

__all__ = [
    "Attribution",
    "CheckFailed",
    "Corrections",
    "Estimate",
    "Explanation",
    "ExplanationEstimate",
    "Genealogy",
    "ImportedLog",
    "InputError",
    "Patched",
    "Results",
    "SearchResult",
    "Stopped",
    "SwarmLensError",
    "TwinCheck",
    "TwinProfile",
    "Unconfirmed",
    "attribute",
    "check",
    "check_twin",
    "compare",
    "compare_text",
    "conform",
    "correct",
    "estimate",
    "estimate_attribution",
    "estimate_check",
    "estimate_claim",
    "estimate_explanation",
    "estimate_labels",
    "estimate_patch",
    "estimate_search",
    "estimate_twin",
    "explain",
    "export",
    "fit_twin",
    "forget_labels",
    "genealogy",
    "import_archive",
    "import_logs",
    "label",
    "label_text",
    "list_edits",
    "list_studies",
    "load",
    "load_twin",
    "patch",
    "pilot_search",
    "power",
    "power_text",
    "read_sheet",
    "record",
    "replay",
    "run",
    "run_async",
    "search",
    "show",
    "study_text",
    "trace_claim",
    "write_prompts",
    "write_report",
    "write_sheet",
]

_MODULES = {
    "conforming": ("conform",),
    "recording": ("record",),
    "running": ("Estimate", "estimate", "run", "run_async"),
    "reading": ("Results", "compare", "compare_text", "load", "replay", "show", "write_prompts", "write_report"),
    "exchange": ("export", "import_archive"),
    "searching": ("SearchResult", "estimate_search", "pilot_search", "power", "power_text", "search"),
    "checking": ("check",),
    "labelling": ("label", "estimate_labels", "write_sheet", "read_sheet", "forget_labels", "label_text"),
    "patching": ("Patched", "estimate_patch", "list_edits", "patch"),
    "attributing": ("Attribution", "attribute", "estimate_attribution"),
    "explaining": ("Explanation", "ExplanationEstimate", "estimate_explanation", "explain"),
    "genealogy": ("Genealogy", "estimate_claim", "genealogy", "trace_claim"),
    "logs": ("ImportedLog", "import_logs"),
    "twins": (
        "Corrections",
        "TwinCheck",
        "TwinProfile",
        "check_twin",
        "correct",
        "estimate_check",
        "estimate_twin",
        "fit_twin",
        "load_twin",
    ),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # The numeric libraries take most of a second to import, which `swarmlens --help` should not pay.
        for module in (module for module, names in _MODULES.items() if name in names):
            return getattr(import_module(f"swarmlens.api.{module}"), name)
        raise AttributeError(f"module 'swarmlens' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
