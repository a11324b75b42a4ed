"""What may leave and enter the sandbox. Every server here is the test's own, on loopback."""

import contextlib
import json
import os
import resource
import socket
import struct
import subprocess
import textwrap

import pytest

from harness.servers import free_port, read_all, tcp_server

NAME = "good.test"
PINS = [f"--add-host={name}:127.0.0.1" for name in (NAME, "evil.test", "notgood.test")]
PRELUDE = "import errno, os, socket, ssl, sys\nfrom socket import create_connection as connect\n"


def python(code):
    return ["python3", "-uc", PRELUDE + textwrap.dedent(code)]


def outcome(statements):
    """A guest that prints the name of the error that the statements end in."""
    return python(f"""
        try:
            {statements}
            print("ok")
        except OSError as error:
            print("no such name" if isinstance(error, socket.gaierror) else
                  errno.errorcode[error.errno])""")


def echo(connection):
    while data := connection.recv(1 << 16):
        connection.sendall(data)


@pytest.fixture
def listener():
    """Accepts nothing by itself, so a test can see whether anyone came."""
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as server:
        server.settimeout(60)
        yield server


def port_of(server):
    return server.getsockname()[1]


def nobody_came(server):
    server.setblocking(False)
    with pytest.raises(BlockingIOError):
        server.accept() if server.type == socket.SOCK_STREAM else server.recv(1)
    return True


@pytest.mark.parametrize("rules, host, error, hint", [
    ([], NAME, "no such name", f"--allow {NAME} would"),
    ([], "host.cordon.internal", "no such name", "--allow host.cordon.internal would"),
    ([], "198.18.0.1", "ENETUNREACH", "--allow host.cordon.internal:{port} would"),
    ([f"--allow={NAME}:1"], NAME, "EACCES", "--allow good.test:{port} would"),
    ([f"--allow={NAME}"], "notgood.test", "no such name", "--allow notgood.test would"),
    ([f"--allow=*.{NAME}"], "notgood.test", "no such name", "--allow notgood.test would"),
    ([f"--allow={NAME}"], "127.0.0.1", "ECONNREFUSED", None),
    (["--allow=127.0.0.1"], "127.0.0.1", "ECONNREFUSED", None),
    (["--allow=*"], "198.18.0.1", "EACCES", "--allow host.cordon.internal:{port} would"),
    (["--allow=*", f"--deny={NAME}"], NAME, "no such name", f"--deny {NAME} forbids"),
    (["--allow=*", "--deny=127.0.0.0/8"], NAME, "EACCES", "--deny 127.0.0.0/8 forbids"),
])
def test_refusal_reaches_no_server(cordon_once, listener, rules, host, error, hint):
    port = port_of(listener)
    result = cordon_once.run(*PINS, *rules, *outcome(f"connect(({host!r}, {port}))"))
    assert result.stdout == f"{error}\n"
    assert len(result.stderr.splitlines()) == bool(hint)
    assert (hint or "").format(port=port) in result.stderr
    assert nobody_came(listener)


@pytest.mark.parametrize("rule, host", [
    ("GOOD.test.:{port}", "Good.Test."),
    ("*.test", NAME),
    ("host.cordon.internal:{port}", "host.cordon.internal"),
    ("127.0.0.1:{port}", "host.cordon.internal"),
])
def test_rule_opens_a_connection(cordon_as_each_user, rule, host):
    with tcp_server(echo) as server:
        rule = rule.format(port=server.port)
        assert cordon_as_each_user.output(*PINS, "--allow", rule, *python(f"""
            s = connect(({host!r}, {server.port}))
            for word in b"no newline", b"a line\\n", b"more":
                s.sendall(word)
                print(s.recv(99, socket.MSG_PEEK) == s.recv(99) == word)""")) == "True\n" * 3


@pytest.mark.parametrize("send", [
    "ssl.create_default_context().wrap_socket(s, server_hostname='evil.test')",
    r"s.sendall(b'GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n')",
    r"[s.send(bytes([c])) for c in b'POST / HTTP/1.1\r\nHost: evil.test\r\n\r\n']",
    r"s.sendall(b'GET / HTTP/1.1\r\nHost: evil.test\r\n'); s.shutdown(socket.SHUT_WR); s.recv(1)",
])
def test_swapped_server_name_sends_no_byte(cordon_once, listener, send):
    port = port_of(listener)
    result = cordon_once.run(*PINS, "--allow", NAME, "--report", "report.json",
                             *outcome(f"s = connect(('{NAME}', {port})); {send}"))
    assert result.stdout == "ECONNRESET\n"
    assert f"--allow evil.test:{port} would" in result.stderr
    assert read_all(listener.accept()[0]) == b""
    assert f"connect evil.test:{port}" in json.loads(
        (cordon_once.scratch / "report.json").read_text())["denied"]


@pytest.mark.parametrize("rate", [[], ["--net-rate=1g"]])
def test_server_may_speak_first_and_nothing_is_lost_in_the_hand_over(cordon, rate):
    greeting = bytes(range(251)) * 8000

    def greet(connection):
        connection.sendall(greeting)
        connection.sendall(read_all(connection)[::-1])

    with tcp_server(greet) as server:
        assert cordon.output(*PINS, *rate, "--allow", NAME, *python(f"""
            s = connect(("{NAME}", {server.port}))
            first = s.recv(1000, socket.MSG_WAITALL)
            s.sendall(b"EHLO\\n")
            s.shutdown(socket.SHUT_WR)
            print(first + s.makefile("rb").read() == bytes(range(251)) * 8000 + b"\\nOLHE")
            """)) == "True\n"


@pytest.mark.parametrize("rate", [[], ["--net-rate=1g"]])
@pytest.mark.parametrize("speak", ["", "s.send(b'hi\\n'); "])
def test_reset_is_not_mistaken_for_the_end(cordon_once, listener, rate, speak):
    guest = cordon_once.start(*PINS, *rate, "--allow", NAME, *outcome(
        f"s = connect(('{NAME}', {port_of(listener)})); {speak}print(s.recv(9)); s.recv(9)"))
    with listener.accept()[0] as connection:
        connection.sendall(b"part")
        assert guest.stdout.readline() == "b'part'\n"
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    assert guest.stdout.readline() == "ECONNRESET\n"


def test_closed_port_on_the_host_refuses(cordon_once):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        guest = outcome(f"connect(('{NAME}', {port_of(unheard)}))")
        assert cordon_once.output(*PINS, "--allow", NAME, *guest) == "ECONNREFUSED\n"


def test_stalled_peer_stalls_no_one_else(cordon_as_each_user, listener):
    with tcp_server(echo) as server:
        assert cordon_as_each_user.output(*PINS, "--allow", NAME, *python(f"""
            import threading
            stalled = connect(("{NAME}", {port_of(listener)}))
            try:
                while True:
                    stalled.send(bytes(1 << 16), socket.MSG_DONTWAIT)
            except BlockingIOError:
                threading.Thread(target=stalled.sendall, args=[bytes(1 << 25)], daemon=True).start()
            s = connect(("{NAME}", {server.port}))
            s.send(b"alive")
            print(s.recv(9))""")) == "b'alive'\n"


def test_a_stream_survives_any_mix_of_sizes_peeks_and_short_reads(cordon):
    with tcp_server(echo) as server:
        assert cordon.output(*PINS, "--allow", NAME, *python(f"""
            import random, select, threading
            pick = random.Random(1)
            data = b"\\0" + pick.randbytes(8 << 20)
            sizes = [1, 5, 4000, 16384, 40000, 65536, 300000]
            s = connect(("{NAME}", {server.port}))
            def send(at=0, pick=random.Random(2)):
                while at < len(data):
                    at += s.send(data[at:at + pick.choice(sizes)])
            threading.Thread(target=send).start()
            poller = select.epoll()
            poller.register(s, select.EPOLLIN | select.EPOLLET)
            at = 0
            while at < len(data):
                size = pick.choice(sizes)
                try:
                    peeked = size == 5 and s.recv(9, socket.MSG_PEEK | socket.MSG_DONTWAIT) or b""
                    got = s.recv(size, socket.MSG_DONTWAIT)
                except BlockingIOError:
                    peeked = got = b""
                assert data.startswith(got, at) and data.startswith(peeked, at)
                at += len(got)
                assert len(got) == size or at == len(data) or poller.poll(20)
            print(at)""")) == f"{(8 << 20) + 1}\n"


def test_five_thousand_connections_to_the_outside(cordon_once, listener):
    count = 5000
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard_limit < 3 * count:
        pytest.skip("too few descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    guest = cordon_once.start(*PINS, "--allow", NAME, *python(f"""
        address = socket.gethostbyname("{NAME}"), {port_of(listener)}
        held = [connect(address) for _ in range({count})]
        for s in held:
            s.send(s.recv(9))"""))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(listener.accept()[0]) for _ in range(count)]
        for number, client in enumerate(clients):
            client.send(b"%d\n" % number)
        assert [int(client.recv(9)) for client in clients] == list(range(count))
    assert guest.wait() == 0


def test_udp_goes_only_where_it_is_allowed(cordon_as_each_user):
    with socket.socket(type=socket.SOCK_DGRAM) as open_, socket.socket(type=open_.type) as shut:
        for server in open_, shut:
            server.bind(("127.0.0.1", 0))
            server.settimeout(60)
        guest = cordon_as_each_user.start(
            *PINS, f"--allow=host.cordon.internal:{port_of(open_)}", *python(f"""
            s = socket.socket(type=socket.SOCK_DGRAM)
            to = (socket.gethostbyname("host.cordon.internal"), {port_of(open_)})
            try:
                s.sendto(b"leak", (to[0], {port_of(shut)}))
            except PermissionError:
                s.sendto(b"question", to)
            print(s.recvfrom(99) == (b"answer", to))"""))
        question, sender = open_.recvfrom(99)
        open_.sendto(b"answer", sender)
        assert (question, guest.stdout.read()) == (b"question", "True\n")
        assert nobody_came(shut)


@pytest.mark.parametrize("bound", ["0.0.0.0", "127.0.0.1"])
def test_published_port_reaches_the_guest(cordon_as_each_user, bound):
    port = free_port()
    guest = cordon_as_each_user.start("-p", f"{port}:8000", *python(f"""
        server = socket.create_server(("{bound}", 8000))
        print("ready")
        client, _ = server.accept()
        client.sendall(client.makefile("rb").read().upper())"""))
    assert guest.stdout.readline() == "ready\n"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port))
    with socket.create_connection(("127.0.0.1", port), 60) as client:
        client.sendall(b"hello")
        client.shutdown(socket.SHUT_WR)
        assert read_all(client) == b"HELLO"


def test_connect_rate_refuses_the_excess(cordon_once, listener):
    result = cordon_once.run(*PINS, "--allow", NAME, "--connect-rate=3", *python(f"""
        print([socket.socket().connect_ex(("{NAME}", {port_of(listener)})) for _ in range(5)])"""))
    assert result.stdout == "[0, 0, 0, 13, 13]\n"
    assert result.stderr.count("--connect-rate") == 1


def test_net_rate_slows_an_upload_and_loses_none_of_it_at_exit(cordon_once, listener):
    guest = cordon_once.start(*PINS, "--allow", NAME, "--net-rate=500k", "--report=report.json",
                              *python(f"""
        connect(("{NAME}", {port_of(listener)})).sendall(bytes(400_000))"""))
    assert read_all(listener.accept()[0]) == bytes(400_000)
    assert guest.wait() == 0
    # A lower bound, which no load on the machine can break.
    assert json.loads((cordon_once.scratch / "report.json").read_text())["wall_s"] > 0.5


@pytest.mark.parametrize("option, value", [
    ("--allow", "https://a.test"), ("--allow", "a.test:99999"), ("--deny", "10.0.0.0/40"),
    ("--add-host", "a.test"), ("-p", "80"), ("-p", "53:53/sctp"), ("--network", "host"),
])
def test_bad_option_is_quoted(cordon_once, option, value):
    result = cordon_once.run(option, value, "true")
    assert result.returncode == 125
    assert f"{option} '{value}'" in result.stderr


def test_low_port_needs_root(cordon_once):
    guest = outcome("socket.create_server(('', 80))")
    assert [cordon_once.output(user, *guest) for user in ("-u0", "-u1000")] == ["ok\n", "EACCES\n"]


def test_raw_and_packet_sockets_are_refused(cordon_once):
    for arguments in "socket.AF_INET, socket.SOCK_RAW, 1", "socket.AF_PACKET, socket.SOCK_RAW":
        assert cordon_once.output("-u0", *outcome(f"socket.socket({arguments})")) == "EPERM\n"


def test_rules_in_a_made_up_internet(cordon_once):
    """Runs harness/internet.py, where a resolver and every address are the test's own."""
    namespaces = ["unshare", "--map-root-user", "--net", "--mount"]
    if subprocess.run([*namespaces, "true"], capture_output=True).returncode:
        pytest.skip("no namespaces")
    script = os.path.join(os.path.dirname(__file__), "../harness", "internet.py")
    guest = python("""
        for host in sys.argv[1:]:
            try:
                print(host, connect((host, 80)).recv(99).decode())
            except OSError as error:
                print(host, type(error).__name__)
        print("looked up", socket.gethostbyname("unused.example").startswith("198.18."))""")
    hosts = ["public.example", "private.example", "mapped.example", "office.example",
             "missing.example", "secret.evil.test", "11.0.0.1", "10.0.0.1", "10.0.0.2"]
    result = subprocess.run(
        [*namespaces, "/usr/bin/python3", script, cordon_once.scratch,
         *cordon_once.run_argv("--allow=*.example", "--allow=10.0.0.2", *guest, *hosts)],
        capture_output=True, text=True, env=cordon_once.env, timeout=120)
    assert result.stdout.splitlines() == [
        "public.example 11.0.0.1",
        "private.example PermissionError",
        "mapped.example PermissionError",
        "office.example 10.0.0.2",
        "missing.example OSError",
        "secret.evil.test gaierror",
        "11.0.0.1 PermissionError",
        "10.0.0.1 PermissionError",
        "10.0.0.2 10.0.0.2",
        "looked up True",
        "queries: mapped missing office private public",
        "connections: 11.0.0.1 10.0.0.2 10.0.0.2",
    ], result.stderr
