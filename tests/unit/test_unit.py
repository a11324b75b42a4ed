"""Runs each Criterion program in unit/, under AddressSanitizer and UBSan."""

import subprocess
from pathlib import Path

import pytest

from harness.driver import TIMEOUT, build

PROGRAMS = sorted(source.stem for source in Path(__file__).parent.glob("*.c"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_unit(name):
    command = [build(f"tests/unit-{name}"), "--jobs=1", "--color=never"]
    result = subprocess.run(command, capture_output=True, errors="replace", timeout=TIMEOUT)
    # Criterion only warns of a test that leaks, or crashes on its way out.
    if result.returncode != 0 or "Sanitizer" in result.stderr:
        pytest.fail(result.stdout + result.stderr, pytrace=False)
