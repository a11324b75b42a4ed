"""Mapped files: they show every write, and cost only the pages that exist."""

import signal
from typing import Any

import pytest

from test_changes_writers import PYTHON, Writer
from test_files_identity import compare

READER = """
import signal, threading, time
def mapped(**how):
    fd = open('f', O_RDONLY)
    return mmap.mmap(fd, how.pop('len', 0), prot=mmap.PROT_READ, **how)
def child(work):
    pid = fork()
    if not pid:
        work()
        _exit(0)
    return pid
def store():
    mmap.mmap(open('f', O_RDWR), 0)[4096:4099] = b'new'
def rewrite():
    write(open('f', O_WRONLY | O_TRUNC), bytes(4096) + b'new' + bytes(9000))
def regrow():
    truncate('f', 4096)
    write(open('f', O_WRONLY | O_APPEND), b'new')
def overwrite():
    pwrite(open('f', O_WRONLY), b'new', 4096)
def show(view):
    print(view[4096:4099], flush=True)
host()
"""
SETUP = "yes old | head -c 12288 >f"
READERS = {
    "the writer": "view = mapped(); change(); show(view)",
    "a waiting parent": "view = mapped(); waitpid(child(change), 0); show(view)",
    "several ranges": "views = [mapped(), mapped(len=4096, offset=4096), mapped()]; change();"
                      "show(views[0]); print(views[1][:3]); show(views[2])",
    "a spinning child": """
view = mapped()
def spin():
    while view.find(b'new', 0, 0) < 0 and not flag[0]:
        pass
    show(view)
flag = mmap.mmap(-1, 1)
pid = child(spin)
change()
flag[0] = 1
waitpid(pid, 0)""",
    "a stopped child": """
view = mapped()
pid = child(lambda: (kill(getpid(), signal.SIGSTOP), show(view)))
waitpid(pid, WUNTRACED)
change()
kill(pid, signal.SIGCONT)
waitpid(pid, 0)""",
    "many blocked children": """
view = mapped()
r, w = pipe()
pids = [child(lambda: (read(r, 1), write(1, view[4096:4099]))) for _ in range(24)]
change()
write(w, bytes(24))
for pid in pids:
    waitpid(pid, 0)""",
    "threads that map and fork": """
view, done = mapped(), threading.Event()
def churn():
    while not done.is_set():
        with mapped() as other, mmap.mmap(-1, 12288, mmap.MAP_PRIVATE) as own:
            own[4096] = 1
        system(':')
threads = [threading.Thread(target=work) for work in (churn, churn, done.wait)]
for thread in threads:
    thread.start()
change()
done.set()
show(view)""",
}


@pytest.mark.parametrize("reader", READERS)
def test_every_reader_sees_a_write(cordon: Any, reader: str) -> None:
    compare(cordon, f"{READER}change = overwrite\n{READERS[reader]}", ":", SETUP)


@pytest.mark.parametrize("change", ["store", "rewrite", "regrow"])
def test_a_reader_sees_every_kind_of_change(cordon_once: Any, change: str) -> None:
    compare(cordon_once, f"{READER}change = {change}\n{READERS['a waiting parent']}", ":", SETUP)


def python(cordon: Any, script: str, *options: str) -> Any:
    return cordon.run("-q", *options, "/usr/bin/python3", "-SIc",
                      "import mmap\nfrom os import *\nM = 1 << 20\n" + script)


def test_a_file_is_not_copied_for_a_reader_or_for_one_that_was(cordon_once: Any) -> None:
    (cordon_once.scratch / "f").write_bytes(b"x" * (4 << 20))
    script = ("view = mmap.mmap(open('f', 0), 0, prot=mmap.PROT_READ); print(view[-1]);"
              "view.close(); print(write(open('f', O_WRONLY | O_TRUNC), b'y'))")

    result = python(cordon_once, script, "--workspace", ".", "--disk", "1m")

    assert (result.stdout, result.stderr) == ("120\n1\n", "")


SPARSE = "fd = open('/tmp/f', O_RDWR | O_CREAT); ftruncate(fd, 1 << 40); view = mmap.mmap(fd, 0)\n"
FILL = """
def fill():
    out, total = open('/tmp/rest', O_WRONLY | O_CREAT), 0
    try:
        while True:
            total += write(out, bytes(M))
    except OSError:
        return round(total / M)
"""


@pytest.mark.parametrize("fd", ["open('/tmp/f', O_RDWR | O_CREAT)", "memfd_create('')",
                                "open('/dev/shm/f', O_RDWR | O_CREAT)"])
def test_holes_cost_nothing(cordon_once: Any, fd: str) -> None:
    script = f"""
fd = {fd}
pwrite(fd, b'a', 40000)
ftruncate(fd, 1 << 40)
view, anonymous = mmap.mmap(fd, 0), mmap.mmap(-1, 1 << 36)
view[1 << 39] = anonymous[-1] = 1
ftruncate(fd, 1 << 41)
pwrite(fd, b'b', 1 << 40)
print(view[40000], fstat(fd).st_blocks)"""

    result = python(cordon_once, script, "-m", "128m", "--disk", "1m")

    assert (result.stdout, result.stderr) == ("97 24\n", "")


def test_touched_pages_leave_less_room_for_writes(cordon_once: Any) -> None:
    script = SPARSE + FILL + "view[:12 * M] = b'x' * (12 * M); print(fill())"

    assert python(cordon_once, script, "--disk", "16m").stdout == "4\n"


def test_writes_and_reservations_in_a_mapped_file_stop_at_the_limit(cordon_once: Any) -> None:
    script = SPARSE + FILL + """
for call in lambda: posix_fallocate(fd, M, 99 * M), lambda: posix_fallocate(fd, M, 2 * M):
    try:
        print(call())
    except OSError as error:
        print(error.strerror)
print(fill(), pwrite(fd, bytes(2 * M), M) // M, pwrite(fd, bytes(3 * M), M) // M)"""

    assert python(cordon_once, script, "--disk", "8m").stdout.splitlines() == [
        "No space left on device", "None", "6 2 2"]


@pytest.mark.parametrize("limit", [("--disk", "8m"), ("--tmpfs", "/tmp:size=8m")])
def test_a_process_that_stores_past_the_limit_dies(cordon_once: Any, limit: tuple[str]) -> None:
    script = SPARSE + """
if not fork():
    for at in range(0, 64 * M, 4096):
        view[at] = 1
    read(pipe()[0], 1)
print(wait()[1])"""

    assert python(cordon_once, script, *limit).stdout == f"{signal.SIGBUS.value}\n"


@pytest.mark.parametrize("unmap, room", [("view.close()", 16), ("", 4)])
def test_a_removed_file_is_charged_only_while_mapped(cordon_once: Any, unmap: str,
                                                     room: int) -> None:
    script = SPARSE + FILL + f"""
view[:12 * M] = b'x' * (12 * M)
close(fd)
unlink('/tmp/f')
{unmap}
print(fill())"""

    assert python(cordon_once, script, "--disk", "16m").stdout == f"{room}\n"


@pytest.mark.parametrize("size", [8192, 1 << 36])
def test_a_file_that_is_written_through_follows_the_host_after_munmap(cordon_once: Any,
                                                                      size: int) -> None:
    file = cordon_once.scratch / "f"
    with file.open("wb", buffering=0) as host:
        host.truncate(size)
        guest = Writer(cordon_once.start("-m", "128m", "-v", f"{file.parent}:/v:through", "-w/v",
                                         *PYTHON))
        guest("(fd := open('f', O_RDWR)), (view := mmap.mmap(fd, 0)), view.write(b'g'),"
              "view.flush(), view.close()")
        host.seek(1)
        host.write(b"host")

    guest.comes_to("pread(fd, 5, 0)", b"ghost")
    guest("pwrite(fd, b'G', 0)")
    guest.end()

    with file.open("rb") as host:
        assert host.read(5) == b"Ghost"


def test_unmapped_shared_memory_does_not_count_against_the_limit(cordon_once: Any) -> None:
    script = """
for flags in mmap.MAP_SHARED, mmap.MAP_PRIVATE:
    with mmap.mmap(-1, 90 * M, flags) as view:
        for at in range(0, len(view), 4096):
            view[at] = 1
        for _ in range(3):
            system(':')
print('alive')"""

    assert python(cordon_once, script, "-m", "128m").stdout == "alive\n"
