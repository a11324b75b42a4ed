"""cordon-net as a process: when it runs, what its end does, and who waits for it."""

import os
import select
import signal
import socket

import pytest

from harness.servers import free_port, read_all
from harness.walls import children, read_proc

RULES = ["--add-host=good.test:127.0.0.1", "--allow=good.test"]
PRELUDE = """
import errno, socket, sys, threading
def attempt(action):
    try:
        action()
        print("ok")
    except OSError as error:
        print(errno.errorcode.get(error.errno, "no such name"))
look_up = lambda: socket.gethostbyname("good.test")
"""


def python(*lines):
    return ["python3", "-uc", PRELUDE + "\n".join(lines)]


def helpers(warden):
    return [pid for pid in children(warden.pid) if read_proc(f"/proc/{pid}/comm") == "cordon-net\n"]


def go_on(guest):
    guest.stdin.write("\n")
    guest.stdin.flush()


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        yield server


@pytest.mark.parametrize("rules, answer, count", [([], "no such name", 0), (RULES, "ok", 1)])
def test_it_starts_at_the_first_request_and_never_without_a_rule(cordon_once, rules, answer, count):
    guest = cordon_once.start(*rules, *python(
        "server = socket.create_server(('127.0.0.1', 0))",
        "attempt(lambda: socket.create_connection(server.getsockname()))",
        "input(); attempt(look_up); input()"))
    assert guest.stdout.readline() == "ok\n"
    assert helpers(guest) == []
    go_on(guest)
    assert guest.stdout.readline() == answer + "\n"
    assert len(helpers(guest)) == count


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_it_ends_with_the_sandbox(cordon_once, ending):
    guest = cordon_once.start("-p", f"{free_port()}:80", *python("print('ready'); input()"))
    assert guest.stdout.readline() == "ready\n"
    (helper,) = helpers(guest)
    handle = os.pidfd_open(helper)
    go_on(guest) if ending == "exit" else guest.kill()
    assert select.select([handle], [], [], 60)[0]
    os.close(handle)


def test_its_death_closes_the_network_and_not_the_run(cordon_once, listener):
    guest = cordon_once.start(*RULES, *python(
        f"address = look_up(), {listener.getsockname()[1]}",
        "guarded = socket.create_connection(address); print('ready'); input()",
        "attempt(lambda: guarded.send(b'hello\\n'))",
        "attempt(lambda: socket.create_connection(address)); attempt(look_up)"))
    assert guest.stdout.readline() == "ready\n"
    os.kill(*helpers(guest), signal.SIGKILL)
    said = guest.stderr.readline()
    assert said == "cordon: the network is down: cordon-net failed: it has died\n"
    go_on(guest)
    first, *rest = guest.stdout.read().splitlines()
    assert first in ("ENETDOWN", "ECONNRESET") and rest == ["ENETDOWN", "no such name"]
    assert guest.wait() == 0
    assert read_all(listener.accept()[0]) == b""


@pytest.mark.parametrize("action", [
    "look_up", "lambda: socket.create_connection(address)", "lambda: guarded.send(b'hello\\n')",
    "lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('198.18.0.1', address[1]))",
])
def test_a_call_that_waits_for_it_stalls_no_other(cordon_once, listener, action):
    port = listener.getsockname()[1]
    guest = cordon_once.start(*RULES, f"--allow=host.cordon.internal:{port}", *python(
        f"address = look_up(), {port}",
        "guarded = socket.create_connection(address); print('ready'); input()",
        f"waiter = threading.Thread(target=attempt, args=[{action}]); waiter.start()",
        "waiter.join(0.2); print(socket.socketpair() and 'others go on'); waiter.join()"))
    assert guest.stdout.readline() == "ready\n"
    (helper,) = helpers(guest)
    os.kill(helper, signal.SIGSTOP)
    go_on(guest)
    assert guest.stdout.readline() == "others go on\n"
    os.kill(helper, signal.SIGCONT)
    assert guest.stdout.readline() == "ok\n"


def test_threads_that_open_a_connection_at_once_lose_and_repeat_nothing(cordon_once, listener):
    cordon_once.output(*RULES, *python(
        f"s = socket.create_connection(('good.test', {listener.getsockname()[1]}))",
        "s.send(b'GET / HTTP/1.1\\r\\nHost: good.test\\r\\n')",
        "send = lambda n: [s.sendall(b'X: %d.%d\\r\\n' % (n, i)) for i in range(50)]",
        "threads = [threading.Thread(target=send, args=[n]) for n in range(4)]",
        "[t.start() for t in threads]; [t.join() for t in threads]"))
    lines = read_all(listener.accept()[0]).split(b"\r\n")[2:-1]
    assert sorted(lines) == sorted(b"X: %d.%d" % (n, i) for n in range(4) for i in range(50))
