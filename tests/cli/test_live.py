"""Live sandboxes: the commands, and the protocol under them."""

import errno
import json
import os
import pty
import signal
import stat
import subprocess

import pytest

from harness.driver import Cordon
from harness.live import Box, eventually, replies, with_lying_sentry
from harness.walls import children, read_proc, sentry_of


@pytest.fixture
def box(cordon_once):
    return Box(cordon_once)


def test_files_and_processes_last_across_commands(cordon):
    box = Box(cordon)
    box.sh("echo kept > /tmp/note; sleep 100 >/dev/null 2>&1 &")
    assert box.sh("cat /tmp/note") == "kept\n"
    eventually(lambda: box.programs() == ["sleep"])
    result = box.exec("sh", "-c", "tr a-z A-Z; echo err >&2; exit 7", input="in\n")
    assert (result.returncode, result.stdout, result.stderr) == (7, "IN\n", "err\n")
    assert cordon.command("stop", "box").returncode == 0
    assert box.warden.wait() == 0 and not box.path.exists()


def test_output_that_is_lost_is_a_failure(cordon_once):
    box = Box(cordon_once)
    with open("/dev/full", "w") as full:
        client = box.spawn("exec", "box", "echo", "lost", stdout=full)
    assert client.wait() == 125 and "No space left" in client.stderr.read()


def test_start_returns_once_it_is_ready_and_holds_none_of_the_callers_streams(cordon_as_each_user):
    cordon = cordon_as_each_user
    cordon.env["CORDON_RUNTIME_DIR"] = str(cordon.scratch / ("long" * 40))
    name = cordon.command("start", "--timeout=1m", f"--die-with={os.getpid()}").stdout.strip()
    assert cordon.command("exec", name, "echo", "hi").stdout == "hi\n"
    assert cordon.command("ls").stdout.splitlines()[1].split()[:2] == [name, "running"]
    taken = cordon.command("start", "--name", name)
    assert taken.returncode == 125 and "there is already a sandbox" in taken.stderr
    assert cordon.command("stop", name).returncode == 0
    assert len(cordon.command("ls").stdout.splitlines()) == 1


@pytest.mark.parametrize("args, status, complaint", [
    (["exec", "box", "nonesuch"], 127, "nonesuch: not found"),
    (["exec", "box", "/etc"], 126, "cannot execute"),
    (["exec", "box", "sh", "-c", "kill -TERM $$"], 143, ""),
    (["exec", "-w", "/nowhere", "box", "true"], 125, "there is no directory /nowhere"),
    (["exec", "-u", "nonesuch", "box", "true"], 125, "there is no user nonesuch"),
    (["exec", "other", "true"], 125, "there is no sandbox other"),
    (["exec", "box"], 125, "needs a sandbox and a program"),
    (["start", "--name=../x"], 125, "--name takes"),
    (["start", "true"], 125, "start takes no program"),
    (["start", "--workspace=/nowhere"], 125, "/nowhere"),
    (["extend", "box", "soon"], 125, "needs a time"),
])
def test_failures_have_the_statuses_of_run(box, args, status, complaint):
    result = box.cordon.command(*args)
    assert result.returncode == status and complaint in result.stderr


def test_exec_takes_a_user_a_directory_and_variables(cordon_once):
    box = Box(cordon_once, "-e", "A=start", "-e", "B=start")
    flags = ["-u", "12:34", "-w", "/tmp", "-e", "B=exec", "-e", "C"]
    shown = box.sh("echo $(id -u) $(id -g) $PWD $A $B $C", flags, env={"C": "caller"})
    assert shown == "12 34 /tmp start exec caller\n"


def test_several_commands_run_at_once(box):
    box.sh("mkfifo /tmp/meet")
    readers = [box.spawn("exec", "box", "sh", "-c", "echo up; head -c1 <>/tmp/meet") for _ in "abc"]
    assert [reader.stdout.readline() for reader in readers] == ["up\n"] * 3
    writer = box.spawn("exec", "box", "sh", "-c", "exec 3<>/tmp/meet; printf xxx >&3; cat")
    assert [reader.stdout.read() for reader in readers] == ["x"] * 3
    assert writer.communicate("")[0] == ""


def test_large_streams_arrive_whole(box):
    data = os.urandom(3 << 20)
    assert box.exec("cat", input=data, text=False).stdout == data


def test_exec_passes_signals_on_and_takes_its_group_along(box):
    client = box.spawn("exec", "box", "sh", "-c",
                       "trap 'echo heard' USR1; sleep 100 & echo up; wait; wait")
    assert client.stdout.readline() == "up\n"
    client.send_signal(signal.SIGUSR1)
    assert client.stdout.readline() == "heard\n"
    client.kill()
    eventually(lambda: box.programs() == [])


def test_a_detached_command_outlives_its_client(box):
    pid = int(box.exec("sleep", "100", flags=["-d"]).stdout)
    assert box.sh(f"cat /proc/{pid}/comm") == "sleep\n"


def test_a_terminal_follows_the_callers(box):
    master, slave = pty.openpty()
    subprocess.run(["stty", "rows", "11", "cols", "33"], stdin=slave, check=True)
    script = "trap 'stty size; exit 5' WINCH; stty size; read line; echo got $line; " \
             "while :; do sleep 100 & wait; done"
    client = box.spawn("exec", "box", "sh", "-c", script, stdin=slave, stdout=slave)
    with open(master) as screen:
        assert screen.readline() == "11 33\n"
        os.write(master, b"typed\r")
        assert [screen.readline(), screen.readline()] == ["typed\n", "got typed\n"]
        subprocess.run(["stty", "rows", "22"], stdin=slave, check=True)
        client.send_signal(signal.SIGWINCH)
        assert screen.readline() == "22 33\n"
        assert client.wait() == 5
        assert b"-icanon" not in subprocess.check_output(["stty", "-a"], stdin=slave)
    os.close(slave)


def test_the_lifetime_can_be_extended_and_cut_short(cordon_once):
    box = Box(cordon_once, "--timeout=100")
    cordon_once.command("extend", "box", "1h")
    assert 3_500_000 < int(box.ask(op="info")[0]["left_ms"]) <= 3_600_000
    client = box.spawn("exec", "box", "sh", "-c", "echo up; sleep 100")
    assert client.stdout.readline() == "up\n"
    cordon_once.command("extend", "box", "0.001")
    assert client.wait() == box.warden.wait() == 124
    assert "out of time" in client.stderr.read()


def test_limits_hold_for_commands(cordon_once):
    box = Box(cordon_once, "--max-output=10k")
    result = box.exec("head", "-c1m", "/dev/zero")
    assert result.returncode == 137 and len(result.stdout) <= 10240
    assert "--max-output" in result.stderr


def test_rules_and_the_audit_log_hold_for_commands(cordon_once):
    box = Box(cordon_once, "--deny-exec=touch*", "--audit=log")
    assert box.exec("touch", "/tmp/a").returncode == 126
    assert box.exec("sh", "-c", "touch /tmp/a").returncode == 126
    assert box.sh("ls /tmp") == ""
    cordon_once.command("stop", "box")
    events = map(json.loads, (cordon_once.scratch / "log").read_text().splitlines())
    assert ["sh", "-c", "ls /tmp"] in [event.get("argv") for event in events]


def test_pause_freezes_it(box):
    box.exec("sleep", "100", flags=["-d"])
    box.cordon.command("pause", "box")
    assert "paused" in box.exec("true").stderr
    guests = children(sentry_of(box.warden.pid))
    eventually(lambda: all("\nState:\tT" in read_proc(f"/proc/{pid}/status") for pid in guests))
    box.cordon.command("unpause", "box")
    assert box.programs() == ["sleep"]


def test_it_dies_with_its_owner(cordon_once):
    owner = cordon_once.spawn(["cat"])
    box = Box(cordon_once, f"--die-with={owner.pid}")
    owner.kill()
    assert box.warden.wait(30) == 0


def test_the_name_of_a_killed_warden_is_free_again(box):
    box.warden.kill()
    box.warden.wait()
    assert "there is no sandbox box" in box.exec("true").stderr
    assert Box(box.cordon).sh("echo again") == "again\n"


def test_only_the_owner_can_connect(box, stage):
    assert stat.S_IMODE(box.path.stat().st_mode) == 0o600
    assert stat.S_IMODE(box.path.parent.stat().st_mode) == 0o700
    box.path.parent.chmod(0o777)
    assert "is not yours alone" in box.cordon.command("start").stderr
    if os.geteuid() == 0:  # the warden checks the peer, whatever the modes say
        box.path.chmod(0o666)
        script = ("import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]);"
                  "print(s.recv(9))")
        stranger = Cordon(stage, unprivileged=True, fast_paths=True)
        assert stranger.native("python3", "-Sc", script, box.path).stdout == "b''\n"


def test_a_guest_cannot_reach_the_socket_of_its_own_sandbox(cordon_once):
    box = Box(cordon_once, "--workspace=.", f"-v{cordon_once.stage.cordon}:/cordon")
    result = box.exec("/cordon", "extend", "./run/box", "1h")
    assert result.returncode == 125 and "left_ms" not in box.ask(op="info")[0]


@pytest.mark.parametrize("fields, error", [
    ({"cordon": 2, "op": "info"}, errno.EPROTONOSUPPORT),
    ({"op": "nonesuch"}, errno.EOPNOTSUPP),
    ({}, errno.EOPNOTSUPP),
    ({"op": "exec"}, errno.EINVAL),
    ({"op": "exec", "arg": "true", "stdout": 3}, errno.EBADF),
    ({"op": "exec", "arg": "true", "terminal": 1}, errno.EBADF),
    ({"op": "timeout", "ms": -1}, errno.EINVAL),
    ({"op": "timeout", "ms": 2**63 - 1}, errno.EINVAL),
    ({"op": "signal", "pid": 99, "signal": 9}, errno.ESRCH),
    ({"op": "signal", "pid": -1, "signal": 999}, errno.EINVAL),
    ({"op": "resize", "pid": 1}, errno.ESRCH),
    ({"op": "read", "path": "/etc/passwd"}, errno.EBADF),
    ({"op": "read", "path": "/dev/zero", "stdout": 0}, errno.EINVAL),
    ({"op": "stat", "path": "x" * 100_000}, errno.ENAMETOOLONG),
    ({"op": "list", "path": "/etc/passwd"}, errno.ENOTDIR),
    ({"op": "mkdir", "path": "/proc/x/y", "parents": 1}, None),
    ({"op": "list", "path": "/proc/self/fd"}, None),
    ({"op": "stat", "path": "/proc/self/exe", "follow": 1}, None),
])
def test_bad_requests_are_refused(box, fields, error):
    (reply,) = box.ask(**fields)
    assert int(reply["errno"]) == (error or int(reply["errno"])) != 0
    assert "size" in box.ask(op="stat", path="/")[0]


def test_a_request_may_dribble_stall_or_overflow(box):
    with box.send(b"cordon=1\0op=in") as slow, box.send(b"\0\0") as empty:
        assert replies(empty)[0]["errno"] == str(errno.EPROTONOSUPPORT)
        with box.send(b"x" * (2 << 20) + b"x") as large:
            assert replies(large)[0]["errno"] == str(errno.E2BIG)
        slow.sendall(b"fo\0")
        assert box.sh("echo served") == "served\n"
        slow.sendall(b"\0")
        assert replies(slow)[0]["name"] == "box"


def test_the_sentry_is_given_no_descriptor_but_a_pipe(box):
    decoy = box.cordon.scratch / "decoy"
    decoy.write_text("whole")
    for path, mode in (decoy, os.O_RDWR), (decoy.parent, os.O_RDONLY), ("/dev/ptmx", os.O_RDWR):
        fd = os.open(path, mode | os.O_NOCTTY)
        (reply,) = box.ask([fd], op="exec", arg="echo", stdout=0)
        os.close(fd)
        assert reply["message"] == "a sandbox is given no descriptor but a pipe"
    assert decoy.read_text() == "whole"


def test_requests_leak_no_descriptor(box):
    def use():
        reader, writer = os.pipe()
        for fields in ({"op": "exec", "arg": "true"}, {"op": "exec", "arg": "nonesuch"},
                       {"op": "read", "path": "/etc/passwd"}, {"op": "info"}):
            box.ask([writer] * 6, stdout=0, **fields)
        box.send(b"cordon=1\0op=exec\0arg=cat\0stdin=0\0\0", [reader]).close()
        os.close(reader)
        os.close(writer)

    def held():
        return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in (warden, sentry_of(warden)))

    box.sh("true")
    warden = box.warden.pid
    before = held()
    for _ in range(40):
        use()
    eventually(lambda: held() < before + 30 and box.programs() == [])


@pytest.mark.parametrize("lie, expected", [
    ("La=1||cordon=1|exit=0|", [{"errno": str(errno.EBADMSG)}]),
    ("L|a=1|", [{"errno": str(errno.EBADMSG)}]),
    ("La=1", [{"errno": str(errno.EBADMSG)}]),
    ("Ma=1|;L|b=2|", [{"errno": str(errno.EBADMSG)}]),
    ("F;L|", [{"errno": str(errno.EMSGSIZE)}]),
    ("Ia=1|;Ia=2|;Ia=3|;La=4|", [{"a": "1"}, {"a": "2"}]),
    ("La=1|;La=2|", [{"a": "1"}]),
])
def test_a_lying_sentry_cannot_break_the_framing(cordon_once, lie, expected):
    box = Box(with_lying_sentry(cordon_once))
    box.ask(op="symlink", path="/tmp/link", target=f"lie:{lie}")
    assert box.ask(op="stat", path="/tmp/link") == [{"cordon": "1", **each} for each in expected]
    assert box.sh("echo served") == "served\n"


def test_names_from_the_sandbox_stay_text(box):
    box.sh(r"name=$(printf '/tmp/a\033[2Jb'); cp /bin/sleep $name; $name 100 >/dev/null 2>&1 &")
    eventually(lambda: box.programs() == ["a?[2Jb"])


def test_a_new_command_sees_the_hosts_changes_at_once(cordon_once, start_box):
    work = cordon_once.scratch / "work"
    work.mkdir()
    box = start_box("--workspace", work)
    for size in range(1, 6):
        assert cordon_once.command("exec", box, "test", "-e", size).returncode == 1
        for name in (str(size), "grows"):
            (work / name).write_bytes(bytes(size))
        seen = cordon_once.command("exec", box, "sh", "-c", f"test -e {size} && stat -c %s grows")
        assert seen.stdout == f"{size}\n"
