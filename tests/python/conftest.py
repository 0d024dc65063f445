import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TARRY_BUILD", ROOT / "build"))


@pytest.fixture(scope="session")
def run():
    """Runs a program of the build, and returns all that it printed."""

    def run_program(program, *arguments, status=0):
        done = subprocess.run(
            [BUILD / program, *map(str, arguments)], check=False, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run_program
