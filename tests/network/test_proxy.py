"""--proxy. The proxies, the servers and the name server are the test's own, in its namespaces."""

import base64
import contextlib
import json
import select
import socket
import ssl
import textwrap
import time

import pytest

from harness.island import A, OTHER_PUBLIC, PRIVATE, PUBLIC, receive_exactly
from harness.servers import make_certificate, read_all
from harness.walls import children

PASSWORD, IN_URL = "p@ss:w/rd-9f2c", "p%40ss%3Aw%2Frd-9f2c"
TOKEN = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
PROXY = "127.0.0.1:3128"
LOGIN = f"me:{IN_URL}@{PROXY}"
GREETING = b"220 hello\r\n"
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\nVia: mock\r\n\r\n"


def python(code):
    return ["python3", "-uc", "import errno, socket, sys\n" + textwrap.dedent(code)]


def greet(*targets):
    """A guest that prints what each server says first, or the error."""
    return [*python("""
        for target in sys.argv[1:]:
            try:
                print(socket.create_connection(target.rsplit(":", 1)).recv(99).decode().strip())
            except OSError as error:
                print(errno.errorcode.get(error.errno, "no such name"))"""), *targets]


def exchange(port, request):
    """A guest that sends the bytes, and prints the answer."""
    return python(f"""
        s = socket.create_connection(("far.test", {port}))
        try:
            s.sendall({request!r})
            while data := s.recv(9999):
                sys.stdout.buffer.write(data)
        except ConnectionError:
            pass""")


def read_head(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head.decode()


def echo(connection):
    while data := connection.recv(1 << 16):
        connection.sendall(data)


def mock_proxy(island, port=3128, answer=ESTABLISHED + GREETING, then=echo, certificate=None):
    """It is its own server, and forwards nothing. Returns the list of the heads that it gets."""
    heads = []

    def serve(connection):
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            connection = context.wrap_socket(connection, server_side=True)
        with connection:
            heads.append(read_head(connection))
            connection.sendall(answer)
            then(connection)

    island.serve(("127.0.0.1", port), serve)
    return heads


def targets(heads):
    return [head.split()[1] for head in heads]


def forwarder(island, answer):
    """Refuses tunnels, as squid does. Returns the list of all that each other connection says."""
    requests = []

    def serve(connection):
        head = read_head(connection)
        if head.startswith("CONNECT"):
            return connection.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 2\r\n\r\nno")
        while select.select([connection], [], [], 0.1)[0] and (more := connection.recv(9999)):
            head += more.decode()
        if head:
            requests.append(head)
            connection.sendall(answer(head))

    island.serve(("127.0.0.1", 3128), serve)
    return requests


def test_a_name_that_only_the_proxy_resolves_and_a_server_that_speaks_first(cordon_once, island):
    heads = mock_proxy(island)
    assert cordon_once.output(f"--proxy=http://{LOGIN}/", "--allow=far.test", "--audit=log",
                              *greet("far.test:25")) == "220 hello\n"
    assert heads == ["CONNECT far.test:25 HTTP/1.1\r\nHost: far.test:25\r\nUser-Agent: cordon\r\n"
                     f"Proxy-Authorization: Basic {TOKEN}\r\n\r\n"]
    log = map(json.loads, (cordon_once.scratch / "log").read_text().splitlines())
    (event,) = (event for event in log if event["event"] == "connect")
    assert (event["host"], event["proxy"], event.get("address")) == ("far.test", True, None)


@pytest.mark.parametrize("env, expected", [
    ({"HTTPS_PROXY": "127.0.0.1:1"}, "direct 1 direct"),
    ({"HTTP_PROXY": "HTTP://127.0.0.1:1\r\n"}, "1 direct direct"),
    ({"https_proxy": "127.0.0.1:1", "HTTPS_PROXY": "127.0.0.1:2", "http_proxy": ""},
     "direct 1 direct"),
    ({"https_proxy": "localhost:1", "ALL_PROXY": "127.0.0.1:2"}, "2 1 2"),
    ({"all_proxy": "127.0.0.1:1", "NO_PROXY": "<local>, .NEAR.test"}, "direct direct direct"),
    ({"all_proxy": "127.0.0.1:1", "no_proxy": "*"}, "direct direct direct"),
    ({"all_proxy": "127.0.0.1:1", "no_proxy": "ear.test,near.test:443"}, "1 direct 1"),
    ({"all_proxy": "127.0.0.1:1", "option": "--proxy=off"}, "direct direct direct"),
    ({"all_proxy": "ftp://x", "option": "--proxy=127.0.0.1:2"}, "2 2 2"),
])
def test_the_variables_choose_by_port(cordon_once, island, env, expected):
    island.resolve("www.near.test", PUBLIC)
    for port in 1, 2:
        mock_proxy(island, port, ESTABLISHED + b"%d" % port)
    for port in 80, 443, 22:
        island.serve((PUBLIC, port), lambda connection: connection.sendall(b"direct"))
    output = cordon_once.output(env.get("option", "-q"), "--allow=www.near.test", env=env,
                                *greet(*(f"www.near.test:{port}" for port in (80, 443, 22))))
    assert output.split() == expected.split()


def test_https_proxy_serves_another_port_only_as_a_last_resort(cordon_once, island):
    heads = mock_proxy(island, answer=ESTABLISHED + b"proxy")
    island.resolve("near.test", PUBLIC)
    island.resolve("unrouted.test", "11.0.0.3")
    island.serve((PUBLIC, 5432), lambda connection: connection.sendall(b"direct"))
    island.bound((PUBLIC, 8443)).listen(0)
    island.new_socket().connect((PUBLIC, 8443))  # now it drops packets, as a firewall does
    outcomes = {"near.test:5432": "direct", f"{PUBLIC}:5432": "direct",
                "near.test:5433": "ECONNREFUSED", "far.test:22": "proxy",
                "unrouted.test:22": "proxy", "near.test:8443": "proxy"}
    output = cordon_once.output("--allow=*", *greet(*outcomes), env={"HTTPS_PROXY": PROXY})
    assert dict(zip(outcomes, output.split())) == outcomes and len(heads) == 3


@pytest.mark.parametrize("chosen", [False, True])
def test_what_goes_direct(cordon_once, island, chosen):
    heads = mock_proxy(island, answer=ESTABLISHED + b"proxy")
    island.serve(("", 7), lambda connection: connection.sendall(b"direct"))
    island.resolve("office.test", PRIVATE)
    output = cordon_once.output(
        *[f"--proxy={PROXY}"] * chosen, f"--add-host=pinned.test:{PUBLIC}", "--allow=*",
        "--allow=host.cordon.internal", f"--allow={PRIVATE}", env={"ALL_PROXY": PROXY},
        *greet("pinned.test:7", "host.cordon.internal:7", f"{PUBLIC}:7", f"{PRIVATE}:7",
               "office.test:7"))
    assert output.split() == ["direct", "direct", "proxy"] + ["proxy" if chosen else "direct"] * 2
    assert targets(heads)[0] == f"{PUBLIC}:7"


def test_the_rules_for_addresses_hold_where_the_host_resolves_the_name(cordon_once, island):
    heads = mock_proxy(island)
    island.resolve("private.test", PRIVATE)
    island.resolve("mixed.test", PUBLIC, PRIVATE)
    island.resolve("denied.test", PUBLIC, OTHER_PUBLIC)
    island.resolve("fine.test", PUBLIC)
    island.zone["silent.test", A] = None
    outcomes = {"private.test": "EACCES", "mixed.test": "EACCES", "denied.test": "EACCES",
                OTHER_PUBLIC: "EACCES", "a.localhost": "EHOSTUNREACH", "wiki": "EHOSTUNREACH",
                "db.internal": "EHOSTUNREACH", "named.internal": "220 hello",
                "fine.test": "220 hello", "silent.test": "220 hello", "unknown.test": "EACCES"}
    output = cordon_once.output(f"--proxy={PROXY}", "--allow=*", "--allow=named.internal",
                                "--allow=silent.test",
                                f"--deny={OTHER_PUBLIC}", *greet(*(f"{n}:7" for n in outcomes)))
    assert dict(zip(outcomes, output.splitlines())) == outcomes
    assert targets(heads) == ["named.internal:7", "fine.test:7", "silent.test:7"]


def test_a_denied_address_cannot_hide_behind_a_name_that_only_the_proxy_resolves(cordon_once,
                                                                                 island):
    mock_proxy(island)
    result = cordon_once.run(f"--proxy={PROXY}", "--allow=*", f"--deny={PUBLIC}:7", "--deny=*:25",
                             *greet("far.test:7", "far.test:8"))
    assert result.stdout == "EACCES\n220 hello\n" and "--deny cannot be checked" in result.stderr


def test_an_http_rule_for_an_address_holds(cordon_once, island):
    requests = forwarder(island, lambda request: OK)
    island.resolve("far.test", OTHER_PUBLIC, PUBLIC)
    output = cordon_once.output(f"--proxy={PROXY}", "--allow=far.test", f"--deny=PUT {PUBLIC}/*",
                                "sh", "-c", "curl -s far.test; curl -siX PUT far.test")
    assert output.startswith("okHTTP/1.1 403") and len(requests) == 1


def test_the_server_name_is_still_checked(cordon_once, island):
    said = []
    mock_proxy(island, answer=ESTABLISHED, then=lambda client: said.append(read_all(client)))
    result = cordon_once.run(f"--proxy={PROXY}", "--allow=far.test",
                             *exchange(80, b"GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n"))
    assert "evil.test" in result.stderr and not any(said)


@pytest.mark.parametrize("scheme, answer, error, reason", [
    ("http", b"HTTP/1.1 407 Who\r\n\r\n", "EACCES", "wants another name and password"),
    ("http", b"HTTP/1.0 403 \x1b[2J\r\n\r\n", "EACCES", "status 403: the proxy's own rules"),
    ("http", b"HTTP/1.1 503 No\r\n\r\n", "EHOSTUNREACH", "status 503: it cannot reach the host"),
    ("http", b"SSH-2.0-x\r\n", "EACCES", "does not speak the protocol"),
    ("http", b"HTTP/1.1 200 OK\r\n", "EACCES", "hung up"),
    ("http", b"HTTP/1.1 200 OK\r\nX: " + b"x" * 99999, "EACCES", "does not speak the protocol"),
    ("https", b"HTTP/1.1 400 Bad\r\n\r\n", "EACCES", "does not speak the protocol"),
    ("socks5h", b"\5\xff", "EACCES", "wants another name and password"),
    ("socks5h", b"\5\2\1\1", "EACCES", "wants another name and password"),
    ("socks5h", b"\5\0\5\2", "EACCES", "own rules forbid it"),
    ("socks5h", b"\5\0\5\0\0\x09\0", "EACCES", "does not speak the protocol"),
    ("socks5h", b"\5\0\5\5", "ECONNREFUSED", ""),
    ("http", None, "EHOSTUNREACH", "the proxy cannot be reached"),
], ids=lambda value: repr(value)[:24])
def test_a_failure_names_its_cause_and_no_password(cordon_once, island, scheme, answer, error,
                                                   reason):
    def serve(connection):
        connection.sendall(answer)
        connection.shutdown(socket.SHUT_WR)
        read_all(connection)

    if answer:
        island.serve(("127.0.0.1", 3128), serve)
    result = cordon_once.run(f"--proxy={scheme}://{LOGIN}", "--allow=far.test", "--audit=log",
                             "--report=report", "--learn=learnt", *greet("far.test:443"))
    assert result.stdout == error + "\n" and reason in result.stderr
    records = result.stderr + "".join(
        path.read_text() for path in cordon_once.scratch.iterdir() if path.is_file())
    assert "9f2c" not in records and TOKEN not in records


@pytest.mark.parametrize("url, problem", [
    ("socks4://me:9f2c@a", "its scheme"), ("http://me:9f2c", "its port"), ("", "expected"),
    ("me:9f2c@", "expected"), ("me:9f2c%00@a", "no NUL"), (f"socks5://{'9f2c' * 64}@a", "255"),
])
def test_a_bad_url_stops_the_run_and_is_not_shown(cordon_once, url, problem):
    result = cordon_once.run(f"--proxy={url}", "true")
    assert result.returncode == 125 and "9f2c" not in result.stderr
    assert problem in result.stderr or not url


def test_a_bad_variable_matters_only_to_a_run_that_may_connect(cordon_once):
    env = {"HTTPS_PROXY": "socks4://a"}
    assert cordon_once.run("true", env=env).returncode == 0
    assert "HTTPS_PROXY: its scheme" in cordon_once.run("--allow=a.test", "true", env=env).stderr


def memory_of(pid):
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in maps:
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and end - start <= 64 << 20:
                with contextlib.suppress(OSError):
                    memory.seek(start)
                    yield memory.read(end - start)


def family(pid):
    return [each for child in children(pid) for each in (child, *family(child))]


def test_only_the_helper_is_given_the_password(cordon_once, island):
    if cordon_once.uid:
        pytest.skip("only root can read these processes")
    mock_proxy(island)
    guest = cordon_once.start("--allow=far.test", env={"HTTPS_PROXY": LOGIN}, *python(
        "print(socket.create_connection(('far.test', 25)).recv(99)); input()"))
    assert "hello" in guest.stdout.readline()
    holders = [open(f"/proc/{pid}/comm").read() for pid in family(guest.pid)
               if any(b"rd-9f2c" in part or TOKEN.encode() in part for part in memory_of(pid))]
    assert holders == ["cordon-net\n"]


BULK = python("""
    import os, threading
    s, data = socket.create_connection(("far.test", 7)), b"\\0" + os.urandom(3 << 20)
    threading.Thread(target=s.sendall, args=[data]).start()
    print(s.makefile("rb").read(len(data)) == data)""")


@pytest.mark.parametrize("name, trusted, works", [
    ("proxy.test", True, True), ("other.test", True, False), ("proxy.test", False, False)])
def test_a_proxy_under_tls(cordon_once, island, name, trusted, works):
    island.resolve("proxy.test", "127.0.0.1")
    certificate = make_certificate(cordon_once.scratch / "proxy.pem", name)
    heads = mock_proxy(island, 443, ESTABLISHED, certificate=certificate)
    result = cordon_once.run(f"--proxy=https://me:{IN_URL}@proxy.test", "--allow=far.test", *BULK,
                             env={"SSL_CERT_FILE": str(certificate)} if trusted else {})
    assert (result.stdout == "True\n", len(heads)) == (works, works)
    assert ("certificate is not trusted" in result.stderr) != works


def test_what_a_guest_wrote_before_it_ended_crosses_tls(cordon_once, island):
    island.resolve("proxy.test", "127.0.0.1")
    certificate = make_certificate(cordon_once.scratch / "proxy.pem", "proxy.test")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        mock_proxy(island, 443, ESTABLISHED, certificate=certificate,
                   then=lambda client: theirs.send(b"%d" % len(read_all(client))))
        cordon_once.output(
            "--proxy=https://proxy.test", "--allow=far.test", env={"SSL_CERT_FILE": "proxy.pem"},
            *python("socket.create_connection(('far.test', 7)).sendall(bytes(3000000))"))
        assert ours.recv(99) == b"3000000"


OK = b"HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nok"
HOST = b" HTTP/1.1\r\nHost: far.test\r\n"
SMUGGLED = b"GET http://far.test:9/ HTTP/1.1\r\nHost: far.test\r\n\r\n"


@pytest.mark.parametrize("port, sent, head, body", [
    (80, b"GET /a?b" + HOST + b"Proxy-Authorization: x\r\nX: y\r\n\r\n" + SMUGGLED,
     "GET http://far.test/a?b HTTP/1.1\r\nHost: far.test\r\nX: y\r\n", ""),
    (8080, b"PUT /" + HOST + b"Content-Length: 2\r\n\r\nhi" + SMUGGLED,
     "PUT http://far.test:8080/ HTTP/1.1\r\nHost: far.test:8080\r\nContent-Length: 2\r\n", "hi"),
    (80, b"POST /" + HOST + b"transfer-encoding: Chunked\r\n\r\n02;x\r\nhi\r\n0\r\nA: b\r\n\r\n",
     "POST http://far.test/ HTTP/1.1\r\nHost: far.test\r\nTransfer-Encoding: chunked\r\n",
     "2\r\nhi\r\n0\r\n\r\n"),
], ids=["get", "length", "chunks"])
def test_plain_http_is_forwarded_where_there_is_no_tunnel(cordon_once, island, port, sent, head,
                                                          body):
    requests = forwarder(island, lambda request: b"HTTP/1.1 100 Continue\r\n\r\n" + OK)
    result = cordon_once.run(f"--proxy={LOGIN}", "--allow=far.test", *exchange(port, sent))
    assert requests == [
        f"{head}Proxy-Authorization: Basic {TOKEN}\r\nConnection: close\r\n\r\n{body}"]
    assert result.stdout.startswith(
        "HTTP/1.1 100 Continue\n\nHTTP/1.1 200 OK\nContent-Length: 2\nConnection: close\n\nok")


@pytest.mark.parametrize("port, sent", [
    (80, b"TRACE /" + HOST + b"Max-Forwards: 0\r\n\r\n"), (80, SMUGGLED), (80, b"\0\1\2"),
    (80, b"POST /" + HOST + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
    (3306, b""),
], ids=["trace", "absolute", "binary", "ambiguous", "silent"])
def test_nothing_else_is_forwarded(cordon_once, island, port, sent):
    requests = forwarder(island, lambda request: OK)
    result = cordon_once.run(f"--proxy={LOGIN}", "--allow=far.test", *exchange(port, sent))
    assert requests == [] and "cordon: refused" in result.stderr


@pytest.mark.parametrize("kind, shown", [("text/html", False), ("application/json", True)])
def test_an_error_page_that_may_quote_the_password_is_withheld(cordon_once, island, kind, shown):
    forwarder(island, lambda request: f"HTTP/1.1 404 No\r\nContent-Type: {kind}\r\n\r\nx".encode())
    output = cordon_once.output(f"--proxy={LOGIN}", "--allow=far.test",
                                *exchange(80, b"GET /" + HOST + b"\r\n"))
    assert output.startswith("HTTP/1.1 404 ") and output.endswith("\n\nx") == shown


def test_a_withheld_page_keeps_its_challenge(cordon_once, island):
    forwarder(island, lambda request: OK if "\nAuthorization: Basic" in request else
              b"HTTP/1.1 401 Who\r\nContent-Type: text/html\r\nContent-Encoding: gzip\r\n"
              b"WWW-Authenticate: Basic realm=x\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n")
    assert cordon_once.output(f"--proxy={LOGIN}", "--allow=far.test",
                              "curl", "-sS", "--anyauth", "-u", "a:b", "far.test") == "ok"


@pytest.mark.parametrize("status, field", [(407, "Via: x"), (502, "Proxy-Status: x; error=y")])
def test_nothing_but_the_status_is_left_of_the_proxys_own_error(cordon_once, island, status, field):
    forwarder(island, lambda request:
              f"HTTP/1.1 {status} {TOKEN}\r\n{field}\r\nX: {TOKEN}\r\n\r\n{request}".encode())
    output = cordon_once.output(f"--proxy={LOGIN}", "--allow=far.test",
                                *exchange(80, b"GET /" + HOST + b"\r\n"))
    assert output.startswith(f"HTTP/1.1 {status} ") and TOKEN not in output


def test_socks5_is_given_the_checked_address_and_socks5h_the_name(cordon_once, island):
    asked = []

    def serve(connection):
        assert receive_exactly(connection, 3) == b"\5\1\0"
        connection.sendall(b"\5\0")
        asked.append(connection.recv(999))
        connection.sendall(b"\5\0\0\3\4name\0\0" + GREETING)

    island.serve(("127.0.0.1", 1080), serve)
    island.resolve("near.test", OTHER_PUBLIC, PUBLIC)
    for scheme, deny, far in ("socks5", OTHER_PUBLIC, "EHOSTUNREACH"), ("socks5h", "*:1", "220"):
        output = cordon_once.output(f"--proxy={scheme}://127.0.0.1", "--allow=*", f"--deny={deny}",
                                    *greet("near.test:7", "far.test:7"))
        assert output.split()[:3] == ["220", "hello", far]
    assert asked == [b"\5\1\0\1\x0b\0\0\1\0\7", b"\5\1\0\3\x09near.test\0\7",
                     b"\5\1\0\3\x08far.test\0\7"]


def start_real_proxy(cordon, island, command):
    """Only the proxy can resolve far.test."""
    (cordon.scratch / "its-hosts").write_text(f"{PUBLIC} far.test\n")
    process = cordon.spawn([*island.enter, "unshare", "--mount", "sh", "-c",
                            f"mount --bind its-hosts /etc/hosts && exec {command} >its-log 2>&1"])
    while island.new_socket().connect_ex(("127.0.0.1", 3128)):
        assert process.poll() is None, (cordon.scratch / "its-log").read_text()
        time.sleep(0.02)


@pytest.mark.parametrize("scheme, command", [
    ("http", "tinyproxy -d -c tiny.conf"),
    ("socks5h", "microsocks -i 127.0.0.1 -p 3128 -u me -P right")], ids=["tinyproxy", "microsocks"])
def test_real_proxies(cordon_once, island, scheme, command):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(make_certificate(cordon_once.scratch / "far.pem", "far.test"))

    def serve(connection):
        head = read_head(connection)
        assert "proxy-authorization" not in head.lower()
        body = head.split()[1].encode() + receive_exactly(connection, 4 * head.startswith("POST"))
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    island.serve((PUBLIC, 80), serve)
    island.serve((PUBLIC, 443), lambda plain: serve(context.wrap_socket(plain, server_side=True)))
    island.serve((PUBLIC, 25), lambda connection: connection.sendall(GREETING))
    (cordon_once.scratch / "tiny.conf").write_text(
        "Port 3128\nListen 127.0.0.1\nBasicAuth me right\nConnectPort 443\nConnectPort 25\n")
    start_real_proxy(cordon_once, island, command)

    def run(password, *command):
        return cordon_once.run("--allow=far.test", "-v", "./far.pem:/ca.pem:ro", *command,
                               env={"ALL_PROXY": f"{scheme}://me:{password}@{PROXY}"})

    assert run("right", "curl", "-sS", "--cacert", "/ca.pem", "https://far.test/a",
               "http://far.test/b", "http://far.test/c", "--next", "-d", "body",
               "http://far.test/d").stdout == "/a/b/c/dbody"
    assert run("right", *greet("far.test:25")).stdout == "220 hello\n"
    assert "wants another name and password" in run("wrong", "curl", "https://far.test").stderr


def test_a_live_sandbox_keeps_the_proxy(cordon_once, island, start_box):
    mock_proxy(island)
    box = start_box(f"--proxy={LOGIN}", "--allow=far.test")
    assert cordon_once.command("exec", box, *greet("far.test:25")).stdout == "220 hello\n"


def test_a_secret_goes_through_the_proxy_only_under_tls(cordon_once, island):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(make_certificate(cordon_once.scratch / "far.pem", "far.test"))
    requests = []

    def be_server(plain):
        with context.wrap_socket(plain, server_side=True) as connection:
            requests.append(read_head(connection))
            connection.sendall(OK)

    heads = mock_proxy(island, answer=ESTABLISHED, then=be_server)
    env = {"HTTPS_PROXY": PROXY, "KEY": "decoy-key-1234567890", "SSL_CERT_FILE": "far.pem"}
    assert cordon_once.output("--secret=KEY@far.test", "sh", "-c",
                              'curl -sS -H "X-Key: $KEY" https://far.test', env=env) == "ok"
    assert targets(heads) == ["far.test:443"] and env["KEY"] in requests[0]
