"""Installs the lowest version that pyproject.toml allows of each dependency, and runs a smoke test on them.

Usage: python scripts/floors.py [FOLDER]. The virtual environment is made in FOLDER, by default `.venv-floors`.
Use the oldest supported Python, since old releases have no wheels for newer ones.
"""

import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TEST_TOOLS = ["pytest", "hypothesis", "fhir.resources", "playwright"]
SMOKE_TESTS = [
    "tests/cli/test_start_up.py",
    "tests/api/test_limits.py",
    "tests/ingest/test_fhir_answers.py",
    "tests/ingest/test_cds_access.py",
    "tests/faults/test_clock.py",
    "tests/services/test_deliveries.py",
    "tests/web/test_sessions.py",
    "tests/analysis/ensemble/test_serving.py",
    "tests/analysis/sensitivity/test_methods.py",
    "tests/monitors/hemoglobin/test_models.py",
    "tests/cli/test_uplift.py",
    "tests/cli/test_service.py",
]


def floors() -> list[str]:
    """Each `name>=1.2` of the service and its optional analyses, as `name==1.2`."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
    return [line.replace(">=", "==") for line in project["dependencies"] + extras if not line.startswith("wardcast")]


def main() -> int:
    folder = Path(sys.argv[1] if sys.argv[1:] else ROOT / ".venv-floors").absolute()
    venv.create(folder, with_pip=True)
    python = str(folder / "bin" / "python")
    install = [python, "-m", "pip", "install", "--quiet", "--no-compile", "--editable", ".", *floors(), *TEST_TOOLS]
    smoke = [python, "-m", "pytest", "-q", "-k", "not postgres", *SMOKE_TESTS]
    # Kernels that another numba compiled must not be loaded, or overwritten.
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "numba")}
    return subprocess.call(install, cwd=ROOT) or subprocess.call(smoke, cwd=ROOT, env=environment)


if __name__ == "__main__":
    sys.exit(main())
