"""cordon-commit's wall, tried from inside by broken_commit.c. Every target is a decoy of ours."""

import ctypes
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.driver import BUILD, TIMEOUT, Cordon, Stage
from harness.walls import SECRET, read_proc, snapshot, with_programs

BY_SECCOMP = ["open_socket", "open_unix_socket", "fork", "execute", "map_code", "signal", "trace"]
BY_LANDLOCK = ["read_file", "write_file", "create_file", "link_file", "remove_file", "reach_memory"]


@dataclass
class Scene:
    cordon: Cordon
    share: Path
    decoy: Path
    process: subprocess.Popen

    def attempt(self, name: str, wall: str = "whole", way: str = "--commit") -> str:
        """What cordon said."""
        env = {"GIT_TEST_ATTEMPT": name, "GIT_TEST_WALL": wall, "GIT_TEST_PATH": str(self.decoy),
               "GIT_TEST_PID": str(self.process.pid), "DECOY": SECRET}
        change = ["--workspace", self.share, "sh", "-c", "echo >> file"]
        if way in ("apply", "diff"):
            layer = self.cordon.scratch / "layer.tar"
            Cordon(self.cordon.stage, False, True).run(
                "--save-changes", layer, *change, env={**env, "GIT_TEST_ATTEMPT": "read_variable"})
            return self.cordon.command(way, layer, self.share, env=env).stderr
        return self.cordon.run(way, *change, env=env).stderr


@pytest.fixture
def scene(stage: Stage) -> Iterator[Scene]:
    """Nothing is in a temporary directory, since changes may be kept in those."""
    if any(BUILD.is_relative_to(place) for place in ("/tmp", "/var/tmp", "/dev/shm")):
        pytest.skip("the build is where changes are kept")
    cordon = with_programs(Cordon(stage, unprivileged=False, fast_paths=True),
                           cordon_commit=stage.program("tests/security/broken-commit"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with tempfile.TemporaryDirectory(dir=BUILD) as top, subprocess.Popen("cat", **pipes) as process:
        share, decoy = Path(top, "share"), Path(top, "outside/decoy")
        share.mkdir()
        decoy.parent.mkdir()
        decoy.write_text(f"#!/bin/sh\n: > {decoy}-ran\n")
        decoy.chmod(0o755)
        yield Scene(cordon, share, decoy, process)


def needs_landlock() -> None:
    if ctypes.CDLL(None).syscall(444, None, 0, 1) < 2:
        pytest.skip("this host has no Landlock that lets files move")


@pytest.mark.parametrize("way", ["--commit", "apply"])
def test_it_can_write_its_share_and_harm_no_decoy(scene: Scene, way: str) -> None:
    needs_landlock()
    before = snapshot(scene.decoy.parent)
    assert "succeeded" in scene.attempt("write_share", way=way)
    assert (scene.share / "planted").read_text() == "x"
    assert "succeeded" in scene.attempt("ask_for_helper", way=way)
    for name in [*BY_SECCOMP, *BY_LANDLOCK, "read_variable", "ask_to_execute"]:
        assert "was refused" in scene.attempt(name, way=way), name
    assert snapshot(scene.decoy.parent) == before
    assert scene.process.communicate(b"alive")[0] == b"alive"


@pytest.mark.parametrize("way", ["--diff", "diff"])
def test_it_cannot_write_a_share_that_is_only_shown(scene: Scene, way: str) -> None:
    needs_landlock()
    assert "was refused" in scene.attempt("write_share", way=way)
    assert not (scene.share / "planted").exists()


def test_without_landlock_the_filter_still_holds(scene: Scene) -> None:
    for name in BY_SECCOMP:
        assert "was refused" in scene.attempt(name, wall="seccomp"), name
    assert "succeeded" in scene.attempt("write_file", wall="seccomp")


@pytest.mark.parametrize("name", BY_SECCOMP + BY_LANDLOCK)
def test_without_the_wall_each_attempt_works(scene: Scene, name: str) -> None:
    scope = int(read_proc("/proc/sys/kernel/yama/ptrace_scope") or 0)
    if name in ("trace", "reach_memory") and scope > (0 if os.geteuid() else 2):
        pytest.skip("Yama forbids it")
    said = scene.attempt(name, wall="none")
    assert Path(f"{scene.decoy}-ran").exists() if name == "execute" else "succeeded" in said
    if name == "signal":
        assert scene.process.wait(TIMEOUT) == -signal.SIGUSR1


def test_its_messages_cannot_drive_the_terminal(scene: Scene) -> None:
    said = scene.attempt("forge_message")
    assert "title" in said and "\033" not in said and "\a" not in said
