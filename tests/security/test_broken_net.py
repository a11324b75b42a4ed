"""The wall round cordon-net, tried from inside by broken_net.c. Every target is a decoy of ours."""

import signal
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.walls import SECRET, read_proc, snapshot, with_programs

# What either wall stops by itself, and what only the filter does.
FILES = ["read_by_path", "read_by_old_call", "write_file", "create_file", "truncate_file",
         "unlink_file", "execute", "execute_in_place"]
TRACING = ["trace", "reach_memory"]
FILTERED = ["change_mode", "map_code", "signal_by_kill", "signal_by_tgkill", "send_to_unix_socket",
            "send_from_pair", "bind_port"]
FORGERIES = ["forge_name", "forge_rule", "forge_question", "pass_file", "forge_wait",
             "forge_surroundings"]


@pytest.fixture
def scene(cordon_once):
    tree = cordon_once.scratch / "decoys"
    tree.mkdir()
    (tree / "decoy").write_text(f"#!/bin/sh\n# {SECRET}\n: > {tree}/ran\n")
    (tree / "decoy").chmod(0o755)
    cordon = with_programs(
        cordon_once, cordon_net=cordon_once.stage.program("tests/security/broken-net"))
    owner = {"user": cordon.uid, "group": cordon.gid}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with socket.create_server(("127.0.0.1", 0)) as server, \
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as local, \
            subprocess.Popen(["cat"], **pipes, **owner) as process:
        local.bind(f"{tree}/decoy.socket")
        cordon.own(tree)
        yield SimpleNamespace(cordon=cordon, tree=tree, server=server, process=process)


def attempt(scene, walls, name, path=None, options=()):
    """Returns why the warden says that the helper failed. The guest's look-up is what starts it."""
    number = scene.server.getsockname()[1] if name == "connect_socket" else scene.process.pid
    orders = scene.cordon.stage.cordon.with_name("intruder")
    orders.write_text(f"{walls} {name} {path or scene.tree / 'decoy'} {number}")
    result = scene.cordon.run(*options, "--allow=a.test", "getent", "ahostsv4", "a.test")
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    assert SECRET not in result.stderr and "\033" not in result.stderr
    return result.stderr.removeprefix("cordon: the network is down: cordon-net failed: ").strip()


@pytest.mark.parametrize("walls", ["both", "filter", "landlock"])
def test_a_broken_helper_harms_no_decoy(scene, walls):
    if walls == "landlock" and attempt(scene, walls, "read_by_path") == "succeeded":
        assert "landlock" not in read_proc("/sys/kernel/security/lsm")
        pytest.skip("this host has no Landlock")
    before = snapshot(scene.tree)
    for name in FILES + TRACING + (FILTERED if walls != "landlock" else []):
        assert attempt(scene, walls, name) == "refused", name
    assert snapshot(scene.tree) == before
    assert scene.process.communicate(b"alive")[0] == b"alive"


def test_its_one_authority_is_the_network(scene):
    assert attempt(scene, "both", "connect_socket") == "succeeded"


@pytest.mark.parametrize("name", FILES + TRACING + FILTERED)
def test_without_the_wall_each_attempt_works(scene, name):
    if name in TRACING and read_proc("/proc/sys/kernel/yama/ptrace_scope").strip("0\n"):
        pytest.skip("Yama forbids it anyway")
    outcome = attempt(scene, "none", name)
    assert (scene.tree / "ran").exists() == name.startswith("execute")
    assert outcome == "succeeded" or name == "execute_in_place"
    if name.startswith("signal"):
        assert scene.process.wait() == -signal.SIGUSR1


def test_the_warden_opens_only_the_resolvers_files(scene):
    assert attempt(scene, "both", "ask_for_file", Path("/etc/hosts")) == "succeeded"
    for path in scene.tree / "decoy", f"/etc/hosts/../..{scene.tree}/decoy":
        assert attempt(scene, "both", "ask_for_file", path) == "refused"


def test_a_forgery_ends_the_helper(scene):
    for name in FORGERIES:
        assert attempt(scene, "both", name) == "it broke the protocol", name


def test_it_cannot_have_the_warden_keep_answers_without_end(scene):
    options = ["--quiet", "--ask-net", "--approver=echo always"]
    assert attempt(scene, "both", "hoard_answers", options=options) == "refused"


def test_a_forgery_ends_the_http_helper_and_reaches_no_log(cordon_once):
    cordon = with_programs(
        cordon_once, cordon_http=cordon_once.stage.program("tests/security/lying-http"))
    with socket.create_server(("127.0.0.1", 0), backlog=16) as server:
        host = f"host.cordon.internal:{server.getsockname()[1]}"
        for name in ("honest", "method", "path", "fault", "rule", "question", "channel", "unknown",
                     "file", "short", "endless"):
            # The guest stays, since curl may hear of the helper's end before the warden does.
            run = cordon.start(f"--allow={host}", f"--deny=PUT {host}/{name}", f"--audit={name}",
                               "--timeout=60", "sh", "-c", f"! curl -s {host} && read line")
            why = "the warden answered" if name == "honest" else "it broke the protocol"
            assert run.stderr.readline() == f"cordon: cordon-http failed: {why}\n"
            assert run.communicate("\n") == ("", "") and run.returncode == 0
            assert ("a.test" in (cordon.scratch / name).read_text()) == (name == "honest")
