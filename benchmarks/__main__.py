"""The speed comparisons, each side by side in one run. They need the `bench` extra.

python benchmarks
"""

import subprocess
import sys
from pathlib import Path

for name in ("against_mesa", "against_frameworks", "replay", "closeness", "theory", "workers", "commands", "overload"):
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
