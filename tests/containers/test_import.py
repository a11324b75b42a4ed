"""The import of images and layers: what it refuses, and the cache that it keeps."""

import gzip
import json
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import seccomp
from harness.archives import (Layout, archive_of, directory, docker_archive, docker_files, entry,
                              file, hard_link, layer, symlink)
from harness.engines import wait_until
from harness.walls import children

MIB = 1 << 20
SMALL = layer(file("a", "marker" * 200), file("b", "b\n"))


@pytest.fixture
def user(cordon_as_each_user):
    return with_own_cache(cordon_as_each_user)


@pytest.fixture
def once(cordon_once):
    return with_own_cache(cordon_once)


def with_own_cache(cordon):
    cordon.env["XDG_CACHE_HOME"] = str(cordon.scratch / "cache")
    cordon.store = cordon.scratch / "cache/cordon/images-1"
    return cordon


def write(cordon, data, name="input"):
    (cordon.scratch / name).write_bytes(data)
    return name


def listed(cordon):
    return [line.split() for line in cordon.command("images").stdout.splitlines()[1:]]


def assert_refused(cordon, cause, *words):
    result = cordon.run(*words, "true")
    assert result.returncode == 125 and cause in result.stderr.splitlines()[-1], result.stderr
    assert list(cordon.store.glob("*")) == []


def with_zeros(head, mebibytes):
    """gzip's form of `head` and then many zeros."""
    return gzip.compress(head) + gzip.compress(bytes(MIB)) * mebibytes


def header(name, size):
    return entry(name, size=size)[0].tobuf()


def long_detours():
    links = [symlink(f"l{i}", "./" * 2000 + (f"l{i - 1}" if i else ".")) for i in range(39)]
    return layer(*links, *(file(f"l38/{i}") for i in range(200)))


BAD_LAYERS = {
    "has '..' in it": layer(file("a/../../escape")),
    "'..' in it": layer(hard_link("a", "../../etc/passwd")),
    "no file of the archive": layer(hard_link("a", "/etc/passwd")),
    "hard link to d": layer(directory("d"), hard_link("a", "d")),
    "names nothing": layer(file("d/.wh...")),
    "too many symbolic links": layer(symlink("a", "b"), symlink("b", "a"), file("a/c")),
    "too many long symbolic links": long_detours(),
    "which is not a directory": layer(file("a"), file("a/b")),
    "root is not a directory": layer(symlink(".", "/")),
    "a name is longer": layer(file("n" * 256)),
    "a path is longer": layer(file("d/" * 2048 + "f")),
    "overlong target": layer(symlink("a", "t" * 4096)),
    "out of range": layer(file("a", uid=1 << 32)),
    "/\\x1b[2J has": layer(file("../\x1b[2J")),
    "not a tar archive": b"neither tar nor compressed\n" * 50,
    "is truncated, damaged": SMALL[:1000],
    "no end mark": SMALL[:2048],
    "truncated: it has": b"",
    "truncated or damaged": gzip.compress(SMALL)[:-20],
    "more than 32g (--max-import)": with_zeros(header("a", 33 << 30), 1),
    "padded with far more": with_zeros(SMALL, 20),
    "far more than its files": with_zeros(header(".wh.c", 1 << 30), 20),
}


@pytest.mark.parametrize("cause", BAD_LAYERS)
def test_a_bad_layer_is_refused_with_its_cause(once, cause):
    assert_refused(once, cause, "--layer", write(once, BAD_LAYERS[cause]))


def edited(old, new):
    return archive_of({k: v.replace(old, new) for k, v in docker_files([SMALL]).items()})


def without(unwanted):
    return archive_of({k: v for k, v in docker_files([SMALL]).items() if k != unwanted})


BAD_IMAGES = {
    "0/layer.tar does not match its digest": edited(b"marker", b"MARKER"),
    ".json does not match its digest": edited(b"linux", b"Linux"),
    "0/layer.tar is missing": without("0/layer.tar"),
    "no manifest.json": without("manifest.json"),
    "--layer takes a tar archive of files": SMALL,
    "truncated, in the middle of 0/layer.tar": docker_archive([SMALL])[:3000],
    "truncated or damaged": gzip.compress(docker_archive([SMALL]))[:-20],
    "manifest.json is not JSON": edited(b"[{", b"{{"),
    "maximum parsing depth": archive_of({"manifest.json": b"[" * 100000}),
    "larger than 4 MiB": archive_of({"manifest.json": b" " * (4 * MIB + 1)}),
    "0 layers, but digests for 1": edited(b'["0/layer.tar"]', b"[]"),
    "../../etc/passwd is missing": edited(b"0/layer.tar", b"../../etc/passwd"),
    "more than 256 layers": docker_archive([b""] * 257),
    "it is for linux/arm64": docker_archive([SMALL], architecture="arm64"),
    "Env is not a list": docker_archive([SMALL], {"Env": "A=b"}),
    "Cmd holds more than strings": docker_archive([SMALL], {"Cmd": [1]}),
}


@pytest.mark.parametrize("cause", BAD_IMAGES)
def test_a_bad_image_is_refused_with_its_cause(once, cause):
    assert_refused(once, cause, "--image", write(once, BAD_IMAGES[cause]))


def link_outside(blob):
    blob.symlink_to(blob.rename(blob.parents[3] / "decoy"))


@pytest.mark.parametrize("cause, spoil", [
    ("does not match", lambda blob: blob.write_bytes(blob.read_bytes().replace(b"mark", b"MARK"))),
    ("truncated or padded", lambda blob: os.truncate(blob, 100)),
    ("is missing", Path.unlink),
    ("not an ordinary file", lambda blob: (blob.unlink(), os.mkfifo(blob))),
    ("leads outside the layout", link_outside),
])
def test_a_bad_layout_is_refused_with_its_cause(user, cause, spoil):
    layout = Layout(user.scratch / "layout")
    layout.finish(layout.image([SMALL]))
    spoil(layout.file_of(layout.layers[0]))
    assert_refused(user, cause, "--image", "layout")


def test_a_digest_names_no_other_file(once):
    Layout(once.scratch / "layout").finish({"digest": "sha256:../../index.json", "size": 1})
    assert_refused(once, "is not a SHA-256 digest", "--image", "layout")


@pytest.mark.parametrize("option, data", [
    ("--layer", layer(file("a", "x" * 2 * MIB))),
    ("--layer", gzip.compress(layer(*(file(str(i), "x" * 300000) for i in range(4))))),
    ("--image", with_zeros(b"", 2)),
], ids=["archive", "sum", "decompressed"])
def test_max_import(once, option, data):
    assert_refused(once, "1m (--max-import)", "--max-import=1m", option, write(once, data))


@pytest.mark.parametrize("cause, words", [
    ("save the image first", ["--image", "debian:12"]),
    ("--rootfs takes an unpacked tree", ["--image", "."]),
    ("not an ordinary file", ["--layer", "."]),
    ("not an ordinary file", ["--image", "/dev/stdin"]),
    ("give one of them", ["--image", "x", "--rootfs", "."]),
    ("at most 15 layers", ["--layer=x"] * 16),
])
def test_a_misuse_names_the_remedy(once, cause, words):
    assert_refused(once, cause, *words)


def test_an_image_without_a_command_needs_one(once):
    result = once.run("--image", write(once, docker_archive([SMALL])))
    assert result.returncode == 125 and "name a program" in result.stderr


def test_a_layer_is_imported_once_whatever_its_file(user):
    first = user.run("--layer", write(user, SMALL), "cat", "/b")
    assert (first.stdout, first.stderr) == ("b\n", "cordon: importing input: 1 layer\n")
    for name in ("input", write(user, SMALL, "copy")):
        again = user.run("--layer", name, "cat", "/b")
        assert (again.stdout, again.stderr) == ("b\n", "")
    assert [(row[1], row[-1]) for row in listed(user)] == [("layer", "input")]


def test_a_file_that_is_rewritten_in_place_is_imported_again(once):
    for text in ("one", "two"):
        write(once, layer(file("a", text)))
        os.utime(once.scratch / "input", (1, 1))
        result = once.run("-q", "--layer=input", "cat", "/a")
        assert (result.stdout, result.stderr) == (text, "")


def test_simultaneous_first_starts_share_one_import(user):
    write(user, layer(*(file(str(i), str(i)) for i in range(20))))
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: user.run("--layer=input", "cat", "/19"), range(6)))
    assert [result.stdout for result in results] == ["19"] * 6
    assert sum("importing" in result.stderr for result in results) == 1


def test_a_terminal_is_shown_percentages(once):
    leader, follower = os.openpty()
    once.run("--layer", write(once, layer(file("a", "x" * MIB))), "true", stderr=follower)
    os.close(follower)
    shown = b""
    with open(leader, "rb", 0) as terminal, pytest.raises(OSError):
        while True:
            shown += terminal.read(4096)
    assert b"\rcordon:  49%" in shown and shown.endswith(b"\r\033[K")


def test_prune_spares_what_is_in_use(user):
    user.run("--image", write(user, docker_archive([SMALL]), "image"), "absent")
    running = user.start("--layer", write(user, SMALL), "sh", "-c", "echo; read _; cat /b")
    running.stdout.readline()
    ids = {row[1]: row[0] for row in listed(user)}
    assert [row[-1] for row in listed(user) if row[1] == "image"] == ["test:latest"]

    refused = user.command("images", "prune", ids["layer"][:8])
    assert refused.returncode == 125 and "in use" in refused.stderr
    assert user.command("images", "prune", "xyz").returncode == 125
    assert user.command("images", "prune").stdout == f"removed {ids['image']}\n"
    assert running.communicate("\n")[0] == "b\n"
    assert user.command("images", "prune", ids["layer"]).returncode == 0
    assert list(user.store.iterdir()) == []
    assert user.output("--layer=input", "cat", "/b") == "b\n"


def test_a_guest_cannot_commit_a_change_to_a_cached_layer(user):
    user.output("--layer", write(user, layer(file("a", "good"))), "true")
    script = f"cd cache/cordon/images-1/{'?' * 64}; rm -f 1; printf evil >1"
    result = user.run("--workspace=.", "--commit", "sh", "-ec", script)
    assert "held back" in result.stderr
    assert user.output("--layer=input", "cat", "/a") == "good"


def test_a_name_in_the_list_stays_text(once):
    files = docker_files([SMALL])
    files["manifest.json"] = files["manifest.json"].replace(
        b'"test:latest"', json.dumps("a\x1b[2J\nb").encode())
    once.run("--image", write(once, archive_of(files)), "absent")
    assert [row[-1] for row in listed(once)] == ["a?[2J?b"]


def held_import(cordon):
    """The warden, keeper and parser of an import that waits for room to report its first step."""
    reader, writer = os.pipe2(os.O_NONBLOCK)
    os.write(writer, bytes(MIB))
    os.set_blocking(writer, True)
    warden = cordon.start("--layer", write(cordon, layer(file("a", "x" * 4 * MIB))), "true",
                          stderr=writer)
    os.close(writer)
    [keeper] = wait_until(lambda: children(warden.pid), "the keeper starts")
    [parser] = wait_until(lambda: children(keeper), "the parser starts")
    wait_until(lambda: Path(f"/proc/{parser}/stat").read_text().split()[2] == "S", "it waits")
    return warden, keeper, parser, open(reader, "rb")


def drain(pipe):
    os.set_blocking(pipe.fileno(), True)
    with pipe:
        return pipe.read().lstrip(b"\0").decode()


@pytest.mark.skipif(os.geteuid() != 0, reason="the parser is not dumpable")
def test_the_parser_has_only_the_archive_and_can_open_nothing(user):
    warden, _, parser, stderr = held_import(user)
    held = sorted(os.readlink(fd).split(":")[0] for fd in Path(f"/proc/{parser}/fd").iterdir())
    assert held == [str(user.scratch / "input"), "socket"]
    names = {number: name for name, number in seccomp.syscall_numbers().items()}
    try:
        calls = seccomp.reachable(seccomp.read_filters(parser))
    except PermissionError:
        pytest.skip("reading a filter needs CAP_SYS_ADMIN")
    finally:
        drain(stderr)
    assert {names[number] for _, number in calls} == {
        "read", "pread64", "write", "lseek", "sendmsg", "recvmsg", "close", "brk", "mmap", "munmap",
        "mremap", "futex", "getrandom", "exit_group"}
    assert warden.wait() == 0


@pytest.mark.parametrize("victim", ["warden", "keeper", "parser"])
def test_a_killed_import_leaves_nothing(once, victim):
    warden, keeper, parser, stderr = held_import(once)
    os.kill({"warden": warden.pid, "keeper": keeper, "parser": parser}[victim], signal.SIGKILL)
    if victim == "warden":
        wait_until(lambda: Path(f"/proc/{parser}/stat").read_text().split()[2] == "Z", "it ends")
    said = drain(stderr)
    assert victim == "warden" or (warden.wait() == 125 and "was ended" in said)
    if victim == "keeper":  # nobody was left to clean up, so the next import does
        once.run("--layer", write(once, b"", "empty"), "true")
    assert list(once.store.iterdir()) == []


def in_mount_namespace(cordon, script, *words, **options):
    """Runs a script, in which "$@" is `cordon run WORDS...`."""
    result = cordon.native("unshare", "-rm", "sh", "-c", script, "sh", *cordon.run_argv(*words),
                           **options)
    if result.stderr.startswith("unshare"):
        pytest.skip("needs a mount namespace")
    return result


def test_a_user_without_a_home_has_a_cache(once):
    script = 'mount -t tmpfs none /var/tmp; "$@"; stat -c %a /var/tmp/cordon-0/images-1'
    result = in_mount_namespace(once, script, "--layer", write(once, SMALL), "cat", "/b",
                                env={"HOME": "/nonexistent", "XDG_CACHE_HOME": ""})
    assert result.stdout == "b\n700\n"


def test_a_full_disk_is_named(once):
    script = 'mkdir cache; mount -t tmpfs -o size=65m,mode=700 none cache; "$@"; ls cache/*/im*'
    write(once, layer(file("a", "x" * 2 * MIB)))
    result = in_mount_namespace(once, script, "--layer=input", "true")
    assert "does not fit in the cache" in result.stderr and result.stdout == ""


def test_a_damaged_index_never_crashes_the_sandbox(once):
    """It has no seal, and cannot be imported again, so it is used as it is."""
    files = layer(file("t/a", "a"), hard_link("t/b", "t/a"), symlink("t/c", "a"), file("t/d/.wh.e"),
                  file("large", "x" * MIB))
    once.output("--layer", write(once, gzip.compress(files)), "true")
    [index] = once.store.glob("?" * 64 + "/index")
    index.with_name("seal").unlink()
    index.chmod(0o600)
    sound, chance = index.read_bytes(), random.Random(1)
    for _ in range(30):
        damaged = bytearray(sound)
        for _ in range(6):
            damaged[chance.randrange(80, len(sound) - 1)] = chance.choice([0, 1, 2, 3, 65, 255])
        with index.open("r+b") as out:
            out.write(damaged)
        result = once.run("--layer=input", "--max-import=64k", "busybox", "sh", "-c",
                          "ls -l /t /t/* /t/*/*; head -c9 /t/?; rm /t/?; exit 7", errors="replace")
        assert result.returncode == 7, result.stderr
    index.write_bytes(sound[:-1])
    assert [row[1] for row in listed(once)] == ["damaged"]
    assert once.output("--layer=input", "cat", "/t/c") == "a"
