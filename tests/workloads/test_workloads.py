"""Each script in workloads/ prints the same in cordon as outside it."""

from pathlib import Path

import pytest

SCRIPTS = sorted(Path(__file__).parent.glob("*.sh"))

native_outputs = {}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_workload(cordon, script):
    command = ["bash", "-ec", script.read_text()]
    workspace = cordon.scratch
    inside = cordon.output("--workspace", workspace, "-e", f"PATH={cordon.env['PATH']}", *command)
    assert not list(workspace.iterdir())

    key = (script, cordon.uid)
    if key not in native_outputs:
        native = cordon.native(*command)
        assert native.returncode == 0 and native.stdout, native.stderr
        native_outputs[key] = native.stdout
    assert inside == native_outputs[key]
