"""Each program in guest/ passes on Linux, and gives the same results in cordon."""

from pathlib import Path

import pytest

PROGRAMS = sorted(source.stem for source in Path(__file__).parent.glob("*.c"))

native_verdicts = {}


def verdicts(result):
    """{case: "pass" or "skip"} of a run in which nothing failed."""
    lines = [line.split() for line in result.stdout.splitlines()]
    found = {line[1]: line[0] for line in lines if line[:1] in (["pass"], ["skip"], ["FAIL"])}
    if result.returncode != 0:
        failed = [case for case, verdict in found.items() if verdict == "FAIL"]
        summary = f"status {result.returncode} after {len(found)} cases; failed: {failed}"
        pytest.fail(f"{' '.join(result.args)}\n{summary}\n{result.stderr}", pytrace=False)
    return found


@pytest.mark.parametrize("name", PROGRAMS)
def test_guest(cordon, name):
    program = cordon.stage.program(f"tests/{name}")
    key = (name, cordon.uid)
    if key not in native_verdicts:
        native_verdicts[key] = verdicts(cordon.native(program, errors="replace"))
    native = native_verdicts[key]

    inside = verdicts(cordon.run(program, errors="replace"))

    # Where the host lacks a feature, cordon may still have it.
    assert inside == {case: inside.get(case) if verdict == "skip" else verdict
                      for case, verdict in native.items()}
