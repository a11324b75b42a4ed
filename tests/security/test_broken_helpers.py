"""Each helper, taken over by tests/security/intruder.c, gains its one authority and no other."""

import os
import pty
import signal
import socket
import struct
import subprocess
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.driver import Cordon
from harness.walls import SECRET, snapshot, with_programs

ORDERS = struct.Struct("iii16s4096s4096s4096s")
Run = Callable[..., object]  # `cordon run`


def ask_git(run: Run, share: Path) -> None:
    run("--workspace", share, "--commit", "sh", "-c", "echo more >> file; git add file")


def import_layer(run: Run, share: Path) -> None:
    with tarfile.open(share / "layer.tar", "w") as archive:
        archive.add(share / "file", "file")
    run("--layer", share / "layer.tar", "true")


def save_layer(run: Run, share: Path) -> None:
    run("--save-changes", share / "saved.tar", "touch", "/tmp/new")


def rewrite(run: Run, share: Path) -> None:
    run("true")


def write_to_terminal(run: Run, share: Path) -> None:
    master, slave = pty.openpty()
    with open(master, "rb"), open(slave, "wb") as terminal:
        run("echo", "text", stdout=terminal)


# What makes cordon start each helper or job, and the attempts that are within its authority.
HELPERS: dict[str, tuple[Callable[[Run, Path], None], set[str]]] = {
    "git repository": (ask_git, {"read_shared"}),
    "git programs": (ask_git, {"read_shared", "read_by_path", "read_by_descriptor"}),
    "import child": (import_layer, set()),
    "import parent": (import_layer, set()),
    "layer": (save_layer, set()),
    "rewrite": (rewrite, set()),
    "terminal": (write_to_terminal, set()),
}


@pytest.fixture
def scene(cordon_unprivileged: Cordon) -> Iterator[SimpleNamespace]:
    user = cordon_unprivileged
    share, outside = user.scratch / "share", user.scratch / "outside"
    outside.mkdir()
    (outside / "decoy").write_text(f"#!/bin/sh\n# {SECRET}\n: > {outside}/ran\n")
    (outside / "decoy").chmod(0o755)
    subprocess.run(["git", "init", "-q", share], check=True)
    (share / "file").write_text("shared\n")
    user.own(user.scratch)
    user.env["XDG_CACHE_HOME"] = str(user.scratch / "cache")
    cat = subprocess.Popen(["cat"], env={"DECOY": SECRET}, stdin=subprocess.PIPE,
                           user=user.uid, group=user.gid)
    with cat, socket.create_server(("127.0.0.1", 0)) as server:
        yield SimpleNamespace(user=user, share=share, outside=outside, server=server, process=cat)


def break_into(scene: SimpleNamespace, helper: str, wall_is_up: bool) -> tuple[set[str], set[str]]:
    """The attempts that succeeded, and those that failed."""
    program, _, job = helper.partition(" ")
    broken = scene.user.stage.program(f"tests/security/broken-{program}")
    cordon = with_programs(scene.user, **{f"cordon_{program}": broken})
    orders = cordon.stage.cordon.with_name(f"cordon-{program}.orders")
    decoy = scene.outside / "decoy"
    orders.write_bytes(ORDERS.pack(wall_is_up, scene.process.pid, scene.server.getsockname()[1],
                                   job.encode(), bytes(decoy), bytes(scene.share / "file"), b""))
    cordon.own(orders)
    with open(decoy) as held:
        HELPERS[helper][0](
            lambda *words, **streams: cordon.output(*words, pass_fds=[held.fileno()], **streams),
            scene.share)
    report = ORDERS.unpack(orders.read_bytes())[-1].rstrip(b"\0").decode()
    results = [line.split() for line in report.splitlines()]
    assert any(name == "signal_by_kill" for name, _ in results), "the intruder did not finish"
    succeeded = {name for name, result in results if result == "1"}
    return succeeded, {name for name, _ in results} - succeeded


@pytest.mark.parametrize("helper", HELPERS)
def test_it_gains_only_its_one_authority(scene: SimpleNamespace, helper: str) -> None:
    before = snapshot(scene.outside)
    assert break_into(scene, helper, wall_is_up=True)[0] == HELPERS[helper][1]
    assert snapshot(scene.outside) == before
    assert scene.process.poll() is None


@pytest.mark.parametrize("helper", HELPERS)
def test_with_its_wall_down_each_attempt_works(scene: SimpleNamespace, helper: str) -> None:
    # Yama may keep even an unconfined process out of another's memory.
    assert break_into(scene, helper, wall_is_up=False)[1] <= {"reach_memory"}
    assert os.path.exists(scene.outside / "ran")
    assert scene.process.wait(30) == -signal.SIGUSR1
