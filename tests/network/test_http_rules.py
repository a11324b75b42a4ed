"""HTTP rules, plain HTTP and a guest's own CONNECT: each request is judged."""

import json
import os
import resource
import socket
import struct
from types import SimpleNamespace

import pytest

from harness.servers import make_certificate, read_all, tcp_server
from harness.web import H2C, relay_connect, web_server

PINS = [f"--add-host={name}.test:127.0.0.1" for name in ("api", "other", "proxy")]
# Sends each text on a connection of its own, and prints the statuses, or the error.
SENDER = """
import errno, json, socket, sys
for pieces in json.load(sys.stdin):
    try:
        with socket.create_connection((sys.argv[1], sys.argv[2])) as server:
            for piece in [pieces] if isinstance(pieces, str) else pieces:
                server.sendall(piece.encode("latin-1"))
            lines = server.makefile("rb")
            print(*[line[9:12].decode() for line in lines if line[:5] == b"HTTP/"])
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


@pytest.fixture(scope="module")
def site(stage):
    directory = stage.directory / f"rules-{os.getpid()}"
    directory.mkdir()
    certificate = make_certificate(directory / "api.pem", "api.test")
    with web_server(directory, certificate) as a, web_server(directory) as b, \
            web_server(directory, H2C) as c:
        yield SimpleNamespace(tls=a, plain=b, h2c=c, env={"SSL_CERT_FILE": str(certificate)})


@pytest.fixture
def web(site):
    for server in site.tls, site.plain, site.h2c:
        server.forget()
    return site


def request(line, *headers, host="api.test", body="", last=True):
    closing = ["Connection: close"] if last else []
    return "\r\n".join([f"{line} HTTP/1.1", f"Host: {host}", *headers, *closing, "", body])


def send(cordon, port, rules, texts, host="api.test"):
    return cordon.output(*PINS, *rules, "python3", "-c", SENDER, host, port,
                         input=json.dumps(texts)).splitlines()


def lines_of(server):
    return [f"{each['method']} {each['path']}" for each in server.requests]


def shell(cordon, web, script, *options):
    return cordon.run(*PINS, *options, "sh", "-c", script, env=web.env)


@pytest.mark.parametrize("kind, flag", [("tls", "--http1.1"), ("tls", "--http2"), ("plain", ""),
                                        ("h2c", "--http2-prior-knowledge")])
def test_a_refusal_names_the_rule_and_the_server_sees_nothing(cordon_as_each_user, web, kind, flag):
    cordon, server = cordon_as_each_user, getattr(web, kind)
    host = f"api.test:{server.port}"
    url = f"http{'s' if kind == 'tls' else ''}://{host}"
    fetch = f"curl -sS {flag} -w '%{{http_code}}\\n'"
    result = shell(cordon, web, f"""{fetch} {url}/docs/a/b?q; {fetch} {url}/docs/private
        head -c 3000000 /dev/zero | {fetch} --data-binary @- "{url}/docs/it's*?key" """,
                   "--allow", "get, head api.test/docs/*", "--deny", f"* {host}/docs/private*",
                   "--audit=log", "--report=report", "--learn=policy")
    reasons = [f"--deny '* {host}/docs/private*' forbids it",
               f"--allow 'POST {host}/docs/it'\\''s[*]' would allow it"]
    assert result.stdout == "ok\n200\n" + "".join(
        f"cordon refused this request: {reason}\n403\n" for reason in reasons)
    assert f"refused a request for GET {host}/docs/private: {reasons[0]}\n" in result.stderr
    assert lines_of(server) == ["GET /docs/a/b?q"]

    log = [json.loads(line) for line in (cordon.scratch / "log").read_text().splitlines()]
    assert [(line["event"], line["method"], line.get("reason")) for line in log
            if "method" in line] == [("request", "GET", None), ("refusal", "GET", reasons[0]),
                                     ("refusal", "POST", reasons[1])]
    assert f"request GET {host}/docs/private" in json.loads(
        (cordon.scratch / "report").read_text())["denied"]
    again = shell(cordon, web, f"""{fetch} -d x "{url}/docs/it's*" """, "--policy=policy")
    assert again.stdout == "ok\n200\n"


def test_a_path_is_judged_as_any_server_might_read_it(cordon_once, web):
    verdicts = {
        "/public/a": 200, "/public/./b/../%63": 200, "/x/../public/%7e%2f": 200, "/public/": 200,
        "/public/../admin": 403, "/public/%2e%2E/admin": 403, "/public%2fa": 403, "/Public/a": 403,
        "/public/key": 403, "/public/KEY": 403, "/public/%6bey": 403, "/public//key": 403,
        "/public/key/": 403, "/public/key;a": 403, "/public/key?a": 403, "/public/%256bey": 403,
        "/public/%2fkey": 403, "/public/;a/key": 403, "http://api.test/public/key": 403,
        "/a.png": 200, "/admin;.png": 403,
        "/public/..%2fadmin": 400, "/public/..;/admin": 400, "/public/%252e%252e/admin": 400,
        "/public/..\\admin": 400, "/public/..%5cadmin": 400, "/public/key%00": 400,
        "/public/%zz": 400, "/public/key#a": 400, "*": 400, "/public/" + "a" * 8192: 414,
    }
    rules = ["--allow=GET api.test/public/*", "--allow=GET api.test/*.png",
             "--deny=GET api.test/public/key"]
    found = send(cordon_once, web.plain.port, rules, [request(f"GET {each}") for each in verdicts])
    assert dict(zip(verdicts, map(int, found))) == verdicts
    assert lines_of(web.plain) == [
        "GET /public/a", "GET /public/c", "GET /public/~%2F", "GET /public/", "GET /a.png"]


def test_a_request_that_could_be_read_in_two_ways_is_refused(cordon_once, web):
    hidden = request("DELETE /a")
    chunked = "Transfer-Encoding: chunked"
    cases = [
        (request("POST /", "Content-Length: 5", chunked, body="0\r\n\r\n" + hidden), 400),
        (request("POST /", "Content-Length: 0", "Content-Length: 9", body=hidden), 400),
        (request("POST /", "Content-Length: +9", body=hidden), 400),
        (request("POST /", "Transfer-Encoding: gzip, chunked", body="0\r\n\r\n"), 400),
        (request("POST /", chunked, chunked, body="0\r\n\r\n"), 400),
        (request("POST /", "Transfer-Encoding : chunked", body="0\r\n\r\n"), 400),
        (request("POST /", "Transfer-Encoding:", " chunked", body="0\r\n\r\n"), 400),
        (request("POST /", chunked, body="0\r\n\r\n").replace("1.1", "1.0"), 400),
        (request("POST /", "Content-Length: 1", "Connection: content-length", body="x"), 400),
        (request("POST /", "X: a\rb"), 400),
        (request("POST /", "Host: other.test"), 400),
        (request("POST /", "X-HTTP-Method-Override: DELETE"), 400),
        (request("POST /", "X-Forwarded-Uri: /a"), 400),
        (request("delete /a"), 400),
        ("DELETE /a\r\n\r\n", 400),
        (request("POST /", "X: " + "y" * 65536), 431),
        (request("DELETE /a", host="other.test"), 403),
        (request("CONNECT other.test:80"), 403),
    ]
    first = request("GET /", last=False)
    rules = ["--allow=api.test", "--allow=other.test", "--deny=DELETE api.test/*"]
    assert send(cordon_once, web.plain.port, rules, [first + text for text, _ in cases]) == [
        f"200 {status}" for _, status in cases]
    assert lines_of(web.plain) == ["GET /"] * len(cases)


def test_no_other_protocol_or_upgrade_gets_past_the_rules(cordon_once, web):
    upgrade = request("GET /", "Upgrade: h2c", "Connection: Upgrade", last=False)
    assert send(cordon_once, web.plain.port, ["--allow=GET api.test/"], [
        "DELETE /a\r\n", ["DEL", "ETE /a HTTP/1.1\r\nHost: api.test\r\n\r\n"], "\0\1\2",
        upgrade + request("DELETE /a")]) == ["ECONNRESET", "403", "ECONNRESET", "200 403"]
    assert [each["headers"].get("upgrade") for each in web.plain.requests] == [None]


def test_a_rule_follows_its_host_to_its_address(cordon_once, web):
    port = web.tls.port
    result = shell(cordon_once, web, f"""
        curl -sS --connect-to ::host.cordon.internal: "https://api.test:{port}/[a-b]"
        curl -sS http://other.test:{web.plain.port}/c""", "--allow=api.test",
                   "--allow=other.test", "--allow=127.0.0.1", "--deny=GET api.test/b",
                   "--deny=GET 127.0.0.1/c")
    assert result.stdout.count("forbids it") == 2
    assert lines_of(web.tls) + lines_of(web.plain) == ["GET /a"]


def test_plain_http_is_checked_on_every_request_with_no_http_rule(cordon, web):
    first = request("PUT /digest", "Transfer-Encoding: chunked", last=False,
                    body="5;x\r\nHost:\r\n0\r\n\r\n") + request("HEAD /%zz/../a", last=False)
    assert send(cordon, web.plain.port, ["--allow=api.test"], [
        first + request("GET /", host="other.test"), request("GET http://other.test/"),
        ["\r\nPROP", "FIND /", "b HTTP/1.1\r\n", "Host: api.test\r\nConnection: close\r\n\r\n"],
    ]) == ["200 403", "403", "200"]
    assert lines_of(web.plain) == ["PUT /digest", "HEAD /%zz/../a", "PROPFIND /b"]


def test_plain_http_keeps_its_odd_methods_upgrades_and_resets(cordon_once):
    def serve(connection):
        head = connection.recv(999)
        if b"Upgrade" in head:
            connection.sendall(b"HTTP/1.1 101 OK\r\nUpgrade: tcp\r\n\r\n")
            connection.sendall(b"HTTP/1.1 " + read_all(connection))
        elif head.startswith(b"BREW"):
            connection.sendall(b"ICY 200\r\n\r\nHTTP/1.1 418")
        else:
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nhalf")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.close()

    with tcp_server(serve) as server:
        assert send(cordon_once, server.port, ["--allow=api.test"], [
            request("BREW /"), request("GET /")]) == ["418", "ECONNRESET"]
        assert cordon_once.output(*PINS, "--allow=api.test", "python3", "-c", f"""if True:
            import socket
            server = socket.create_connection(("api.test", {server.port}))
            server.sendall({request("POST /", "Upgrade: tcp", body="raw").encode()})
            server.shutdown(socket.SHUT_WR)
            print(server.makefile().read().split()[-1])""") == "raw\n"


@pytest.mark.parametrize("proxy_rule", ["proxy.test", "127.0.0.1"])
def test_a_tunnel_is_judged_by_its_target_and_by_what_goes_through(cordon_once, web, proxy_rule):
    tls, plain = f"api.test:{web.tls.port}", f"api.test:{web.plain.port}"
    with tcp_server(relay_connect) as proxy:
        name = proxy_rule.replace("127.0.0.1", "host.cordon.internal")
        fetch = f"curl -s -px {name}:{proxy.port} -o /dev/null "
        fetch += "-w '%{http_connect} %{http_code},'"
        result = shell(cordon_once, web, f"""
            for url in https://{tls}/a https://{tls}/b http://{plain}/a http://{plain}/b \
                https://denied.test https://other.test:1 https://10.0.0.1; do {fetch} $url; done
            {fetch} --connect-to ::other.test:{web.tls.port} https://{tls}/b
            {fetch} --connect-to ::other.test:{web.tls.port} https://denied.test
            {fetch} -H 'Host: {plain}' http://other.test:{web.plain.port}/b""",
                       f"--allow={proxy_rule}:{proxy.port}", "--allow=GET api.test/a",
                       f"--allow=other.test:{web.tls.port}", f"--allow=other.test:{web.plain.port}",
                       "--deny=denied.test")
    assert result.stdout.split(",") == ["200 200", "200 403", "200 200", "200 403", "403 000",
                                        "403 000", "403 000", "200 403", "200 000", "200 403", ""]
    assert lines_of(web.tls) == lines_of(web.plain) == ["GET /a"]
    assert not any(b"denied.test" in head for head in proxy.log)


def test_a_request_to_a_proxy_is_judged_by_its_url(cordon_once, web):
    rules = [f"--allow=proxy.test:{web.plain.port}", "--allow=GET api.test:80/a"]
    assert send(cordon_once, web.plain.port, rules, [
        request("GET http://api.test/a"), request("GET http://api.test/b"),
        request("GET http://api.test:81/a"), request("GET https://api.test/a"),
        request("GET http://api.test/a", host="other.test"), request("GET http://proxy.test:22/"),
    ], "proxy.test") == ["200"] + ["403"] * 5


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_ask_net_asks_about_each_request_that_no_rule_covers(cordon_once, web, version):
    url = f"https://api.test:{web.tls.port}"
    result = shell(cordon_once, web, f"""curl -sS {version} -d body {url}/a {url}/digest \
        {url}/digest {url}/no {url}/denied""", "--ask-net", "--allow=POST api.test/a",
                   "--deny=* api.test/denied",
                   "--approver=tee -a asked | grep -q digest && echo always")
    assert result.stdout.count("230d8358dc8e8890") == 2 and "not approved" in result.stdout
    assert lines_of(web.tls) == ["POST /a", "POST /digest", "POST /digest"]
    asked = [json.loads(line) for line in (cordon_once.scratch / "asked").read_text().splitlines()]
    assert [(each["kind"], each["method"], each["host"], each["path"]) for each in asked] == [
        ("request", "POST", "api.test", path) for path in ("/digest", "/no")]


def test_an_approval_does_not_lift_a_denial(cordon_once, web):
    rules = ["--allow=proxy.test", "--deny=GET api.test/b", "--ask-net", "--approver=true"]
    assert send(cordon_once, web.plain.port, rules, [
        request(f"GET http://api.test/{path}") for path in "ab"], "proxy.test") == ["200", "403"]


def test_many_streams_share_a_connection_and_a_stalled_one_stops_no_other(cordon_once, web):
    result = cordon_once.output(*PINS, "--allow=GET api.test/*", "node", "-e", f"""
        const client = require("http2").connect("https://api.test:{web.tls.port}");
        const stalled = client.request({{":path": "/bytes?count=1e12"}}).pause();
        const get = i => new Promise((resolve, reject) => client
            .request({{":path": "/", ":method": i % 3 ? "GET" : "PUT"}}).on("error", reject)
            .on("response", headers => resolve(headers[":status"])).resume().end());
        stalled.on("response", async () => {{
            const statuses = await Promise.all(Array.from({{length: 600}}, (_, i) => get(i)));
            console.log(statuses.every((status, i) => status == (i % 3 ? 200 : 403)));
            process.exit();
        }});""", env=web.env)
    assert result == "true\n" and len(web.tls.requests) == 401


@pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 10000, reason="ulimit -Hn")
def test_past_the_limit_on_connections_one_is_closed_and_the_others_go_on(cordon_once, web):
    result = cordon_once.run(*PINS, "--allow=api.test", "python3", "-c", f"""if True:
        import socket
        from resource import RLIMIT_NOFILE, getrlimit, setrlimit
        setrlimit(RLIMIT_NOFILE, (6000, getrlimit(RLIMIT_NOFILE)[1]))
        address, held = (socket.gethostbyname("api.test"), {web.plain.port}), []
        def get(connection):
            connection.sendall({request("GET /", last=False).encode()})
            return connection.recv(999)[9:12]
        try:
            while len(held) < 5000 and get(new := socket.create_connection(address)):
                held.append(new)
        finally:
            print(len(held), get(held[0]))""")
    assert result.stdout == "4096 b'200'\n", result.stderr
    assert "too many HTTP connections" in result.stderr


@pytest.mark.parametrize("rule, complaint", [
    ("GET api.test", "METHOD HOST[:PORT]/PATH"), ("GET /a", "not a host name"),
    ("api.test/a", "a path needs a method"), ("GET https://api.test/", "not a URL"),
    ("GET api.test/a?b", "not the query"), ("GET api.test/%", "not a path"),
    ("GET POST api.test/", "METHOD HOST[:PORT]/PATH"), ("GET api.test/" + "a" * 600, "511 bytes"),
], ids=lambda each: each[:24])
def test_a_bad_rule_stops_the_run(cordon_once, rule, complaint):
    result = cordon_once.run("--deny", rule, "true")
    assert result.returncode == 125 and complaint in result.stderr
