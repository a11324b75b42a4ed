"""--audit: complete, in order, and JSON whatever the guest does."""

import collections
import json
import os
import re
import resource
import select
import socket

import pytest

from harness.servers import tcp_server


def events(cordon, *kinds):
    """Without their times. All of them, if no kind is named."""
    lines = [json.loads(line) for line in (cordon.scratch / "log").read_text("ascii").splitlines()]
    for line in lines:
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", line.pop("time"))
    return [line for line in lines if not kinds or line["event"] in kinds]


def original_bytes(text):
    """As docs/oversight.md tells it."""
    return re.sub(b"\xef\xbf\xbd(..)", lambda m: bytes.fromhex(m[1].decode()), text.encode())


@pytest.fixture
def share(request):
    cordon = request.getfixturevalue(next(n for n in request.fixturenames if "cordon" in n))
    (cordon.scratch / "share").mkdir()
    (cordon.scratch / "share/data").write_text("data\n")
    return f"--volume={cordon.own(cordon.scratch / 'share')}:/share"


def test_a_run_from_start_to_end(cordon, share):
    script = "cat data > copy; cat missing /etc/passwd > /tmp/other; id; kill -9 $$"
    cordon.run("--audit=log", "--deny-exec=id", share, "-w/share", "/bin/sh", "-c", script)
    where = {"cwd": "/share"}
    cat = {"event": "exec", "path": "/usr/bin/cat", "program": "/usr/bin/cat", **where}
    assert events(cordon) == [
        {"event": "start", "version": 1},
        {"event": "exec", "pid": 2, "path": "/bin/sh", "program": "/usr/bin/dash",
         "argv": ["/bin/sh", "-c", script], **where},
        {"event": "open", "pid": 2, "path": "/share/copy", "access": "write"},
        {**cat, "pid": 3, "argv": ["cat", "data"]},
        {"event": "open", "pid": 3, "path": "/share/data", "access": "read"},
        {"event": "exit", "pid": 3, "exit_code": 0},
        {**cat, "pid": 4, "argv": ["cat", "missing", "/etc/passwd"]},
        {"event": "exit", "pid": 4, "exit_code": 1},
        {"event": "refusal", "kind": "exec", "pid": 5, "path": "/usr/bin/id", "argv": ["id"],
         "program": "/usr/bin/id", "rule": "id", "reason": "--deny-exec 'id' forbids it", **where},
        {"event": "exit", "pid": 5, "exit_code": 126},
        {"event": "exit", "pid": 2, "signal": 9},
        {"event": "end", "outcome": "signaled", "exit_code": 137},
    ]
    assert (cordon.scratch / "log").stat().st_mode & 0o777 == 0o600


def test_every_open_is_logged_however_hot_and_by_whatever_route(cordon, share):
    cordon.output("--audit=log", share, "python3", "-Sc", """if True:
        import os
        os.symlink("/share/data", "/tmp/link")
        handle, parent = os.open("/share/data", os.O_PATH), os.open("/share", os.O_PATH)
        for _ in range(200):
            for path in "/share/data", "/tmp/link", "data", f"/proc/self/fd/{handle}":
                os.stat(path, dir_fd=parent)
                fd = os.open(path, os.O_RDONLY, dir_fd=None if path[0] == "/" else parent)
                assert os.read(fd, 9) == b"data\\n"
                os.close(fd)
            os.close(os.open("/share/new", os.O_WRONLY | os.O_CREAT))
            os.listdir("/share")""")
    assert collections.Counter((e["path"], e["access"]) for e in events(cordon, "open")) == {
        ("/share/data", "read"): 800, ("/share/new", "write"): 200, ("/share", "read"): 200}


def test_a_sweep_logs_each_file_that_was_opened_and_no_other(cordon, share):
    """Without a log, the sentry opens the next files of a sweep before it is asked to."""
    for number in range(100):
        (cordon.scratch / f"share/{number}").write_text("text")
    opened = cordon.output("--audit=log", share, "python3", "-Sc", """if True:
        import os
        for entry in list(os.scandir("/share"))[:60] * 2:
            fd = os.open(entry.path, os.O_RDONLY)
            os.read(fd, 9), os.close(fd), print(entry.path)""").split()
    assert [event["path"] for event in events(cordon, "open")] == ["/share", *opened]


def test_a_chroot_changes_no_path_in_the_log_or_before_the_rules(cordon_once, share):
    options = ["--audit=log", "--deny-exec=/share/tool", "-u0", share]
    cordon_once.run(*options, "python3", "-Sc", """if True:
        import os, shutil
        shutil.copy("/bin/busybox", "/share/tool")
        os.chdir("/share")
        os.chroot(".")
        open("/data")
        os.execv("/tool", ["true"])""")
    assert events(cordon_once, "open")[-1]["path"] == "/share/data"
    [refusal] = events(cordon_once, "refusal")
    assert (refusal["program"], refusal["cwd"]) == ("/share/tool", "/share")


def test_a_refused_open_is_logged(cordon_once, share):
    cordon_once.run("--audit=log", share + ":ro", "sh", "-c", "echo > /share/data")
    [refusal] = events(cordon_once, "refusal", "open")
    assert (refusal["kind"], refusal["path"], refusal["access"]) == ("open", "/share/data", "write")


def test_an_attempt_on_a_secret_is_logged(cordon, share):
    (cordon.scratch / "share/.env").write_text("DECOY=1\n")
    cordon.run("--audit=log", share, "cat", *["/share/.env"] * 5)
    assert [(event["event"], event["path"]) for event in events(cordon, "refusal", "open")] == [
        ("refusal", "/share/.env")] * 5


def test_any_bytes_can_be_had_back(cordon_once, share):
    names = [bytes(range(1, 47)) + bytes(range(48, 256)), b'"}\n{"event": "end"}', b"\xed\xa0\x80",
             "é\u2028😀".encode(), "\ufffdff".encode(), b"\xc0\xaf", b"\xf0\x9f"]
    words = [os.fsdecode(name) for name in names]
    cordon_once.output("--audit=log", share, "-w/share", "touch", *words, *["x" * 200] * 1000,
                       errors="replace")
    [command] = events(cordon_once, "exec")
    assert [original_bytes(word) for word in command["argv"][1:]] == names + [b"x" * 200] * 1000
    assert command["argv"][4] == "é\u2028😀"
    opened = [original_bytes(event["path"]) for event in events(cordon_once, "open")]
    assert opened[:len(names)] == [b"/share/" + name for name in names]


def test_the_network_is_logged(cordon_once):
    with tcp_server(lambda peer: None) as server:
        script = "".join(f"cat </dev/tcp/{host}/{server.port};" for host in ("a.test", "b.test"))
        cordon_once.run("--audit=log", "--add-host=a.test:127.0.0.1", "--add-host=b.test:127.0.0.1",
                        "--allow=a.test", "--ask-net", "--approver=false", "bash", "-c", script)
    refused = {"kind": "connect", "host": "b.test", "port": server.port}
    assert events(cordon_once, "connect", "approval", "refusal") == [
        {"event": "connect", "host": "a.test", "port": server.port, "address": "127.0.0.1"},
        {"event": "approval", "answer": "no", "by": "approver", "request": refused},
        {"event": "refusal", **refused, "reason": "the approver said no"},
    ]
    assert {event["host"] for event in events(cordon_once, "lookup")} == {"a.test", "b.test"}


@pytest.mark.parametrize("option, script, limit", [
    ("--pids-limit=2", "sleep 9 & sleep 9 & true", "pids-limit"),
    ("--disk=1m", "head -c 2M /dev/zero > big", "disk"),
    ("--max-output=1k", "seq 1000", "output"),
    ("--timeout=100ms", "sleep 9", "timeout"),
])
def test_a_limit_that_is_hit_is_logged(cordon_once, option, script, limit):
    cordon_once.run("--audit=log", option, "sh", "-c", script)
    assert [event["limit"] for event in events(cordon_once, "limit")] == [limit]
    assert events(cordon_once)[-1]["event"] == "end"


def test_runs_append_and_a_guest_that_shares_the_log_cannot_change_it(cordon_once):
    for _ in range(2):
        cordon_once.output("--audit=log", "--workspace=.", "sh", "-c", "echo forged > log")
    assert [e["event"] for e in events(cordon_once)] == ["start", "exec", "open", "exit", "end"] * 2


def test_nothing_runs_without_its_log(cordon_once):
    for path in "missing/log", "/dev/full":
        result = cordon_once.run("--audit", path, "echo", "ran")
        assert (result.returncode, result.stdout) == (125, "")
        assert result.stderr.startswith(f"cordon: --audit {path}: ")


def test_a_log_that_fills_up_ends_the_run_and_stays_whole(cordon_once, share):
    script = "echo ready; read go; for n in $(seq 1000); do : </share/data; done; sleep 9"
    run = cordon_once.start("--audit=log", share, "sh", "-c", script)
    assert run.stdout.readline() == "ready\n"
    resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (5000, 5000))
    assert "the run was ended" in run.communicate("\n", timeout=30)[1]
    assert run.returncode == 125 and events(cordon_once)[-1]["event"] == "open"


def test_a_log_that_fills_up_at_a_connection_ends_the_run_without_it(cordon_once):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        run = cordon_once.start(
            "--audit=log", f"--allow=host.cordon.internal:{port}", "python3", "-uc",
            f"import socket; to = socket.gethostbyname('host.cordon.internal'), {port};"
            "print('ready'); input(); socket.socket().connect(to)")
        assert run.stdout.readline() == "ready\n"
        size = (cordon_once.scratch / "log").stat().st_size
        resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (size, size))
        # cordon-net awaits the answer to its call, and would be given 30 s to finish.
        assert "the run was ended" in run.communicate("\n", timeout=25)[1]
        assert run.returncode == 125 and events(cordon_once)[-1]["event"] == "lookup"
        assert not select.select([server], [], [], 0)[0]


def test_a_reader_that_stalls_does_not_lift_the_time_limit(cordon_once, share):
    result = cordon_once.start("--audit=/dev/stdout", "--timeout=300ms", share, "sh", "-c",
                               "while : </share/data; do :; done")
    assert result.wait(timeout=30) in (124, 125)
    assert json.loads(result.stdout.readline())["event"] == "start"


def test_a_live_sandbox_is_logged(cordon_once, share, start_box):
    box = start_box("--audit=log", share)
    assert cordon_once.command("exec", box, "cat", "/share/data").stdout == "data\n"
    cordon_once.command("cp", f"{box}:/share/data", "copy")
    cordon_once.command("stop", box)
    log = events(cordon_once)
    assert [event["event"] for event in log] == ["start", "exec", "open", "exit", "open", "end"]
    assert (log[2]["pid"], log[4]["pid"]) == (log[1]["pid"], 0)
    assert (log[1]["argv"], log[2]["path"]) == (["cat", "/share/data"], "/share/data")
