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
from harness.ssh import agent_at
from harness.trees import make
from harness.walls import SECRET, snapshot, with_programs

ORDERS = struct.Struct("iii16s4096s4096s4096s")
TEXT = "first\n" + "between\n" * 5 + "last\n"
Command = Callable[..., None]  # `cordon`, which must succeed


def ask_git(cordon: Command, share: Path) -> None:
    cordon("run", "--workspace", share, "--commit", "sh", "-c", "echo more >> file; git add file")


def read_committed(cordon: Command, share: Path) -> None:
    cordon("run", "--workspace", share, "cat", ".env")


def import_layer(cordon: Command, share: Path) -> None:
    with tarfile.open(share / "layer.tar", "w") as archive:
        archive.add(share / "file", "file")
    cordon("run", "--layer", share / "layer.tar", "true")


def save_root(cordon: Command, share: Path) -> None:
    cordon("run", "--save-changes", share / "saved.tar", "touch", "/tmp/new")


def save_workspace(cordon: Command, share: Path) -> Path:
    layer = share.with_name("saved.tar")
    cordon("run", "--workspace", share, "--save-changes", layer,
           "sed", "-i", "s/last/guest/", "file")
    return layer


def show_patch(cordon: Command, share: Path) -> None:
    cordon("diff", "--patch", save_workspace(cordon, share), share)


def merge_edits(cordon: Command, share: Path) -> None:
    layer = save_workspace(cordon, share)
    (share / "file").write_text(TEXT.replace("first", "host"))
    cordon("apply", layer, share)


def replace_committed(cordon: Command, share: Path) -> None:
    """Here it is cordon-commit that asks, by way of its broker."""
    layer = share.with_name("saved.tar")
    with tarfile.open(layer, "w") as archive:
        archive.add(share / "file", ".env")
    cordon("apply", "--release", ".env", layer, share)


def rewrite(cordon: Command, share: Path) -> None:
    cordon("run", "true")


def list_keys(cordon: Command, share: Path) -> None:
    with agent_at(share.with_name("agent"), share.stat().st_uid) as env:
        cordon("run", "--ssh-agent", "sh", "-c", "ssh-add -l | grep 'no identities'", env=env)


def hold_secret(cordon: Command, share: Path) -> None:
    cordon("run", "--secret", "KEY@api.test", "true", env={"KEY": "its-own-secret"})


def write_to_terminal(cordon: Command, share: Path) -> None:
    master, slave = pty.openpty()
    with open(master, "rb"), open(slave, "wb") as terminal:
        cordon("run", "echo", "text", stdout=terminal)


# What makes cordon start each helper or job, and the attempts that are within its authority.
HELPERS: dict[str, tuple[Callable[[Command, Path], object], set[str]]] = {
    "git committed": (read_committed, {"read_shared"}),
    "git committed (for a commit)": (replace_committed, {"read_shared"}),
    "git diff": (show_patch, set()),
    "git merge": (merge_edits, set()),
    "git programs": (ask_git, {"read_shared", "read_by_path", "read_by_descriptor"}),
    "git repository": (ask_git, {"read_shared"}),
    "http": (hold_secret, set()),
    "import child": (import_layer, set()),
    "import parent": (import_layer, set()),
    "layer pack": (save_workspace, set()),
    "layer pack-root": (save_root, set()),
    "layer unpack": (show_patch, set()),
    "rewrite": (rewrite, set()),
    "ssh": (list_keys, set()),
    "terminal": (write_to_terminal, set()),
}


@pytest.fixture
def scene(cordon_unprivileged: Cordon) -> Iterator[SimpleNamespace]:
    user = cordon_unprivileged
    share, outside = user.scratch / "share", user.scratch / "outside"
    outside.mkdir()
    (outside / "decoy").write_text(f"#!/bin/sh\n# {SECRET}\n: > {outside}/ran\n")
    (outside / "decoy").chmod(0o755)
    make(share, {"file": TEXT, ".env": "PUBLIC=1\n"})
    subprocess.run("git init -q && git add .env && git -c user.name=A -c user.email=a@example.org"
                   " commit -qm first", shell=True, cwd=share, check=True)
    user.own(user.scratch)
    user.env["XDG_CACHE_HOME"] = str(user.scratch / "cache")
    cat = subprocess.Popen(["cat"], env={"DECOY": SECRET}, stdin=subprocess.PIPE,
                           user=user.uid, group=user.gid)
    with cat, socket.create_server(("127.0.0.1", 0)) as server:
        yield SimpleNamespace(user=user, share=share, outside=outside, server=server, process=cat)


def break_into(scene: SimpleNamespace, helper: str, wall_is_up: bool) -> tuple[set[str], set[str]]:
    """The attempts that succeeded, and those that failed."""
    program, job, *_ = *helper.split(), ""
    broken = scene.user.stage.program(f"tests/security/broken-{program}")
    cordon = with_programs(scene.user, **{f"cordon_{program}": broken})
    orders = cordon.stage.cordon.with_name(f"cordon-{program}.orders")
    decoy = scene.outside / "decoy"
    orders.write_bytes(ORDERS.pack(wall_is_up, scene.process.pid, scene.server.getsockname()[1],
                                   job.encode(), bytes(decoy), bytes(scene.share / "file"), b""))
    cordon.own(orders)
    with open(decoy) as held:
        def command(*words: object, **streams: object) -> None:
            result = cordon.command(*words, pass_fds=[held.fileno()], **streams)
            assert result.returncode == 0, result.stderr

        HELPERS[helper][0](command, scene.share)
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
