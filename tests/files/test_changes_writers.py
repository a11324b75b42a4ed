"""Two writers of one file on a volume that is written through keep each other's bytes."""

import random
import signal
import subprocess
import time

import pytest

from harness.trees import texts
from test_changes import own_state, workspace  # noqa: F401

PYTHON = ["/usr/bin/python3", "-SEc", """
import mmap, sys
from os import *
for line in sys.stdin:
    print(ascii(eval(line)), flush=True)
"""]
LARGE = 3 << 20


class Writer:
    """A process that evaluates what it is sent."""

    def __init__(self, process):
        self.process = process

    def __call__(self, code):
        self.process.stdin.write(code + "\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        assert answer, self.process.stderr.read()
        return answer.strip()

    def comes_to(self, code, expected):
        deadline = time.monotonic() + 30
        while (got := self(code)) != ascii(expected):
            assert time.monotonic() < deadline, f"{code} is {got}"
            time.sleep(0.02)

    def end(self):
        assert self.process.communicate(timeout=60) == ("", "") and self.process.returncode == 0


def on_host(work):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return Writer(subprocess.Popen(PYTHON, cwd=work, text=True, **pipes))


def in_sandbox(cordon, work, name=""):
    return Writer(cordon.start("-v", f"{work / name}:/v/{name}:through", "-w/v", *PYTHON))


def pair(cordon, work, other, name=""):
    return (in_sandbox(cordon, work, name),
            on_host(work) if other == "host" else in_sandbox(cordon, work, name))


@pytest.mark.parametrize("other, old, name", [
    ("host", 4, ""), ("sandbox", 4, ""), ("sandbox", None, ""), ("sandbox", LARGE, ""),
    ("host", 4, "log")])
def test_two_appenders_keep_every_line(cordon_once, other, old, name):
    start = "" if old is None else "." * (old - 1) + "\n"
    work = workspace(cordon_once, {"log": start} if old else {})
    writers = dict(zip("ab", pair(cordon_once, work, other, name)))
    rng, sent = random.Random(1), {"a": [], "b": []}
    for writer in writers.values():
        writer("(f := open('log', O_RDWR | O_APPEND | O_CREAT, 0o644))")
    for number in range(200):
        who, size = rng.choice("ab"), rng.choice([1, 1, 90, 70000])
        sent[who].append(f"{who}{number}" + "x" * size)
        writers[who](f"write(f, b'{who}{number}' + b'x' * {size} + b'\\n')")
        if rng.random() < 0.1:
            writers[who]("fsync(f)")
    total = len(start) + sum(len(line) + 1 for lines in sent.values() for line in lines)
    for writer in writers.values():
        writer.comes_to("fstat(f).st_size", total)
    text = (work / "log").read_text()
    assert len(text) == total and text.startswith(start)
    for who, writer in writers.items():
        assert [line for line in text.splitlines() if line[0] == who] == sent[who]
        writer.comes_to(f"pread(f, {total}, 0)", text.encode())
        writer.end()
    assert (work / "log").read_text() == text


@pytest.mark.parametrize("other, old", [("host", 5000), ("sandbox", 5000), ("sandbox", None),
                                        ("sandbox", LARGE)])
def test_two_writers_of_different_bytes_leave_what_linux_would(cordon, other, old):
    files = {"file": "." * old} if old else {}
    native, work = workspace(cordon, files, "native"), workspace(cordon, files)
    rng, model, writers = random.Random(2), on_host(native), pair(cordon, work, other)
    for writer in (model, *writers):
        writer("(f := open('file', O_RDWR | O_CREAT, 0o644))")
    for slot in rng.sample(range(1000), 200):
        code, who = f"pwrite(f, b'%07d' % {slot}, {7 * slot})", rng.choice(writers)
        assert who(code) == model(code)
        if rng.random() < 0.05:
            who("fsync(f)")
    for writer in writers:
        writer.comes_to("pread(f, 8000, 0)", (native / "file").read_bytes()[:8000])
    for writer in (model, *writers):
        writer.end()
    assert texts(work) == texts(native)


@pytest.mark.parametrize("other", ["host", "sandbox"])
def test_a_mapping_writes_only_the_pages_that_it_changed(cordon, other):
    native, work = (workspace(cordon, {"file": "." * 40000}, name) for name in ("native", "work"))
    rng, model, writers = random.Random(3), on_host(native), pair(cordon, work, other)
    for writer in (model, *writers):
        writer("(f := open('file', O_RDWR)), (view := mmap.mmap(f, 0))")
    for _ in range(40):
        at, byte = rng.randrange(10) * 4096 + rng.randrange(2), rng.choice(b".x\0")
        code = rng.choice([f"view.__setitem__({at}, {byte})", f"pwrite(f, bytes([{byte}]), {at})"])
        for writer in model, writers[at // 4096 % 2]:
            writer(code + ", fsync(f)")
        assert texts(work) == texts(native)
    for writer in (model, *writers):
        writer.end()
    assert texts(work) == texts(native)


@pytest.mark.parametrize("other", ["host", "sandbox"])
def test_two_mappings_of_one_page_keep_and_show_each_others_bytes(cordon_once, other):
    work, rng = workspace(cordon_once, {"file": "." * 300}), random.Random(4)
    writers, model = pair(cordon_once, work, other), bytearray(b"." * 300)
    for writer in writers:
        writer("(f := open('file', O_RDWR)), (view := mmap.mmap(f, 0))")
    for at in rng.sample(range(300), 60):
        model[at] = rng.choice(b"x\0")
        rng.choice(writers)(f"view.__setitem__({at}, {model[at]}), fsync(f)")
        assert (work / "file").read_bytes() == model
    for writer in writers:
        writer.comes_to("view[:]", bytes(model))
        writer.end()


@pytest.mark.parametrize("size", [9, LARGE])
@pytest.mark.parametrize("protection", ["mmap.PROT_READ", "mmap.PROT_READ | mmap.PROT_WRITE"])
def test_a_mapped_file_follows_the_host(cordon_once, size, protection):
    work = workspace(cordon_once, {"file": "." * size})
    guest, host = pair(cordon_once, work, "host")
    guest(f"(f := open('file', O_RDWR)), (view := mmap.mmap(f, 0, prot={protection}))")
    host(f"pwrite(open('file', O_RDWR), b'host', {size - 2})")
    guest.comes_to(f"view[-3:], fstat(f).st_size, pread(f, 9, {size})", (b".ho", size + 2, b"st"))
    guest.end()
    assert texts(work) == {"file": "." * (size - 2) + "host"}


@pytest.mark.parametrize("at", [0, LARGE])
def test_a_store_of_what_was_there_before_a_truncation_is_written(cordon_once, at):
    work = workspace(cordon_once, {"file": "\0" * at + "x"})
    guest = in_sandbox(cordon_once, work)
    guest("(f := open('file', O_RDWR)), (view := mmap.mmap(f, 0)), ftruncate(f, 0), fsync(f)")
    guest(f"ftruncate(f, {at + 1}), view.__setitem__({at}, ord('x')), fsync(f)")
    assert texts(work) == {"file": "\0" * at + "x"}


def test_stores_to_an_old_mapping_set_the_time(cordon_once):
    work = workspace(cordon_once, {"file": "."})
    guest = in_sandbox(cordon_once, work)
    guest("(f := open('file', O_RDWR)), (view := mmap.mmap(f, 0)), (t := fstat(f).st_mtime)")
    guest.comes_to("view.__setitem__(0, (view[0] + 1) % 256) or fstat(f).st_mtime > t", True)


def test_files_that_are_filled_through_mappings_leave_memory(cordon_once):
    work = workspace(cordon_once, {})
    cordon_once.output("-m64m", "-v", f"{work}:/v:through", "-w/v", "python3", "-SIc", """
import mmap
for name in range(30):
    with open(str(name), "w+b") as file:
        file.truncate(4 << 20)
        with mmap.mmap(file.fileno(), 0) as view:
            view[::4096] = b"x" * 1024""")
    assert [path.read_bytes().count(b"x") for path in work.iterdir()] == [1024] * 30


@pytest.mark.parametrize("change, left", [
    ("unlink('f')", {"f": "host"}), ("truncate('f', 1)", {"f": "ohost"}),
    ("rename('f', 'g')", {"f": "host", "g": "old"}), ("rename('new', 'f')", {"f": "newhost"})])
def test_what_the_host_appends_after_a_change_follows_it(cordon_once, change, left):
    work = workspace(cordon_once, {"f": "old", "new": "new"})
    guest, host = pair(cordon_once, work, "host")
    guest(change)
    host("write(open('f', O_WRONLY | O_APPEND | O_CREAT, 0o644), b'host')")
    guest.end()
    assert texts(work) == left | ({} if "new" in change else {"new": "new"})


def test_a_file_whose_move_is_held_back_does_not_show_under_its_old_name(cordon_once):
    work = workspace(cordon_once, {"d/.bashrc": "held", "d/sub/.env": "hidden", "d/plain": ""})
    guest = in_sandbox(cordon_once, work)
    guest("rename('d', 'e'), mkdir('d'), mkdir('d/sub'), fsync(open('.', O_RDONLY))")
    assert guest("listdir('d'), listdir('d/sub'), rmdir('d/sub'), listdir('d')") == ascii(
        (["sub"], [], None, []))
    assert guest("sorted(listdir('e'))") == ascii([".bashrc", "plain", "sub"])


def test_a_link_stays_removed_whose_other_name_is_held_back(cordon_once):
    work = workspace(cordon_once, {"sub/file": ""})
    (work / "a").symlink_to("loop")
    subprocess.run(["ln", "-P", work / "a", work / "sub/loop"], check=True)
    guest = in_sandbox(cordon_once, work)
    guest("rename('a', 'b'), fsync(top := open('.', O_RDONLY)), unlink('b'), fsync(top)")
    assert guest("listdir()") == "['sub']" and [path.name for path in work.iterdir()] == ["sub"]


def test_a_moved_directory_leaves_the_host_once_what_was_held_in_it_is_gone(cordon_once):
    work = workspace(cordon_once, {"d/sub/x": ""})
    (work / "d/sub/link").symlink_to("../../e/sub/link")  # a loop, once it is there
    guest = in_sandbox(cordon_once, work)
    guest("rename('d', 'e'), fsync(top := open('.', O_RDONLY)), unlink('e/sub/link'), fsync(top)")
    guest.end()
    assert sorted(path.name for path in work.iterdir()) == ["e"]


STEPS = [
    (0, "write(log, b'one '), fsync(f)"),
    (1, "write(log, b'two ')"), (0, "write(log, b'three '), fsync(f)"),
    (1, "ftruncate(f, 0)"), (0, "write(log, b'four '), fsync(f)"),
    (1, "write(log, b'five ')"), (0, "write(log, b'six '), pwrite(f, b'F', 5), fsync(f)"),
    (1, "write(log, b'seven')"), (0, "fchmod(f, 0o600), posix_fallocate(f, 0, 15), fsync(f)"),
    (0, "ftruncate(f, 2), ftruncate(f, 9), write(log, b'eight'), fsync(f)"),
]


def test_truncation_and_appending_mix_as_on_linux(cordon):
    native, work = (workspace(cordon, {"file": "old "}, name) for name in ("native", "work"))
    model, writers = on_host(native), pair(cordon, work, "host")
    for writer in (model, *writers):
        writer("(f := open('file', O_RDWR)), (log := open('file', O_WRONLY | O_APPEND))")
    for who, code in STEPS:
        assert writers[who](code) == model(code)
        assert texts(work) == texts(native), code
    for writer in (model, *writers):
        writer.end()


def test_a_log_that_the_host_rotates_has_each_line_once(cordon_once):
    work = workspace(cordon_once, {"log": "one "})
    guest = in_sandbox(cordon_once, work)
    guest("(f := open('log', O_WRONLY | O_APPEND)), write(f, b'two '), fsync(f)")
    (work / "log").rename(work / "log.1")
    guest("write(f, b'three '), fsync(f)")
    (work / "log").rename(work / "log.2")
    (work / "log").write_text("four ")
    guest("write(f, b'five ')")
    guest.end()
    assert texts(work) == {"log.1": "one two ", "log.2": "three ", "log": "four five "}


def test_a_hole_that_is_punched_at_a_new_end_leaves_the_size(cordon_once):
    work = workspace(cordon_once, {"file": "old"})
    cordon_once.output("-v", f"{work}:/v:through", "-w/v", "sh", "-ec",
                       "head -c 9000 /dev/zero 1<> file; fallocate -p -o 0 -l 1M file")
    assert (work / "file").read_bytes() == bytes(9000)


CHANGES = {
    "remove": "unlink('f')",
    "rewrite": "write(open('f', O_WRONLY | O_CREAT | O_TRUNC, 0o644), WHO)",
    "replace": "write(open(WHO, O_WRONLY | O_CREAT | O_EXCL, 0o644), WHO), rename(WHO, 'f')",
    "recreate": "unlink('f'), write(open('f', O_WRONLY | O_CREAT | O_EXCL, 0o644), WHO)",
}


@pytest.mark.parametrize("guests", CHANGES)
@pytest.mark.parametrize("later", ["host", "guest"])
def test_the_later_writer_of_a_name_wins_whenever_the_batch_comes(cordon_once, guests, later):
    work = workspace(cordon_once, {"f": "old"})
    guest, host = pair(cordon_once, work, "host")
    guest("[(mkdir('busy'), rmdir('busy')) for _ in range(300)]")  # so that the next batch waits
    guest("(WHO := b'guest'), stat('f')")
    host("(WHO := b'host')")
    steps = [(guest, CHANGES[guests]), (host, CHANGES["replace"])]
    for writer, code in steps if later == "host" else reversed(steps):
        writer(code)
    guest("sync()")
    left = {} if (guests, later) == ("remove", "guest") else {"f": later}
    assert texts(work) == left
    guest.comes_to("[(name, read(open(name, O_RDONLY), 9).decode()) for name in listdir()]",
                   list(left.items()))


@pytest.mark.parametrize("edit", ["", ", write(open('f', O_WRONLY), b'G')"])
def test_a_draft_is_gone_though_the_host_overtakes_its_rename(cordon_once, edit):
    work = workspace(cordon_once, {"f": "old", "draft": "guest"})
    guest, host = pair(cordon_once, work, "host")
    guest("[(mkdir('busy'), rmdir('busy')) for _ in range(300)], rename('draft', 'f')" + edit)
    host("(WHO := b'host'), " + CHANGES["replace"])
    guest("sync()")
    assert texts(work) == {"f": "host"}


@pytest.mark.parametrize("first", ["", ", fsync(f)"])
def test_a_file_that_the_host_has_replaced_is_not_put_back(cordon_once, first):
    work = workspace(cordon_once, {"f": "old"})
    guest, host = pair(cordon_once, work, "host")
    guest("(f := open('f', O_RDWR)), pwrite(f, b'O', 0), fsync(f), pwrite(f, b'L', 1)" + first)
    host("(WHO := b'host'), " + CHANGES["replace"])
    guest("sync(), pwrite(f, b'D', 2), sync()")
    assert texts(work) == {"f": "host"} and guest("pread(f, 9, 0)") == "b'OLD'"


def test_the_sandbox_goes_on_while_a_call_waits_for_the_host(cordon):
    work = workspace(cordon, {})
    guest = in_sandbox(cordon, work)
    guest("(threading := __import__('threading')), (f := open('f', O_WRONLY | O_CREAT, 0o644))")
    guest("(syncer := threading.Thread(target=lambda: (write(f, b'synced'), fsync(f))))")
    guest.process.send_signal(signal.SIGSTOP)
    guest("syncer.start(), syncer.join(0.2), write(open('/tmp/f', O_WRONLY | O_CREAT), b'other')")
    assert guest("syncer.is_alive()") == "True" and "synced" not in texts(work).values()
    guest.process.send_signal(signal.SIGCONT)
    guest("syncer.join()")
    assert texts(work) == {"f": "synced"}


CROWD = """
import mmap, os, threading
def work(name):
    view = mmap.mmap(os.open("mapped", os.O_RDWR), 0)
    for turn in range(150):
        with open(name + ".new", "w") as file:
            file.write(str(turn))
            file.flush()
            if turn % 3 == 0:
                os.fsync(file.fileno())
        os.rename(name + ".new", name)
        assert open(name).read() == str(turn)
        with open("log", "a") as log:
            log.write(f"{name}{turn} ")
        view[int(name) * 4096 + turn] = 33
    view.close()
for name in "012":
    if os.fork() == 0:
        work(name)
        os._exit(0)
assert all(os.wait()[1] == 0 for _ in range(3))
"""


def test_writers_that_cross_with_each_others_batches_lose_nothing(cordon):
    work = workspace(cordon, {"mapped": "." * 3 * 4096})
    cordon.output("-v", f"{work}:/v:through", "-w/v", "/usr/bin/python3", "-SEc", CROWD)
    found = texts(work)
    assert sorted(found.pop("log").split()) == sorted(f"{n}{t}" for n in "012" for t in range(150))
    assert found == {"mapped": ("!" * 150).ljust(4096, ".") * 3, **dict.fromkeys("012", "149")}
