"""Command rules, and questions for an --approver. test_prompt.py has those for a terminal."""

import errno
import json
import os
import signal
import socket
import time
from pathlib import Path

import pytest

from harness.servers import tcp_server

ALONE = {"start_new_session": True}  # without the terminal of whoever runs the tests
PINS = ["--add-host=good.test:127.0.0.1", "--add-host=other.test:127.0.0.1"]


def asked(cordon):
    path = cordon.scratch / "asked"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def dial(host, port):
    return f"(exec 3<>/dev/tcp/{host}/{port} && cat <&3) 2>/dev/null || echo refused;"


@pytest.mark.parametrize("glob, command, runs", [
    ("touch", "touch a b", False),
    ("touch a", "touch a b", False),
    ("touch a", "touch ab", True),
    ("touch a", "touch b a", True),
    ("touch * -c", "touch a -c b", False),
    ("touch", "/usr/lib/../bin//touch a", False),
    ("/usr/bin/touch", "touch a", False),
    ("touch", "env nice touch a", False),
    ("touch", "exec -a innocent touch a", False),
    ("touch", "ln -s /usr/bin/touch link; ./link a", False),
    ("touch", "/bin/echo touch", True),
    ("deploy now", "echo '#!/bin/sh -e' > deploy; chmod +x deploy; ./deploy now", False),
    ("deploy now", "echo '#!/bin/sh -e' > deploy; chmod +x deploy; ./deploy later", True),
    ("dash", "echo '#!/bin/sh' > deploy; chmod +x deploy; ./deploy", False),
    ("true * last", "/bin/true $(seq 100000) last", False),
])
def test_what_a_glob_matches(cordon_once, glob, command, runs):
    result = cordon_once.run("--deny-exec", glob, "bash", "-c", command)
    assert result.returncode == (0 if runs else 126), result.stderr
    assert result.stderr.count(f"--deny-exec '{glob}' forbids it") == (not runs)


def test_each_way_to_execute_is_refused_and_the_caller_goes_on(cordon):
    code = """if True:
        import os, subprocess
        argv = ["/usr/bin/id"]
        for attempt in (lambda: subprocess.run(argv), lambda: os.posix_spawn(argv[0], argv, {}),
                        lambda: os.execve(os.open(argv[0], os.O_RDONLY), ["other"], {})):
            try:
                attempt()
            except PermissionError:
                print("refused")"""
    for rule in "--deny-exec=id", "--ask-exec=id":
        assert cordon.output(rule, "python3", "-Sc", code, **ALONE) == "refused\n" * 3


@pytest.mark.parametrize("options, reason", [
    (["--deny-exec=echo", "--ask-exec=echo", "--approver=true"], "--deny-exec 'echo' forbids it"),
    (["--ask-exec=echo", "--approver=false"], "the approver said no"),
    (["--ask-exec=echo", "--approver=echo always; kill -9 $$"], "the approver said no"),
    (["--ask-exec=echo", "--approver=/no/such/approver"], "the approver said no"),
    (["--ask-exec=echo"], "there is no terminal to ask on, and no --approver"),
])
def test_the_first_program_is_judged_too(cordon_once, options, reason):
    result = cordon_once.run(*options, "--report=report", "echo", "ran", input="y\n", **ALONE)
    assert (result.returncode, result.stdout) == (126, "")
    assert f"cordon: refused to run echo ran: {reason}\n" in result.stderr
    report = json.loads((cordon_once.scratch / "report").read_text())
    assert (report["outcome"], report["denied"]) == ("error", {"exec echo ran": 1})


def test_the_approver_gets_the_request_and_arguments_stay_text(cordon):
    words = ["$(touch planted)", "'; touch planted; '", "\x1b[2J\n"]
    printed = cordon.output("--ask-exec=printf", "--approver=cat > asked", "-w", "/tmp", "printf",
                            "%s", *words)
    assert printed == "".join(words)
    assert asked(cordon) == [{"kind": "exec", "rule": "printf", "pid": 2, "cwd": "/tmp",
                              "path": "/usr/bin/printf", "program": "/usr/bin/printf",
                              "argv": ["printf", "%s", *words]}]
    assert not (cordon.scratch / "planted").exists()


@pytest.mark.parametrize("says, questions", [
    ("true", ["a", "a", "b", "a"]),
    ("echo always", ["a", "b", "a"]),
])
def test_always_covers_the_same_command_in_the_same_directory(cordon_once, says, questions):
    cordon_once.output("--ask-exec=touch", f"--approver=cat >> asked; {says}", "sh", "-ec",
                       "touch a; touch a; touch b; cd /tmp; touch a")
    assert [request["argv"][1] for request in asked(cordon_once)] == questions


def test_only_the_asker_waits(cordon):
    gate = cordon.scratch / "gate"
    os.mkfifo(gate)
    run = cordon.start("--ask-exec=uname", "--approver=cat > asked; read word < gate", "sh", "-c",
                       "uname & head -n1; wait")
    cordon.own(gate)
    wait_for(lambda: asked(cordon))
    print("meanwhile", file=run.stdin, flush=True)
    assert run.stdout.readline() == "meanwhile\n"
    gate.write_text("go\n")
    assert run.communicate(timeout=30) == ("Linux\n", "")


def test_many_askers_each_get_their_own_answer(cordon_once):
    printed = cordon_once.output("-q", "--ask-exec=expr", "--approver=grep -q '[02468]\"]'", "sh",
                                 "-c", "for n in $(seq 20); do expr $n & done 2>/dev/null; wait")
    assert sorted(map(int, printed.split())) == list(range(2, 21, 2))


@pytest.mark.parametrize("ending", ["asker", "program", "cordon"])
def test_an_approver_does_not_outlive_its_question(cordon_once, ending):
    run = cordon_once.start("--ask-exec=uname", "--approver=echo $$ > asked; exec sleep 60", "sh",
                            "-c", "uname & read word && kill -9 $! && read word")
    wait_for(lambda: asked(cordon_once))
    if ending == "asker":
        print(file=run.stdin, flush=True)
    elif ending == "program":
        run.stdin.close()
    else:
        run.send_signal(signal.SIGKILL)
    wait_for(lambda: has_ended(asked(cordon_once)[0]))


def test_the_time_limit_holds_while_a_question_is_open(cordon_once):
    options = ["--ask-exec=true", "--approver=sleep 60", "--timeout=100ms"]
    assert cordon_once.run(*options, "true").returncode == 124


def test_connections_that_no_rule_covers_are_asked_about(cordon):
    with tcp_server(lambda peer: peer.sendall(b"hello\n")) as server:
        options = [*PINS, "--add-host=allowed.test:127.0.0.1", "--add-host=denied.test:127.0.0.1",
                   "--allow=allowed.test", "--deny=denied.test", "--ask-net",
                   "--approver=tee -a asked | grep -q good.test"]
        hosts = ["good.test", "other.test", "allowed.test", "denied.test", "good.test"]
        script = "".join(dial(host, server.port) for host in hosts)
        printed = cordon.output(*options, "bash", "-c", script)
    assert printed.split() == ["hello", "refused", "hello", "refused", "hello"]
    assert len(server.log) == 3
    assert asked(cordon) == [{"kind": "connect", "host": host, "port": server.port}
                             for host in ("good.test", "other.test", "good.test")]


def test_always_covers_one_host_and_port(cordon_once):
    with tcp_server(lambda peer: None) as one, tcp_server(lambda peer: None) as two:
        places = [("good.test", one.port), ("good.test", two.port), ("other.test", one.port)]
        cordon_once.output(*PINS, "--ask-net", "--approver=cat >> asked; echo always", "bash", "-c",
                           "".join(dial(*place) for place in places * 2))
    assert [(request["host"], request["port"]) for request in asked(cordon_once)] == places
    assert (len(one.log), len(two.log)) == (4, 2)


def test_with_nobody_to_ask_nothing_connects(cordon_once):
    with tcp_server(lambda peer: None) as server:
        result = cordon_once.run(*PINS, "--ask-net", "bash", "-c", dial("good.test", server.port),
                                 **ALONE)
    assert (result.stdout, server.log) == ("refused\n", [])
    assert "no terminal to ask on" in result.stderr


def test_rules_and_the_approver_hold_in_a_live_sandbox(cordon_once, start_box):
    box = start_box("--deny-exec=id", "--ask-exec=expr", "--approver=grep -q yes")

    def run(*command, flags=()):
        result = cordon_once.command("exec", *flags, box, *command, **ALONE)
        return result.returncode, result.stdout, "Permission denied" in result.stderr

    assert run("expr", "yes") == run("sh", "-c", "expr yes") == (0, "yes\n", False)
    for command in ["id"], ["expr", "no"], ["sh", "-c", "id"], ["sh", "-c", "expr no"]:
        assert run(*command) == (126, "", True)
    assert run("expr", "no", flags=["-t"]) == (126, "", True)


class Client:
    """One request of the protocol in docs/live.md."""

    def __init__(self, box, **fields):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(30)
            connection.connect(str(box))
            request = "".join(f"{key}={value}\0" for key, value in {"cordon": 1, **fields}.items())
            connection.sendall(request.encode() + b"\0")
            self.stream = connection.makefile("rb")

    def reply(self):
        message = b""
        while not message.endswith(b"\0\0"):
            message += self.stream.read(1) or pytest.fail("the warden hung up")
        return dict(field.split("=", 1) for field in message.decode().split("\0")[1:-2])


def test_a_client_of_a_live_sandbox_can_answer(start_box):
    box = start_box("--ask-exec=true", "-w", "/tmp")

    def command():
        client = Client(box, op="exec", arg="true")
        assert "pid" in client.reply()
        return client

    assert command().reply()["errno"] == str(errno.EACCES)
    attending = Client(box, op="attend")
    assert attending.reply() == {}
    first = command()
    question = attending.reply()
    assert (question["verb"], question["subject"]) == ("run", "/usr/bin/true (in /tmp)")
    number = int(question["question"])
    assert "errno" in Client(box, op="answer", question=number + 1, answer="once").reply()
    assert "errno" in Client(box, op="answer", question=number, answer="maybe").reply()
    assert Client(box, op="answer", question=number, answer="once").reply() == {}
    assert (first.reply(), attending.reply()) == ({"status": "0"}, {})

    second = command()
    assert attending.reply()["question"] == str(number + 1)
    attending.stream.close()
    assert second.reply()["errno"] == str(errno.EACCES)
