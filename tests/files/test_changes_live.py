"""Changes that reach the host while the sandbox goes on: cordon diff and commit, and :through."""

import os
import random
import shlex
import sqlite3
import time

import pytest

from harness.driver import TIMEOUT
from harness.trees import Link, describe, make, texts
from test_changes import SHUFFLE, kept_sets, own_state, workspace  # noqa: F401


@pytest.fixture
def box(cordon):
    """Starts a live sandbox on a workspace, and gives a function that runs a script in it."""
    cordon.env["CORDON_RUNTIME_DIR"] = str(cordon.scratch / "run")

    def start(work, *options):
        paths = "--fast-paths=" + ("on" if cordon.fast_paths else "off")
        started = cordon.command("start", "--name=box", f"--die-with={os.getpid()}", paths,
                                 "--workspace", work, *options)
        assert started.returncode == 0, started.stderr
        return lambda *argv: succeed(cordon, "exec", "box", *argv)
    yield start
    cordon.command("stop", "box")


def succeed(cordon, *args):
    result = cordon.command(*args)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_each_commit_leaves_the_host_as_linux_would_and_nothing_to_list(cordon, box):
    native, work = workspace(cordon, {}, "native"), workspace(cordon, {})
    run = box(work)
    first = int(os.environ.get("SEEDS", 0)) + 100 * cordon.unprivileged + 10 * cordon.fast_paths
    for seed in range(first, first + int(os.environ.get("SEEDS", 3))):
        python = ["/usr/bin/python3", "-SE", "-c", SHUFFLE.read_text(), seed, 300]
        assert run(*python) == cordon.native(*python, cwd=native).stdout
        succeed(cordon, "commit", "box")
        assert describe(work) == describe(native)
        assert succeed(cordon, "diff", "box") == ""


def test_the_patch_is_one_that_git_applies_and_holds_no_secret(cordon, box):
    rng = random.Random(cordon.fast_paths + 2 * cordon.unprivileged)

    def lines(count):
        return [f"{rng.randrange(9)}\n" for _ in range(count)]
    old = {f"f{i}": lines(rng.choice([0, 1, 9, 60, 2000])) for i in range(20)}
    new = {name: "".join("".join(rng.choice([[line]] * (1 + 3 * i) + [[], lines(2)]))
                         for line in old[name]) + rng.choice(["", "tail"])
           for i, name in enumerate(old)}
    files = {name: "".join(text) for name, text in old.items()}
    files.update({"gone": "x\n", "link": Link("f1"), "was link": Link("f1"), "mode": "",
                  ".env": "secret"})
    work, copy = workspace(cordon, files), workspace(cordon, files, "copy")
    run = box(work, "-v", f"{make(cordon.scratch / 'new', new)}:/new")
    run("sh", "-ec", "cp /new/* .; rm gone .env 'was link'; echo a | tee 'was link' 'q\"\t';"
        "touch empty; ln -sf f2 link; chmod +x mode")

    patch = succeed(cordon, "diff", "box", "--patch")
    assert "secret" not in patch and "D gone\n" in succeed(cordon, "diff", "box")
    assert cordon.native("git", "apply", input=patch, cwd=copy).returncode == 0
    succeed(cordon, "commit", "box")
    assert describe(copy) == describe(work) and texts(work).items() >= new.items()


def test_what_a_commit_leaves_stays_in_the_sandbox(cordon, box):
    work = workspace(cordon, {"both": "old", "mine": "old"})
    run = box(work)
    run("sh", "-c", "printf guest | tee both mine .envrc")
    make(work, {"both": "host"})
    result = cordon.command("commit", "box")
    assert result.returncode == 125 and "both: conflict" in result.stderr
    assert texts(work) == {"both": "host", "mine": "guest"}
    assert succeed(cordon, "diff", "box") == "A .envrc\nC both\n"

    make(work, {"both": "guest", "mine": "host"})
    assert run("cat", "mine") == "host"
    succeed(cordon, "commit", "box", "--release", ".envrc")
    assert texts(work) == {"both": "guest", "mine": "host", ".envrc": "guest"}
    run("rm", "mine")
    assert "threw away" in cordon.command("stop", "box").stderr and not kept_sets(cordon)


@pytest.mark.parametrize("options", [[], ["--diff"], ["--commit"]], ids=str)
def test_what_the_last_commit_left_is_kept_once_at_the_end(cordon, box, options):
    work = workspace(cordon, {"both": "old"})
    run = box(work, *options)
    for version in "first", "second":
        run("sh", "-c", f"printf {version} | tee both .envrc")
        make(work, {"both": "host"})
        assert cordon.command("commit", "box").returncode == 125
    said = cordon.command("stop", "box").stderr
    (kept,) = kept_sets(cordon)
    assert options or "threw away" not in said
    assert f"is kept: cordon apply {shlex.join([str(kept), str(work)])}" in said
    succeed(cordon, "apply", "--force", "--release=**", kept, work)
    assert texts(work) == {"both": "second", ".envrc": "second"}


def test_a_held_file_follows_its_directory_once_it_is_released(cordon, box):
    work = workspace(cordon, {"s/.held": "1", "s/plain": "2"})
    box(work)("mv", "s", "t")
    succeed(cordon, "commit", "box")
    assert texts(work) == {"s/.held": "1", "t/plain": "2"}
    succeed(cordon, "commit", "box", "--release=.held")
    assert texts(work) == {"t/.held": "1", "t/plain": "2"} and os.listdir(work) == ["t"]


STEPS = """from os import *
def put(path, text): write(open(path, O_CREAT | O_WRONLY | O_APPEND), text); closerange(3, 9)
while step := read(0, 999):
    exec(step.strip())
    write(1, b"\\n")"""


@pytest.mark.parametrize("steps", [
    "mkdir('s'); put('s/a', b'1') | rename('s', 't') | put('t/a', b'2')",
    "put('b', b'1') | rename('b', 'a'); link('a', 'b') | put('a', b'2')",
    "put('c', b'1'); put('b', b'2'); link('b', 'a') | rename('c', 'a') | rename('a', 'b')",
    "put('a', b'1'); put('c', b'2') | link('a', 'b') |"
    "remove('b'); rename('a', 'd'); link('d', 'a'); rename('c', 'd')",
    "put('c', b'1'); link('c', 'b'); link('c', 'd') | put('a', b'2'); rename('a', 'c');"
    "link('d', 'a'); rename('b', 'e'); rename('c', 'b'); rename('e', 'c')"], ids=range(5))
def test_a_file_can_be_changed_again_after_a_commit_has_moved_or_linked_it(cordon, box, steps):
    native, work = workspace(cordon, {}, "native"), workspace(cordon, {})
    box(work)
    python = ["/usr/bin/python3", "-ISc", STEPS]
    guest = cordon.spawn(cordon.argv("exec", "box", *python))
    for step in steps.split("|"):
        print(step, file=guest.stdin, flush=True)
        assert guest.stdout.readline() == cordon.native(*python, input=step, cwd=native).stdout
        succeed(cordon, "commit", "box")
        assert describe(work) == describe(native)


def test_a_commit_that_removes_one_name_makes_no_conflict_for_another(cordon, box):
    work = workspace(cordon, {"a": "old"})
    os.link(work / "a", work / "b")
    run = box(work)
    for step in "rm b", "printf new > a":
        run("sh", "-c", step)
        succeed(cordon, "commit", "box")
    assert texts(work) == {"a": "new"}


def test_a_file_keeps_its_link_count_as_its_names_go_through_to_the_host(cordon):
    work = workspace(cordon, {})
    steps = "echo > d", "ln d c", "ln c b", "ln b a", "rm b", "rm a", "mv c b", "ln b a"
    script = "".join(f"{step}; sync .; " for step in steps) + "stat -c %h a b d"
    assert cordon.output("-v", f"{work}:/v:through", "-w/v", "sh", "-ec", script) == "3\n" * 3
    assert [first for _, _, first in describe(work).values()] == ["a"] * 3


def test_no_other_file_shows_the_number_of_one_that_a_commit_replaced(cordon, box):
    work = workspace(cordon, {"a": "old"})
    os.link(work / "a", outside := cordon.scratch / "outside")
    run = box(work)
    guest = cordon.spawn(cordon.argv("exec", "box", "sh", "-c",
                                     "exec 3>> a; printf er >&3; echo; read go"))
    assert guest.stdout.readline() == "\n"
    succeed(cordon, "commit", "box")
    outside.rename(work / "b")  # as if the host had used the number again
    run("sh", "-c", "! [ a -ef b ]")
    assert run("cat", "a", "b") == "olderold"


def test_a_file_that_is_no_longer_mapped_is_the_hosts_again_after_a_commit(cordon, box):
    work = workspace(cordon, {"a": "old"})
    run = box(work)
    guest = cordon.spawn(cordon.argv("exec", "box", "/usr/bin/python3", "-ISc", """if True:
        import mmap
        with open("a", "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
            view[:] = b"new"
        input("\\n")"""))
    assert guest.stdout.readline() == "\n"
    succeed(cordon, "commit", "box")
    assert texts(work) == {"a": "new"}
    make(work, {"a": "the host's"})
    assert run("cat", "a") == "the host's"


def test_a_writer_of_a_nameless_file_outlives_commits(cordon, box):
    run = box(workspace(cordon, {}))
    writer = cordon.spawn(cordon.argv("exec", "box", "/usr/bin/python3", "-ISc", """if True:
        import os
        fd = os.open("scratch", os.O_CREAT | os.O_RDWR)
        os.unlink("scratch")
        print(flush=True)
        while not os.path.exists("/tmp/enough"):
            for _ in range(1000):
                os.pwrite(fd, b"x", 0)"""))
    assert writer.stdout.readline() == "\n"
    for _ in range(20):
        succeed(cordon, "commit", "box")
    run("touch", "/tmp/enough")
    assert writer.wait(TIMEOUT) == 0


WRITER = """
import mmap, os, sqlite3, sys
log = os.open("log", os.O_WRONLY | os.O_APPEND | os.O_DSYNC)
db = sqlite3.connect("db")
db.execute("create table t(x)")
with open("mapped", "r+b") as file:
    view = mmap.mmap(file.fileno(), 0)
for line in sys.stdin:
    exec(line)
    print(flush=True)
"""


def test_a_share_that_is_written_through_has_what_was_synced_even_after_a_kill(cordon):
    work = workspace(cordon, {"log": "old ", "mapped": "....", "doomed": "kept"})
    number = (work / "log").stat().st_ino
    guest = cordon.start("-v", f"{work}:/v:through", "-w/v", "/usr/bin/python3", "-SEc", WRITER)

    def do(code):
        guest.stdin.write(code + "\n")
        guest.stdin.flush()
        assert guest.stdout.readline() == "\n", guest.stderr.read()

    do("os.write(log, b'new')")
    assert (work / "log").read_text() == "old new" and (work / "log").stat().st_ino == number
    do("view[1] = 65; view.flush()")
    assert (work / "mapped").read_text() == ".A.."
    do("f = open('doomed'); os.unlink('doomed'); view[2] = 66")
    deadline = time.monotonic() + 60
    while (work / "mapped").read_text() != ".AB." or (work / "doomed").exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    do("assert f.read() == 'kept'")
    for _ in range(3):
        do("db.executemany('insert into t values (?)', [['x' * 999]] * 99); db.commit()")
    guest.kill()
    guest.wait()
    assert sqlite3.connect(work / "db").execute("select count(*) from t").fetchone() == (297,)


def test_writing_through_frees_memory_and_reports_the_hosts_refusal(cordon_once):
    work = workspace(cordon_once, {".env": "A=1"})
    script = ("for i in 1 2 3 4; do head -c 30M /dev/zero > $i; sync $i; done;"
              "rm .env; echo > .env; ! sync .env")
    result = cordon_once.run("-v", f"{work}:/v:through", "-w/v", "-m64m", "sh", "-ec", script)
    assert result.returncode == 0 and ".env: it is hidden" in result.stderr, result.stderr
    assert sorted(map(len, texts(work).values())) == [3] + [30 << 20] * 4


def test_a_file_keeps_its_other_names_when_one_moves_or_goes(cordon, box):
    work = workspace(cordon, {"dir/a": "one", "first": "two"})
    os.link(work / "dir/a", work / "twin")
    os.link(work / "first", work / "second")
    os.link(make(work, {"held": ""}) / "held", work / "other")
    run = box(cordon.own(work))
    run("sh", "-c", "exec 3>> held; rm held; printf three >&3")
    run("sh", "-c", "mv dir moved; ls -l first second; rm first")
    succeed(cordon, "commit", "box")
    assert (work / "moved/a").samefile(work / "twin") and texts(work)["other"] == "three"
    assert run("cat", "second", "twin") == "twoone"


PATCHWORK = """
import ctypes, mmap, os, random, sys
rng, model = random.Random(int(sys.argv[1])), bytearray(open("big", "rb").read())
name, fd = "big", os.open("big", os.O_RDWR)
for step in range(150):
    at, size = rng.randrange(len(model) + 99999), rng.choice([1, 5000, 65536, 200000, 1500000])
    action = rng.choices("wrtsmpcn", [8, 8, 2, 5, 1, 0.3, 1, 1])[0]
    if action == "w":
        data = rng.randbytes(size)
        assert os.pwrite(fd, data, at) == size
        model += bytes(max(at - len(model), 0))
        model[at:at + size] = data
    elif action == "r":
        assert os.pread(fd, size, at) == model[at:at + size], step
    elif action == "t":
        os.ftruncate(fd, at := max(at, 1500000))
        model = model[:at].ljust(at, b"\\0")
    elif action == "s":
        os.fsync(fd)
    elif action == "m":
        with mmap.mmap(fd, 0) as view:
            assert view[:] == model, step
            view[at % len(model)] = model[at % len(model)] = step
    elif action == "p":
        assert ctypes.CDLL(None).fallocate(fd, 3, ctypes.c_long(at), ctypes.c_long(size)) == 0
        model[at:at + size] = bytes(len(model[at:at + size]))
    elif action == "c":
        os.close(fd)
        os.fsync(os.open(".", os.O_RDONLY))
        fd = os.open(name, os.O_RDWR)
    else:
        os.rename(name, name := f"big{step}")
assert os.pread(fd, len(model) + 1, 0) == model
os.rename(name, "big")
open("model", "wb").write(model)
"""


@pytest.mark.parametrize("seed", range(3))
def test_a_large_file_that_is_written_through_agrees_with_a_model(cordon_once, seed):
    big = cordon_once.scratch / "big"
    big.write_bytes(random.Random(seed).randbytes(3_000_001))
    cordon_once.output("-v", f"{big.parent}:/share:through", "-w", "/share", "python3", "-c",
                       PATCHWORK, seed)
    assert big.read_bytes() == big.with_name("model").read_bytes()
