"""What a game's author can import, and the parts that a one-file game can add to its measures."""

import subprocess
import sys

from swarmlens import kit

EXPORTED = """
Agent Answer BySeed Channel Chat Check Claim Drop Edit Event Evidence Field Fields Game GenericEdit Group InputError
Int16Array Int64Array Item Label LaterCone Measure Model NO NO_ANSWER Narration Observed Overview Picture Place Plot
Question Record Reseat Response Revisable Row Rubric RubricQuestion SAMPLING Sample Scene Settings Simulated Source
Sourced SourcedText Span Standing Stream Target Text ToolError Turn Value View YES alike allow_for_failures
answer_stream averaged by_seed check drifts ends exceeds failed_replies families game gap_span graders is_hidden
item_name known label_rows labelled_games less matched mix no_leeway normal_at observe one_of position quoted
rater_overviews standing table_with_fit uniform_at with_fit
"""


def test_the_kit_exports_these_names_and_no_others():
    assert sorted(kit.__all__) == sorted(EXPORTED.split())
    assert all(hasattr(kit, name) for name in kit.__all__)


def test_importing_the_kit_loads_no_slow_library():
    code = "import sys, swarmlens.kit; print(*{'matplotlib', 'scipy', 'numba', 'polars'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
