"""`cordon cp`. What it takes out of a sandbox is hostile, and every target here is a decoy."""

import os
import stat

import pytest

from harness.live import Box, eventually, with_lying_sentry
from harness.walls import snapshot


@pytest.fixture
def box(cordon_once):
    return Box(cordon_once, "-w", "/tmp")


@pytest.fixture
def decoys(cordon_once):
    """A directory that must be as it was when the test ends."""
    directory = cordon_once.scratch / "decoys"
    directory.mkdir()
    (directory / "file").write_text("whole")
    (cordon_once.scratch / "out").mkdir()
    yield directory
    assert [(path.name, path.read_text()) for path in directory.iterdir()] == [("file", "whole")]


def cp(box, source, target, status=0, **options):
    result = box.cordon.command("cp", source, target, **options)
    assert result.returncode == status, result.stderr
    return result


def contents(tree):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        info = path.stat()
        return info.st_mode, info.st_mtime_ns, path.is_file() and path.read_bytes()

    return {path.relative_to(tree): describe(path) for path in [tree, *tree.rglob("*")]}


def test_a_tree_comes_back_as_it_went(cordon_as_each_user):
    box = Box(cordon_as_each_user)
    tree = box.cordon.scratch / "tree"
    (tree / "sub/empty").mkdir(parents=True)
    (tree / "sub/large").write_bytes(os.urandom(3 << 20) + bytes(3 << 20))
    (tree / os.fsdecode(b"odd \n\xff:name")).write_text("")
    (tree / "script").write_text("#!/bin/sh\necho ran\n")
    (tree / "script").chmod(0o555)
    (tree / "link").symlink_to("sub/large")
    (tree / "dangling").symlink_to("/nowhere")
    (tree / "sub").chmod(0o550)
    box.cordon.own(tree)
    cp(box, "tree", "box:/tmp")
    assert box.sh("/tmp/tree/script") == "ran\n"
    cp(box, "box:/tmp/tree", "back")
    assert contents(box.cordon.scratch / "back") == contents(tree)


@pytest.mark.parametrize("source, target, made", [
    ("d/f", "new", "new"), ("d/f", "old", "old"), ("d/f", "dir", "dir/f"), ("d/f", "dir/", "dir/f"),
    ("d", "new", "new/f"), ("d/", "new/", "new/f"), ("d", "dir", "dir/d/f"),
    ("d/.", "dir", "dir/f"), ("link", "new", "new/f"),
    ("d/f", "new/", None), ("d", "old", None), ("d/f", "no/new", None), ("none", "new", None),
])
def test_the_target_is_chosen_as_docker_does(box, source, target, made):
    setup = "mkdir d dir; echo data > d/f; echo older > old; ln -s d link"
    box.sh(setup)
    box.cordon.native("sh", "-c", setup)
    cp(box, source, f"box:{target}", 0 if made else 125)
    cp(box, f"box:{source}", target, 0 if made else 125)
    check = f"cat {made}" if made else "ls -d new* no* 2>/dev/null; cat old"
    assert box.sh(check) == box.cordon.native("sh", "-c", check).stdout
    assert box.sh(check) == ("data\n" if made else "older\n")


def test_either_side_can_be_named_in_other_ways(box):
    (box.cordon.scratch / "a:b").write_text("data")
    cp(box, "./a:b", f"{box.path}:")
    assert cp(box, "box:a:b", "/dev/stdout").stdout == "data"
    assert "exactly one side" in cp(box, "a", "b", 125).stderr
    assert "exactly one side" in cp(box, "box:a", "box:b", 125).stderr
    assert "there is no sandbox other" in cp(box, "./a:b", "other:", 125).stderr


def test_a_full_sandbox_is_an_error(cordon_once):
    box = Box(cordon_once, "--disk=1m")
    (cordon_once.scratch / "large").write_bytes(b"x" * (4 << 20))
    assert "No space left" in cp(box, "large", "box:/tmp", 125).stderr


def test_only_plain_files_come_out(box):
    box.sh(r"mkdir t t/shut; cd t; mkfifo $(printf 'fifo\033[2J'); echo x > suid; echo y > shut/in;"
           "chmod 6777 suid; chmod 1000 shut; truncate -s 64m hole")
    result = cp(box, "box:t", "t")
    assert "left out" in result.stderr and "\033" not in result.stderr
    tree = box.cordon.scratch / "t"
    modes = {path.name: stat.S_IMODE(path.lstat().st_mode) for path in tree.iterdir()}
    assert modes == {"suid": 0o755, "shut": 0, "hole": 0o644}
    assert (tree / "hole").stat().st_size == 64 << 20 and (tree / "hole").stat().st_blocks < 64
    (tree / "shut").chmod(0o700)
    assert (tree / "shut/in").read_text() == "y\n"


def test_links_from_one_copy_are_not_followed_by_the_next(box, decoys):
    box.sh(f"mkdir t; ln -s {decoys} t/dir; ln -s {decoys}/file t/file; ln -s {decoys}/new t/new")
    cp(box, "box:t/.", "out")
    os.link(decoys / "file", box.cordon.scratch / "out/hard")
    box.sh("cd t; rm *; mkdir dir; for f in dir/file file new hard; do echo bad > $f; done")
    assert "out/./dir" in cp(box, "box:t/.", "out", 125).stderr
    for name in "file", "new", "hard":
        assert (box.cordon.scratch / "out" / name).read_text() == "bad\n"
    cp(box, "box:t/dir", "out", 125)


def test_the_target_itself_never_becomes_a_link(box, decoys):
    box.sh(f"ln -s {decoys} result")
    cp(box, "box:result", "out/result", 125)
    assert not os.listdir(box.cordon.scratch / "out")


def test_a_bottomless_tree_is_refused(box):
    box.sh(f"mkdir -p {'d/' * 300}")
    assert "directories deep" in cp(box, "box:d", "d", 125).stderr


def test_a_copy_that_is_cut_short_leaves_the_old_file(box):
    out = box.cordon.scratch / "out"
    out.mkdir()
    (out / "huge").write_text("old")
    before = snapshot(out)[out / "huge"]
    box.sh("truncate -s 16g huge")
    for victim in None, box.warden:
        client = box.spawn("cp", "box:huge", "out")
        eventually(lambda: len(os.listdir(out)) == 2)
        (victim or client).terminate()
        assert client.wait() != 0
        assert os.listdir(out) == ["huge"] and snapshot(out)[out / "huge"] == before


FILE, DIRECTORY, LINK = (f"mode={kind | 0o755}|size=4|"
                         for kind in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK))


@pytest.mark.parametrize("listing, complaint", [
    ("name=../decoys/file|" + FILE, "lists a file named"),
    ("name={decoys}/file|" + FILE, "lists a file named"),
    ("name=..|" + DIRECTORY, "lists a file named"),
    ("name=|" + DIRECTORY, "lists a file named"),
    ("name=sub|" + LINK + "target={decoys}|name=sub|" + DIRECTORY, "out/./sub: "),
    ("name=real|" + LINK + "target={decoys}/file|name=real|" + FILE, ""),
    (f"name=real|mode={stat.S_IFCHR | 0o666}|", "left out"),
    ("name=real|mode=-1|size=-1|mtime_ns=x|", "left out"),
    ("errno=-5|", "Bad message"),
    ("errno=5|message=\033[2J|", "\\x1b[2J"),
])
def test_a_lying_sentry_changes_no_decoy(cordon_once, decoys, listing, complaint):
    box = Box(with_lying_sentry(cordon_once), "-w", "/tmp")
    box.sh("mkdir -p t/sub decoys; for f in t/real t/sub/file decoys/file; do echo bad > $f; done")
    box.ask(op="symlink", path="t/lie", target="lie:L" + listing.format(decoys=decoys))
    result = cordon_once.command("cp", "box:t/.", "out")
    assert result.returncode in (0, 125) and complaint in result.stderr
    assert not any(path.is_char_device() for path in (cordon_once.scratch / "out").iterdir())
