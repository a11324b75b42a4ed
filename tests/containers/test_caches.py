"""The caches of rewritten programs and of images: forged identities, and damage."""

import mmap
import os
import random
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness.archives import directory, file, layer
from harness.driver import Cordon
from harness.walls import with_programs

MIB = 1 << 20
# With no build id, two of these differ only far from their first page.
PROGRAM = '#include <stdio.h>\nint main(void) { printf("%%d\\n", %d); }'
FILLERS = {
    "squashfs": "mksquashfs $n $n.img -quiet -no-progress -all-time 0 -mkfs-time 0",
    "ext4": "mkfs.ext4 -q -U 11111111-1111-1111-1111-111111111111 -d $n $n.img 8M && "
            "for f in program layer; do for t in ctime mtime; do "
            'debugfs -w -R "sif $f $t @1000" $n.img; debugfs -w -R "sif $f ${t}_extra 4" $n.img; '
            "done; done",
}


@pytest.fixture
def cordon(cordon_once: Cordon) -> Cordon:
    cordon_once.env["XDG_CACHE_HOME"] = str(cordon_once.scratch / "cache")
    return cordon_once


@pytest.fixture(scope="module")
def programs() -> Iterator[list[bytes]]:
    with tempfile.TemporaryDirectory() as place:
        for number in (11, 22):
            subprocess.run(["gcc", "-static", "-O2", "-Wl,--build-id=none", "-xc", "-", "-o",
                            f"{place}/{number}"], input=PROGRAM % number, text=True, check=True)
        yield [Path(place, name).read_bytes() for name in ("11", "22")]


def make_tree(tree: Path, program: bytes, text: str) -> None:
    tree.mkdir()
    (tree / "program").write_bytes(program)
    (tree / "program").chmod(0o755)
    (tree / "layer").write_bytes(layer(file("said", text)))


@pytest.mark.skipif(os.geteuid() != 0, reason="it mounts images")
@pytest.mark.parametrize("kind", FILLERS)
def test_images_that_give_two_files_one_identity(cordon: Cordon, programs: list[bytes],
                                                 kind: str) -> None:
    make_tree(cordon.scratch / "1", programs[0], "one\n")
    make_tree(cordon.scratch / "2", programs[1], "two\n")
    run = shlex.join(cordon.run_argv("-q"))
    result = cordon.native("unshare", "-m", "sh", "-ec", f"""
        mkdir m; for n in 1 2; do {{ {FILLERS[kind]}; }} >&2; done
        cp 1.img disk; device=$(losetup -f --show disk) || exit 77; trap "losetup -d $device" EXIT
        for n in 1 2 1; do
            dd if=$n.img of=$device conv=fsync; mount -o ro $device m || exit 77
            stat -c '%d %i %s %y %z' m/program m/layer >>identities
            {run} --rootfs m /program; {run} --layer m/layer cat /said; umount m
        done""")
    if result.returncode == 77 or result.stderr.startswith("unshare"):
        pytest.skip("cannot mount it here")
    assert result.stdout.split() == ["11", "one", "22", "two", "11", "one"], result.stderr
    assert len(set((cordon.scratch / "identities").read_text().splitlines())) == 2


def map_dirty(path: Path) -> mmap.mmap:
    """Writes to this mapping will take no fault, and so will leave the file's times."""
    with path.open("r+b") as out:
        mapped = mmap.mmap(out.fileno(), 0)
    mapped[:] = mapped[:]
    return mapped


@pytest.fixture
def ramfs(cordon: Cordon) -> Iterator[tuple[Path, list[str]]]:
    """A file system that cordon knows nothing of: its path here, and how to run where it is m."""
    holder = cordon.spawn(["unshare", "-rm", "sh", "-c",
                           "mkdir m && mount -t ramfs none m && echo && read _"])
    if not holder.stdout.readline():
        pytest.skip("needs a mount namespace")
    yield (Path(f"/proc/{holder.pid}/root{cordon.scratch}/m"),
           ["nsenter", f"-t{holder.pid}", "-U", "-m", "-w", "--preserve-credentials"])


def test_files_that_change_and_keep_their_times(cordon: Cordon, programs: list[bytes],
                                                ramfs: tuple[Path, list[str]]) -> None:
    place, enter = ramfs
    make_tree(place / "t", programs[0], "one")
    program, archive = map_dirty(place / "t/program"), map_dirty(place / "t/layer")
    changed = (place / "t/program").stat().st_ctime_ns
    show = [*enter, *cordon.run_argv("-q", "--layer=m/t/layer", "cat", "/said")]
    running = cordon.spawn([*enter, *cordon.run_argv(
        "-v", "./m/t:/t:ro", "sh", "-c", "/t/program; read _; /t/program")])
    assert (running.stdout.readline(), cordon.native(*show).stdout) == ("11\n", "one")
    program[:] = programs[1]
    archive[:] = layer(file("said", "two"))
    assert (place / "t/program").stat().st_ctime_ns == changed
    assert (running.communicate("\n")[0], cordon.native(*show).stdout) == ("22\n", "two")
    assert len(list(cordon.scratch.glob("cache/cordon/images-1/*"))) == 2


def spoil(path: Path, change: Callable[[bytearray], bytes]) -> None:
    before = path.stat()
    path.chmod(0o600)
    with path.open("r+b") as out:
        data = change(bytearray(out.read()))
        out.seek(0)
        out.write(data)
        out.truncate()
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def flip(data: bytearray) -> bytes:
    data[len(data) // 2] ^= 1
    return bytes(data)


DAMAGE: dict[str, Callable[[Path], None]] = {
    "flipped": lambda path: spoil(path, flip),
    "zeroed": lambda path: spoil(path, lambda data: bytes(len(data))),
    "cut": lambda path: spoil(path, lambda data: bytes(data[:-1])),
    "emptied": lambda path: spoil(path, lambda data: b""),
    "lost": Path.unlink,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_program_is_rewritten(cordon: Cordon, damage: str) -> None:
    cordon.output("true")
    sound = {path: path.read_bytes()[:-4096] for path in cordon.scratch.glob("cache/cordon/*")}
    assert sound
    for path in sound:
        DAMAGE[damage](path)
    assert cordon.output("echo", "ran") == "ran\n"
    assert {path: path.read_bytes()[:-4096] for path in sound} == sound


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_pack_is_imported_again(cordon_as_each_user: Cordon, damage: str) -> None:
    cordon = cordon_as_each_user
    cordon.env["XDG_CACHE_HOME"] = str(cordon.scratch / "cache")
    large = random.Random(1).randbytes(MIB // 2).hex()
    (cordon.scratch / "layer").write_bytes(layer(
        file("small", "small"), file("large", large), directory("etc"),
        file("etc/passwd", "someone:x:77:77::/:/bin/sh\n")))
    words = ["--layer=layer", "-u", "someone", "sh", "-c", "id -u; cat /small /large"]
    cordon.output(*words)
    parts = list(cordon.scratch.glob(f"cache/cordon/images-1/{'?' * 64}/*"))
    assert len(parts) == 5
    for part in parts:
        DAMAGE[damage](part)
        assert cordon.output(*words) == "77\nsmall" + large, part
        assert cordon.run(*words).stderr == ""


def test_a_pack_is_mended_under_a_sandbox_that_is_using_it(cordon: Cordon) -> None:
    (cordon.scratch / "layer").write_bytes(layer(file("a", "good")))
    running = cordon.start("--layer=layer", "sh", "-c", "echo; read _; cat /a")
    running.stdout.readline()
    [stored] = cordon.scratch.glob(f"cache/cordon/images-1/{'?' * 64}/1")
    DAMAGE["flipped"](stored)
    assert cordon.output("--layer=layer", "cat", "/a") == "good"
    DAMAGE["zeroed"](stored)
    shown, said = running.communicate("\n")
    assert shown == "good" and "is damaged" in said


def test_damage_that_cannot_be_mended_is_an_error(cordon: Cordon) -> None:
    (cordon.scratch / "layer").write_bytes(layer(file("a", "good")))
    running = cordon.start("--layer=layer", "sh", "-c", "echo; read _; cat /a")
    running.stdout.readline()
    DAMAGE["flipped"](next(cordon.scratch.glob(f"cache/cordon/images-1/{'?' * 64}/1")))
    (cordon.scratch / "layer").unlink()
    shown, said = running.communicate("\n")
    assert shown == "" and "Input/output error" in said


def test_a_pack_with_no_seal_opens_even_if_it_cannot_be_imported_again(cordon: Cordon) -> None:
    """Release 0.1 wrote the same pack, but for the seal."""
    (cordon.scratch / "layer").write_bytes(layer(file("a", "x" * MIB)))
    subprocess.run(["gzip", cordon.scratch / "layer"], check=True)
    cordon.output("--layer=layer.gz", "true")
    [seal] = cordon.scratch.glob(f"cache/cordon/images-1/{'?' * 64}/seal")
    seal.unlink()
    assert cordon.output("--max-import=64k", "--layer=layer.gz", "cat", "/a") == "x" * MIB
    assert not seal.exists()
    assert cordon.output("--layer=layer.gz", "cat", "/a") == "x" * MIB
    assert seal.exists()


def test_the_sandbox_goes_on_while_a_program_is_rewritten(cordon_once: Cordon) -> None:
    scratch = cordon_once.scratch
    os.mkfifo(scratch / "turn")
    script = f"""#include <stdio.h>
        #include <unistd.h>
        int main(int argc, char **argv) {{
            FILE *turn = access("{scratch}/hold", F_OK) ? NULL : fopen("{scratch}/turn", "r");
            if (turn)
                getc(turn);
            return execv("{cordon_once.stage.directory}/cordon-rewrite", argv);
        }}"""
    subprocess.run(["cc", "-xc", "-o", scratch / "slow", "-"], input=script, text=True, check=True)
    cordon = with_programs(cordon_once, cordon_rewrite=scratch / "slow")
    cordon.env = {**cordon.env, "XDG_CACHE_HOME": str(scratch / "cache")}
    steps = "echo; read _; busybox echo late & read _; /bin/echo on; wait"
    running = cordon.start("sh", "-c", steps)
    running.stdout.readline()
    (scratch / "hold").touch()
    print(file=running.stdin, flush=True)
    with open(scratch / "turn", "w"):  # which returns once the rewriter is at work
        (scratch / "hold").unlink()
        print(file=running.stdin, flush=True)
        assert running.stdout.readline() == "on\n"
    assert running.communicate() == ("late\n", "") and running.returncode == 0
