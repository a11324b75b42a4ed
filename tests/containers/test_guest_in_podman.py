"""The guest tests under cordon-oci, with podman's default seccomp profile and capabilities.

Those refuse some calls that a case needs. Such a case must fail at the same check under runc.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.driver import ROOT, Stage
from harness.engines import Machine, Podman

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="podman needs root")

PROGRAMS = sorted(source.stem for source in (ROOT / "tests/guest").glob("*.c"))
OPTIONS = ["--security-opt=seccomp=/usr/share/containers/seccomp.json", "--tmpfs=/tmp:exec",
           "--volume=/usr:/usr:ro",
           *(f"--volume=/usr/{name}:/{name}:ro" for name in ("bin", "lib", "lib64"))]


@pytest.fixture(scope="module")
def machine(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Machine]:
    with Machine(tmp_path_factory.mktemp("machine")) as machine:
        machine.make_image()
        yield machine


def failures(machine: Machine, runtime: Path, program: Path, *cases: str) -> dict[str, str]:
    """For each case that failed, the first thing that it said."""
    result = machine.run(*Podman(runtime).run(program.name, "/test", *cases, options=OPTIONS,
                                              volume=(program, "/test", "ro")))
    verdicts = re.findall(r"(?m)^(pass|skip|FAIL) (\w+)$", result.stdout)
    listed = cases or machine.output(program, "--list").split()
    assert [case for _, case in verdicts] == list(listed), result.stderr
    return {case: re.findall(rf"(?m)^.*\b{case}: .*", result.stderr)[0]
            for verdict, case in verdicts if verdict == "FAIL"}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_case_fails_only_as_it_does_under_runc(machine: Machine, stage: Stage, name: str) -> None:
    program = stage.program(f"tests/{name}")
    failed = failures(machine, stage.directory / "cordon-oci", program)
    if failed:
        assert failed == failures(machine, Path("/usr/sbin/runc"), program, *failed)
