"""The caller's standard streams, of every kind, behave inside as they would outside."""

import ctypes
import fcntl
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

PYTHON = ["/usr/bin/python3", "-ISc"]


@pytest.fixture
def box(cordon_as_each_user):
    """As another user, cordon cannot reopen the test's pipes, and has to share them."""
    return cordon_as_each_user


@pytest.fixture(params=["pipe", "fifo", "socket"])
def channel(request, tmp_path):
    """The reading and the writing end of a stream."""
    if request.param == "pipe":
        ends = os.pipe()
    elif request.param == "socket":
        ends = [end.detach() for end in socket.socketpair()]
    else:
        os.mkfifo(tmp_path / "fifo", 0o600)
        ends = [os.open(tmp_path / "fifo", mode) for mode in (os.O_NONBLOCK, os.O_WRONLY)]
        os.set_blocking(ends[0], True)
    with open(ends[0], "rb", 0) as reader, open(ends[1], "wb", 0) as writer:
        yield reader, writer


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file").write_text("0123456789")
    return tmp_path / "file"


def test_stream_is_read_no_further_than_asked(box, channel):
    reader, writer = channel
    writer.write(b"abcdef")
    assert box.output("sh", "-c", "true; head -c3", stdin=reader) == "abc"
    assert reader.read(9) == b"def"
    assert os.get_blocking(reader.fileno())


def test_stream_that_ended_before_the_run_polls_as_ended(box, channel):
    reader, writer = channel
    writer.close()
    code = "import os, select; select.select([0], [], []); print(os.read(0, 1))"
    assert box.output(*PYTHON, code, stdin=reader) == "b''\n"


def test_bulk_data_passes_unchanged(box):
    data = bytes(range(251)) * 20000
    assert box.output("cat", input=data, text=False) == data


def rings_of_children(pid):
    """The fdinfo of each io_uring that a child of this process holds."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    links = [link for child in children for link in Path(f"/proc/{child}/fd").iterdir()]
    rings = [link for link in links if "io_uring" in os.readlink(link)]
    return [(ring.parents[1] / "fdinfo" / ring.name).read_text() for ring in rings]


def test_another_users_pipes_go_through_io_uring(cordon_once):
    setup_call, bad_address = 425, 14
    libc = ctypes.CDLL(None, use_errno=True)
    libc.syscall(setup_call, 1, None)
    if os.geteuid() != 0 or ctypes.get_errno() != bad_address:
        pytest.skip("needs root, to be two users, and io_uring")
    stage, data = cordon_once.stage, bytes(range(251)) * 20000
    command = [stage.program("tests/unprivileged"), stage.cordon, "run", "cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, bufsize=0, cwd="/", env={}, **pipes) as process:
        process.stdin.write(b"x")
        assert process.stdout.read(1) == b"x"
        [ring] = rings_of_children(process.pid)
        assert process.communicate(data, timeout=60)[0] == data
    assert int(re.search(r"SqTail:\s*(\d+)", ring)[1]) >= 2


def test_order_is_kept_and_nothing_is_lost_at_exit(box, channel):
    reader, writer = channel
    script = "for i in $(seq 300); do echo $i; echo e$i >&2; done; seq 50000"
    process = box.start("sh", "-c", script, stdout=writer, stderr=writer)
    writer.close()
    expected = box.native("sh", "-c", script, stderr=subprocess.STDOUT).stdout
    assert reader.readall().decode() == expected
    assert process.wait(30) == 0


def test_stalled_stdout_stalls_no_other_guest(box, channel):
    script = """
        yes &
        until grep -q '^State:.S' /proc/$!/status && grep -q yes /proc/$!/comm; do :; done
        read line; echo $line >&2; read line
    """
    process = box.start("sh", "-c", script, stdout=channel[1])
    process.stdin.write("alive\n")
    process.stdin.flush()
    assert process.stderr.readline() == "alive\n"
    assert os.get_blocking(channel[1].fileno())


def test_guest_nonblocking_mode_stays_inside(box, channel):
    code = """import os
os.set_blocking(0, False)
try: os.read(0, 1)
except BlockingIOError: print("again")"""
    assert box.output(*PYTHON, code, stdin=channel[0]) == "again\n"
    assert os.get_blocking(channel[0].fileno())


def test_reader_that_left_raises_sigpipe(box, channel):
    reader, writer = channel
    reader.close()
    assert box.run("yes", stdout=writer).returncode == 128 + signal.SIGPIPE
    assert "Broken pipe" in box.run("sh", "-c", "trap '' PIPE; yes", stdout=writer).stderr


def test_host_write_error_reaches_the_guest(box):
    with open("/dev/full", "w") as full:
        assert "No space left" in box.run("/bin/echo", "x", stdout=full).stderr


def test_file_is_read_from_its_offset_and_left_at_the_next_byte(box, file):
    with open(file, "rb", 0) as stdin:
        stdin.seek(2)
        assert box.output("head", "-c3", stdin=stdin) == "234"
        assert box.output("cat", "/dev/stdin", stdin=stdin) == "0123456789"
        assert stdin.tell() == 5


@pytest.mark.parametrize("mode, expected", [("r+b", "01abc56789!"), ("ab", "0123456789abc")])
def test_file_is_written_at_its_offset(box, file, mode, expected):
    code = r"""import fcntl, os
os.write(1, b"a"); os.write(2, b"b"); os.write(1, b"c")
if not fcntl.fcntl(1, fcntl.F_GETFL) & os.O_APPEND: os.pwrite(1, b"!", 10)"""
    with open(file, mode, 0) as out:
        out.seek(2)
        assert box.run(*PYTHON, code, stdout=out, stderr=out).returncode == 0
    assert file.read_text() == expected


PROBE = """import fcntl, mmap, os, socket, stat, termios
def attempt(call):
    try: return call()
    except (OSError, ValueError) as error: return repr(error)
status = os.fstat(0)
print(stat.filemode(status.st_mode), status.st_size, status.st_rdev, os.isatty(0))
print(fcntl.fcntl(0, fcntl.F_GETFL))
print(attempt(lambda: os.lseek(0, 0, os.SEEK_CUR)), attempt(lambda: os.pread(0, 2, 0)))
print(attempt(lambda: fcntl.ioctl(0, termios.FIONREAD, bytes(4))))
print(attempt(lambda: fcntl.fcntl(0, fcntl.F_GETPIPE_SZ)))
print(attempt(lambda: mmap.mmap(0, 0, prot=mmap.PROT_READ)[:]))
print(attempt(lambda: socket.socket(fileno=os.dup(0)).recv(2, socket.MSG_PEEK)))"""


def assert_probed_as_natively(box, stdin):
    native = box.native(*PYTHON, PROBE, stdin=stdin)
    assert native.returncode == 0, native.stderr
    assert box.output(*PYTHON, PROBE, stdin=stdin) == native.stdout


def test_streams_describe_themselves_as_natively(box, channel):
    channel[1].write(b"waiting")
    assert_probed_as_natively(box, channel[0])


def test_files_describe_themselves_as_natively(box, file):
    for path in (file, "/dev/null"):
        with open(path, "rb", 0) as stdin:
            stdin.seek(3)
            assert_probed_as_natively(box, stdin)


def test_streams_can_be_reopened(box):
    script = "cat /dev/stdin >/dev/stdout; echo two >/proc/self/fd/1; echo three >>/dev/stderr"
    result = box.run("sh", "-c", script, input="one\n")
    assert (result.stdout, result.stderr) == ("one\ntwo\n", "three\n")


def test_reopening_grants_no_more_than_the_caller_did(box, file):
    file.chmod(0o666)
    with open(file) as stdin:
        assert "denied" in box.run("sh", "-c", "echo x >/dev/stdin", stdin=stdin).stderr
    with open(file, "a") as stdout:
        result = box.run("sh", "-c", ": >/dev/stdout; cat /dev/fd/1", stdout=stdout)
    assert "denied" in result.stderr
    assert file.read_text() == "0123456789"


def test_closed_stream_stays_closed(box):
    result = box.run("cat", preexec_fn=lambda: os.close(0))
    assert "Bad file descriptor" in result.stderr


def test_splice_from_stdin_to_stdout(box):
    code = "import os\nwhile os.splice(0, 1, 1 << 20): pass"
    data = bytes(range(251)) * 2000
    assert box.output(*PYTHON, code, input=data, text=False) == data


def test_node_talks_over_sockets(cordon_once):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"echo")
        ours.shutdown(socket.SHUT_WR)
        code = "process.stdin.pipe(process.stdout)"
        result = cordon_once.run("node", "-e", code, stdin=theirs, stdout=theirs)
        assert result.returncode == 0, result.stderr
        assert ours.recv(9) == b"echo"
        assert not fcntl.fcntl(theirs, fcntl.F_GETFL) & os.O_NONBLOCK


def test_closing_stdout_ends_it_while_the_run_goes_on(box, channel):
    reader, writer = channel
    process = box.start("sh", "-c", "echo last; exec >&-; read -r line", stdout=writer)
    writer.close()
    assert reader.readall() == b"last\n"
    assert process.poll() is None


def test_closing_stdin_breaks_it_while_the_run_goes_on(box, channel):
    reader, writer = channel
    process = box.start("sh", "-c", "exec <&-; sleep 20", stdin=reader)
    reader.close()
    with pytest.raises(ConnectionError):
        while True:
            writer.write(b"x" * 4096)
    assert process.poll() is None


def test_stream_is_named_in_proc_by_its_inode(box, channel):
    reader, _ = channel
    name = box.output("readlink", "/proc/self/fd/0", stdin=reader)
    assert re.fullmatch(rf"(pipe|socket):\[{os.fstat(reader.fileno()).st_ino}\]\n", name)


def test_resolving_dev_stdin_of_a_file_does_not_loop(box, file):
    with file.open() as stdin:
        assert box.output("realpath", "/dev/stdin", stdin=stdin) == "/stdin (deleted)\n"
