"""--secret: the server gets the value, and no way of asking gives it to the guest."""

import base64
import contextlib
import hashlib
import html
import json
import os
import re
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.servers import make_certificate, tcp_server
from harness.walls import children, read_proc
from harness.web import relay_connect, web_server

KEY = "sk-ant-api03-Zq7/Lw+9tVx2Kd8RbN4mYc6HsJ1pF=e"
PRIVATE = KEY[len("sk-ant-api03-"):]
BEARER = '-H "Authorization: Bearer $KEY"'
VERSIONS = pytest.mark.parametrize("version", ["--http1.1", "--http2"])
PINS = [f"--add-host={name}.test:127.0.0.1" for name in ("api", "other")]
CLIENT = """
import os, socket, ssl, sys
KEY = os.environ["KEY"].encode()
def connect(port, name="api.test", host=None):
    plain = socket.create_connection((host or name, port))
    return ssl.create_default_context().wrap_socket(plain, server_hostname=name)
def request(target, *headers, host=b"api.test"):
    lines = b"GET %s HTTP/1.1" % target, b"Host: " + host, b"Authorization: " + KEY, *headers
    return b"\\r\\n".join(lines) + b"\\r\\n\\r\\n"
"""


@pytest.fixture(scope="module")
def site(stage):
    directory = stage.directory / f"site-{os.getpid()}"
    directory.mkdir()
    api, other = (make_certificate(directory / name, name) for name in ("api.test", "other.test"))
    trusted = directory / "trusted.pem"
    trusted.write_text(api.read_text() + other.read_text())
    with web_server(directory, api) as a, web_server(directory, other) as b, \
            web_server(directory) as c:
        yield SimpleNamespace(api=a, other=b, plain=c, directory=directory,
                              env={"KEY": KEY, "SSL_CERT_FILE": str(trusted)})


@pytest.fixture
def web(site):
    for server in site.api, site.other, site.plain:
        server.forget()
    site.url = f"https://api.test:{site.api.port}"
    site.options = [*PINS, f"--secret=KEY@api.test:{site.api.port}"]
    return site


def shell(cordon, web, script, *options, **env):
    """Its first line of output is the placeholder."""
    result = cordon.run(*web.options, *options, "sh", "-c", f'echo "$KEY"; {script}',
                        env={**web.env, **env})
    assert PRIVATE[:8].lower() not in (result.stdout + result.stderr).lower()
    result.placeholder, _, result.text = result.stdout.partition("\n")
    return result


def python(cordon, web, source, *options):
    source = f"{CLIENT}\nPORT = {web.api.port}\n{source}"
    return shell(cordon, web, 'python3 -c "$SOURCE"', "-e", f"SOURCE={source}", *options)


def seen(server, header="authorization"):
    return [request["headers"].get(header) for request in server.requests]


@VERSIONS
def test_the_server_gets_the_value_and_the_guest_its_placeholder(cordon, web, version):
    result = shell(cordon, web, f"""curl -sS {version} {BEARER} {web.url}/echo; echo
        curl -sS {version} -u "git:$KEY" {web.url}/echo""")
    basic = [base64.b64encode(f"git:{key}".encode()).decode() for key in (KEY, result.placeholder)]
    assert re.fullmatch("sk-ant-api03-cordon[0-9a-f]+", result.placeholder)
    assert len(result.placeholder) == len(KEY)
    assert seen(web.api) == [f"Bearer {KEY}", f"Basic {basic[0]}"]
    assert result.text == f"Bearer {result.placeholder}\nBasic {basic[1]}"
    assert web.api.requests[0]["version"] == {"--http1.1": "1.1", "--http2": "2.0"}[version]


def test_it_goes_into_no_path_body_or_header_that_servers_store(cordon_once, web):
    result = shell(cordon_once, web, f"""curl -sS -A "$KEY" -H "X-Amz-Meta-Key: $KEY" \
        -H "Cache-Control: $KEY" -H "Idempotency-Key: $KEY" -H "X-Title: $KEY" -H "Author: $KEY" \
        -H "X-Api-Key: $KEY" -b "a=$KEY; b=$KEY" -d "$KEY" "{web.url}/digest?$KEY" """)
    (request,) = web.api.requests
    assert {name for name, value in request["headers"].items() if KEY in value} == {
        "x-api-key", "cookie"}
    assert request["headers"]["cookie"] == f"a={KEY}; b={KEY}"
    assert request["path"] == f"/digest?{result.placeholder}"
    assert result.text == hashlib.sha256(result.placeholder.encode()).hexdigest()


@VERSIONS
def test_an_echo_in_any_spelling_or_piece_yields_the_placeholder(cordon_once, web, version):
    queries = ["pause=1", "as=upper", "as=hex", "as=url&pause=0", "as=json"]
    queries += [f"as={kind}&before={'x' * n}" for kind in ("base64", "base64url") for n in range(3)]
    queries += ["as=html&pause=0", "as=go"]
    urls = " ".join(f"'{web.url}/echo?{query}'" for query in queries)
    result = shell(cordon_once, web, f"curl -sS {version} {BEARER} -w '\\n' -D /tmp/heads {urls}"
                                     "; cat /tmp/heads")
    lines, wanted = result.text.splitlines(), f"Bearer {result.placeholder}"
    assert lines[0] == wanted and lines[1].lower() == wanted.lower()
    assert bytes.fromhex(lines[2]).decode() == wanted
    assert lines[3].startswith("Bearer%20sk-ant-api03-cor") and "cor" in json.loads(lines[4])
    for n, line in enumerate(lines[5:11]):
        assert base64.urlsafe_b64decode(line + "==").decode() == "x" * (n % 3) + wanted
    assert [html.unescape(line).lower() for line in lines[11:13]] == [wanted.lower()] * 2
    assert [line[8:] for line in lines if line.startswith("x-echo")] == lines[:13]
    assert f"x-trailer: {wanted}" in lines


@VERSIONS
def test_nothing_comes_back_compressed(cordon_once, web, version):
    forced = " ".join(f"{web.url}/echo?force={name}" for name in ("gzip", "deflate", "br", "zstd"))
    result = shell(cordon_once, web, f"curl -sS {version} --compressed {BEARER} "
                                     f"-w '%{{http_code}}\\n' {web.url}/echo {forced}")
    refusal = "cordon refused this request: the response is encoded so that a secret could not be"
    assert result.text == f"Bearer {result.placeholder}200\n" + f"{refusal} taken out\n502\n" * 4


@VERSIONS
def test_ranges_of_a_stored_secret_are_ranges_of_its_placeholder(cordon_once, web, version):
    size = 600 + len(f"Bearer {KEY}")
    ranges = [f"{at}-{at + 2}" for at in range(295, 365, 3)] + ["0-0", "-310", "330-", "-9999"]
    ranges += [f"{size - 1}-99999", "0-1,320-330", f"{size}-"]
    fetches = "".join(f" --next {version} -sS -r {each} -w ' %{{http_code}}\\n' {web.url}/stored"
                      for each in ranges)
    result = shell(cordon_once, web, f"curl -sS {BEARER} {web.url}/store {fetches}")
    whole = f"{'.' * 300}Bearer {result.placeholder}{',' * 300}"
    parts = [whole[at:at + 3] for at in range(295, 365, 3)]
    parts += [".", whole[-310:], whole[330:], whole, ","]
    assert result.text.splitlines() == [f"{part} 206" for part in parts] + [f"{whole} 200", " 416"]


def test_bytes_cannot_be_had_by_another_unit_a_query_or_a_charset(cordon_once, web):
    result = shell(cordon_once, web, f"""curl -sS {BEARER} {web.url}/store
        curl -sS -H 'Range: items=320-325' {web.url}/stored
        curl -sS {BEARER} '{web.url}/stored?range=bytes=320-325' {web.url}/echo?charset=utf-16le
        curl -sS {BEARER} -H 'Accept-Charset: utf-16' {web.url}/echo?charset=UTF-8""")
    *refusals, last = result.text.splitlines()
    assert len(refusals) == 3 and all("could not be taken out" in line for line in refusals)
    assert last == f"Bearer {result.placeholder}" and not any(seen(web.api, "accept-charset"))


@pytest.mark.parametrize("version", ["--http1.0 --no-alpn", "--http1.1", "--http2"])
def test_a_response_that_stalls_and_breaks_off_tells_nothing_of_it(cordon_once, web, version):
    """Not its first bytes, and not whether a guess at them is right."""
    fetch = f"curl -Ns {version} -w '|\\n' '{web.url}/stall?header"
    result = shell(cordon_once, web, f"""
        {fetch}=key&at=[{len(KEY) - len(PRIVATE)}-{len(KEY)}:10]' -H "Key: $KEY"
        {fetch}=guess&at=9' -H 'Guess: {PRIVATE[:3]}'
        {fetch}=guess&at=9' -H 'Guess: {PRIVATE[:4]}'
        {fetch}=guess&at=9' -H 'Guess: 0000'""")
    assert result.text == " |\n" * 7
    assert ("broke off in what could be a secret" in result.stderr) == ("1.0" in version)


def test_a_redirect_takes_only_the_placeholder_along(cordon_once, web):
    other, plain = f"other.test:{web.other.port}", f"api.test:{web.plain.port}"
    urls = " ".join(f"'{web.url}/redirect?header=key&to={to}/'"
                    for to in (f"https://{other}", f"http://{plain}"))
    result = shell(cordon_once, web, f'curl -sSL -H "Key: $KEY" {urls}',
                   "--allow", other, "--secret", f"KEY@{plain}")
    assert result.text == "ok\nok\n"
    for (request,) in web.other.requests, web.plain.requests:
        assert request["headers"]["key"] == result.placeholder
        assert request["path"] == f"/?was={result.placeholder}"


@VERSIONS
def test_a_swapped_host_gets_no_request(cordon_once, web, version):
    result = shell(cordon_once, web, f"curl -sS {version} {BEARER} -H 'Host: other.test' {web.url}",
                   "--allow", "other.test")
    assert "it names another host than its TLS connection does" in result.text
    assert web.api.requests == []


def test_nor_does_one_that_a_front_end_could_send_elsewhere(cordon_once, web):
    fetch = f"curl -sS {BEARER} -o /dev/null -w '%{{http_code}} ' {web.url}"
    result = shell(cordon_once, web, f"""{fetch} -H 'X-Forwarded-Host: other.test'
        {fetch} -H 'Forwarded: for=a;Host=other.test'; {fetch} -H 'Forwarded: for=a'
        node -e 'const session = http2.connect(process.argv[1])
                 session.request({{":scheme": "http"}}).on("response", head => {{
                     console.log(head[":status"]); session.destroy() }})' {web.url}""")
    assert result.text == "400 400 200 400\n" and len(web.api.requests) == 1


def test_nor_does_a_later_request_a_missing_host_or_an_absolute_target(cordon_once, web):
    result = python(cordon_once, web, """
for text in (request(b"/") + request(b"/", host=b"other.test"), request(b"https://other.test/"),
             request(b"http://api.test/"), request(b"/", b"Host: other.test"),
             request(b"/", host=b""), request(b"api.test:1").replace(b"GET", b"CONNECT")):
    with connect(PORT) as tls:
        try:
            tls.sendall(text)
            print(*[line[9:12].decode() for line in tls.makefile("rb") if line[:5] == b"HTTP/"])
        except OSError as error:
            print(error)""", "--allow", "other.test")
    assert result.text.splitlines() == ["200 403", "403", "400", "400", "400", "403"]
    assert len(web.api.requests) == 1


def test_a_server_with_the_wrong_certificate_gets_no_request(cordon_once, web):
    port = web.other.port
    impostor = shell(cordon_once, web, f"curl -ksS {BEARER} https://api.test:{port}",
                     "--secret", f"KEY@api.test:{port}")
    assert "certificate is for another name" in impostor.stderr
    untrusted = shell(cordon_once, web, f"curl -ksS {BEARER} {web.url}", SSL_CERT_FILE="")
    assert "does not trust the server's certificate; SSL_CERT_FILE can" in untrusted.stderr
    assert impostor.returncode == untrusted.returncode == 35
    assert web.api.requests == web.other.requests == []


def test_the_name_in_the_hello_must_be_the_one_that_is_verified(cordon_once, web):
    result = python(cordon_once, web, f"""
for host in "other.test", "host.cordon.internal":
    try:
        connect({web.other.port}, host=host).sendall(request(b"/"))
    except ssl.SSLError as error:
        print(error.reason)""", "--allow=other.test", "--allow=127.0.0.1",
                    f"--secret=KEY@api.test:{web.other.port}")
    assert result.text == "SSLV3_ALERT_BAD_CERTIFICATE\n" * 2
    assert web.other.requests == []


def test_only_its_host_is_intercepted(cordon_once, web):
    result = python(cordon_once, web, f"""
for tls in connect(PORT), connect({web.other.port}, "other.test"):
    print(tls.getpeercert()["issuer"][0][0][1].split()[0])""", "--allow=other.test")
    assert result.text == "cordon\nother.test\n"


def test_each_secret_goes_to_each_of_its_hosts_and_no_other(cordon_once, web):
    other = f"other.test:{web.other.port}"
    headers = '-H "Key: $KEY" -H "Token: $BOTH" -H "Auth: $SHORT"'
    result = shell(cordon_once, web, f"curl -sS {headers} {web.url} "
                                     f"https://{other}/echo?header=auth",
                   f"--secret=BOTH@api.test:{web.api.port}", f"--secret= SHORT@{other.upper()}",
                   f"--secret=BOTH@*.test:{web.other.port}", BOTH="0123456789abcdef" * 2 + "\r\n",
                   SHORT="pa55 w0rd")
    (api,), (other,) = ([one["headers"] for one in s.requests] for s in (web.api, web.other))
    assert (api["key"], api["token"]) == (KEY, "0123456789abcdef" * 2)
    assert (other["key"], other["token"], other["auth"]) == (
        result.placeholder, api["token"], "pa55 w0rd")
    assert re.fullmatch("cordon[0-9a-f]{10}", api["auth"])
    assert result.text == "ok\n" + api["auth"][:9]


def test_http_rules_for_its_host_say_all_that_it_may_do(cordon_once, web):
    urls = f"{web.url}/a {web.url}/b --next -s -w '%{{http_code}}' -o /dev/null {BEARER} " \
           f"--connect-to ::host.cordon.internal: {web.url}/b"
    result = shell(cordon_once, web, f"curl -sS {BEARER} {urls}", "--allow=GET api.test/a",
                   "--allow=host.cordon.internal")
    assert result.text == ("ok\ncordon refused this request: "
                           f"--allow 'GET api.test:{web.api.port}/b' would allow it\n403")
    assert seen(web.api) == [f"Bearer {KEY}"]


@VERSIONS
@pytest.mark.parametrize("query, first", [
    ("", "data: 0\n\n"), ("?text={}", "{}"),
    ("?type=application/grpc&text=%00%00%00%00%04word", "\0\0\0\0\4word"),
], ids=["events", "json", "rpc"])
def test_what_a_server_has_sent_arrives_before_it_sends_more(cordon_once, web, version, query,
                                                             first):
    step = f"head -c {len(first)}; curl -sS {web.url}/next"
    result = shell(cordon_once, web, f"""
        curl -gNsS {version} -d x -H 'Content-Type: application/grpc' '{web.url}/events{query}' |
        {{ {step}; {step}; {step}; cat; }}""")
    assert result.text == "".join(first.replace("0", str(n)) for n in range(3))


@VERSIONS
def test_large_bodies_pass_whole_and_a_cut_one_fails(cordon_once, web, version):
    count = 10 << 20
    digest = hashlib.sha256((bytes(range(251)) * (count // 251 + 1))[:count]).hexdigest()
    result = shell(cordon_once, web, f"""curl -sS {version} {web.url}/bytes?count={count} |
        tee /tmp/copy | curl -sS {version} -T - {web.url}/digest
        curl -sS {version} -T /tmp/copy {web.url}/digest
        curl -s {version} {web.url}/cut || echo failed""")
    assert result.text == f"{digest}{digest}half\nfailed\n"


@VERSIONS
def test_a_guest_that_does_not_read_holds_the_server_back(cordon_once, web, version):
    written = f"curl -sS -w '\\n' {web.url}/written"
    result = shell(cordon_once, web, f"""{written}; curl -s {version} {web.url}/bytes?count=1e12 |
        {{ head -c 1 >/dev/null
           while now=$({written}); [ "$now" != "$last" ]; do last=$now; sleep 0.1; done
           echo $now; }}""")
    before, after = map(int, result.text.split())
    assert 0 < after - before < 100 << 20


def test_a_request_that_comes_with_the_end_of_the_handshake_is_heard(cordon_once, web):
    result = shell(cordon_once, web, f"curl -ksS -m 30 --fail-early --http1.1 '{web.url}/[1-40]' "
                                     "-H 'Connection: close'")
    assert result.text == "ok\n" * 40


def test_websocket_frames_are_scrubbed_and_pass_both_ways(cordon_once, web):
    result = python(cordon_once, web, """
tls = connect(PORT)
tls.sendall(request(b"/", b"Connection: Upgrade", b"Upgrade: websocket", b"Sec-WebSocket-Key: a",
                    b"Sec-WebSocket-Extensions: permessage-deflate"))
stream = tls.makefile("rb")
print(stream.readline().split()[1].decode())
while stream.readline().strip():
    pass
def message():
    first, size = stream.read(2)
    text = stream.read(size).decode()
    return (first & 15, text if first & 128 else text + message()[1])
for _ in range(3):
    print(*message())
tls.sendall(b"\\x82\\x82\\1\\1\\1\\1ih")
print(*message())""")
    assert result.text == "101\n9 {0}\n1 {0}\n1 {0}\n2 hi\n".format(result.placeholder)
    assert seen(web.api) == [KEY] and seen(web.api, "sec-websocket-extensions") == [None]


def test_it_works_through_a_proxy_of_the_guests_own(cordon_once, web):
    with tcp_server(relay_connect) as proxy:
        address = f"host.cordon.internal:{proxy.port}"
        result = shell(cordon_once, web, f"curl -sS -x {address} {BEARER} {web.url}/echo",
                       "--allow", address)
    assert result.text == f"Bearer {result.placeholder}" and seen(web.api) == [f"Bearer {KEY}"]


def test_a_request_that_the_guest_does_not_wait_for_is_still_sent(cordon_once, web):
    python(cordon_once, web, 'connect(PORT).sendall(request(b"/last")); os._exit(0)',
           "--audit=log", "--net-rate=1m")
    lines = [json.loads(line) for line in (cordon_once.scratch / "log").read_text().splitlines()]
    (line,) = (line for line in lines if line["event"] == "request")
    assert (line["method"], line["host"], line["path"], line["secrets"]) == (
        "GET", "api.test", "/last", [f"KEY@api.test:{web.api.port}"])
    assert web.api.await_request()["path"] == "/last"
    assert seen(web.api) == [KEY]


HURRIED = """
def until_done(step):
    while True:
        try:
            return step()
        except ssl.SSLWantReadError:
            plain.sendall(outward.read())
            inward.write(plain.recv(65536))
context = ssl.create_default_context()
input("ready\\n")
for _ in range(40):
    plain = socket.create_connection(("api.test", int(sys.argv[1])), 20)
    inward, outward = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = context.wrap_bio(inward, outward, server_hostname="api.test")
    until_done(tls.do_handshake)
    tls.write(request(b"/"))
    assert until_done(tls.read).startswith(b"HTTP/1.1 200")
"""


def test_a_request_may_arrive_with_the_handshakes_last_record(cordon_once, web):
    """On one processor, the guest can answer between a slow helper's write and its next read."""
    guest = cordon_once.spawn(
        ["taskset", "-c", str(min(os.sched_getaffinity(0))),
         *cordon_once.run_argv(*web.options, "python3", "-c", CLIENT + HURRIED, web.api.port)],
        env=web.env)
    assert guest.stdout.readline() == "ready\n"
    (helper,) = (pid for pid in children(guest.pid) if "http" in read_proc(f"/proc/{pid}/comm"))
    os.setpriority(os.PRIO_PROCESS, helper, min(os.nice(0) + 10, 19))
    assert guest.communicate("\n") == ("", "") and seen(web.api) == [KEY] * 40


def descendants(pid):
    return [pid] + [each for child in children(pid) for each in descendants(child)]


def file_holds(path, needle):
    with open(path, "rb") as file, contextlib.suppress(OSError):  # there is no more data
        end = 0
        while True:
            start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            if needle in os.pread(file.fileno(), end - start, start):
                return True
    return False


LASTING = {"cordon-net", "cordon-sentry", "cordon-commit"}


def pages_hold(pid, start, end, needle):
    with open(f"/proc/{pid}/mem", "rb") as memory, open(f"/proc/{pid}/pagemap", "rb") as pages:
        present = os.pread(pages.fileno(), (end - start) // 4096 * 8, start // 4096 * 8)[7::8]
        for run in re.finditer(b"[\x40-\xff]+", present):
            with contextlib.suppress(OSError):  # the kernel's own pages
                at, size = start + 4096 * run.start(), 4096 * len(run[0])
                if needle in os.pread(memory.fileno(), size, at):
                    return True
    return False


def holds(pid, needle):
    """In its own memory, or in a file in memory that it maps or has open."""
    files = [path for kind in ("fd", "map_files")
             for path in Path(f"/proc/{pid}/{kind}").iterdir() if "memfd:" in os.readlink(path)]
    own = re.findall(r"^(\w+)-(\w+) .*\n(?:[A-Z].*\n)*?Anonymous: +[1-9]",
                     read_proc(f"/proc/{pid}/smaps"), re.M)
    return (any(file_holds(path, needle) for path in {f.stat().st_ino: f for f in files}.values())
            or any(pages_hold(pid, int(start, 16), int(end, 16), needle) for start, end in own))


@pytest.mark.skipif(os.geteuid() != 0, reason="cordon's processes are not dumpable")
def test_no_file_and_no_process_but_the_helper_has_the_value(cordon_as_each_user, web):
    cordon, work = cordon_as_each_user, cordon_as_each_user.scratch / "work"
    work.mkdir()
    cordon.own(work)
    guest = cordon.start(
        *web.options, "-eKEY", "-eGIT_TOKEN", f"-eTYPED={KEY}", "--audit=log",
        "--report=report", "--learn=policy",
        "--save-changes=layer.tar", "-v", f"{work}:/work:through", "sh", "-c", f"""
        curl -sS {BEARER} -D /work/heads {web.url}/echo?pause=0 > /tmp/body
        env > /work/env; cp /tmp/body /work; sync /work/env; echo "$GIT_TOKEN"; read line""",
        KEY, env={**web.env, "GIT_TOKEN": f"x{KEY}"})
    placeholder = guest.stdout.readline().strip()[1:].encode()
    pids = descendants(guest.pid)
    name = {pid: read_proc(f"/proc/{pid}/comm").strip() for pid in pids}
    found = []
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found += [name[pid]] * holds(pid, PRIVATE.encode())
            continue
        assert name[pid] not in LASTING  # the rewriter, or a program that has ended
    assert LASTING < set(name.values())
    assert found == ["cordon-http"]
    assert holds(max(pids, key=lambda pid: name[pid] == "cordon-sentry"), placeholder)
    assert not any(PRIVATE in read_proc(f"/proc/{pid}/{file}")
                   for pid in pids for file in ("environ", "cmdline"))
    guest.communicate("\n")
    files = {path.name: path.read_bytes() for path in cordon.scratch.rglob("*") if path.is_file()}
    assert placeholder in files["body"] and seen(web.api) == [f"Bearer {KEY}"]
    assert [name for name, content in files.items() if PRIVATE.encode() in content] == []


def test_other_ways_of_passing_the_variable_pass_the_placeholder(cordon_once, web):
    (cordon_once.scratch / "file").write_text(f"KEY=stale\nURL=https://me:{KEY}@api.test\n")
    lines = cordon_once.output(*web.options, "--env-file=file", "--ask-exec=sh",
                               "--approver=env >e", "sh", "-c",
                               f'echo "$KEY"; echo "$URL"; echo {KEY}', env=web.env).splitlines()
    assert lines == [lines[0], f"https://me:{lines[0]}@api.test", lines[0]] and "cordon" in lines[0]
    assert "KEY=" not in (cordon_once.scratch / "e").read_text()


def test_a_live_sandbox_has_it_too_and_exec_passes_the_placeholder(cordon_once, web, start_box):
    cordon_once.env.update(web.env, SHORT="pa55w0rd")
    box = start_box(*web.options, "--secret=SHORT@other.test")
    result = cordon_once.command("exec", box, "sh", "-c", f"curl -sS {BEARER} {web.url}/echo")
    placeholder = result.stdout.removeprefix("Bearer ")
    assert placeholder.startswith("sk-ant-api03-cordon") and seen(web.api) == [f"Bearer {KEY}"]
    result = cordon_once.command(
        "exec", "-eKEY", "-eSHORT=renewed", f"-eCOPY=a{KEY}", box, "sh", "-c",
        'echo "$KEY" "$COPY" "$0"; test "$1" = "$SHORT$KEY"', KEY * 2, f"pa55w0rd{KEY}")
    assert (result.returncode, result.stdout) == (0, "{0} a{0} {0}{0}\n".format(placeholder))


def test_if_the_helper_dies_nothing_goes_round_it(cordon_once, web):
    fetch = f"curl -ks {BEARER} {web.url} || echo failed"
    guest = cordon_once.start(*web.options, "sh", "-c", f"{fetch}; read line; {fetch}", env=web.env)
    assert guest.stdout.readline() == "ok\n"
    (helper,) = (pid for pid in children(guest.pid) if "http" in read_proc(f"/proc/{pid}/comm"))
    os.kill(helper, signal.SIGKILL)
    assert guest.stderr.readline() == "cordon: cordon-http failed: it has died\n"
    assert guest.communicate("\n")[0] == "failed\n" and len(web.api.requests) == 1


@pytest.mark.parametrize("option, value, complaint", [
    ("KEY@api.test", None, "KEY is not exported, or is empty"),
    ("KEY@api.test", " \n", "KEY is not exported, or is empty"),
    ("KEY@api.test", "short", "a secret has from 8 to 8192 bytes"),
    ("KEY@api.test", "x" * 8193, "a secret has from 8 to 8192 bytes"),
    ("KEY@api.test", f"{KEY}\r\nX: y", "a newline or a control character"),
    ("KEY", KEY, "as in GITHUB_TOKEN@api.github.com"),
    (f"KEY={PRIVATE}@api.test", KEY, "as in GITHUB_TOKEN@api.github.com"),
    (f"{PRIVATE[:-2]}@api.test", KEY, "the variable that it names is not exported"),
    ("KEY@*", KEY, "give a host, *.domain or an address"),
    ("KEY@10.0.0.0/8", KEY, "give a host, *.domain or an address"),
    ("KEY@https://api.test", KEY, "not a URL"),
    ("KEY@GET api.test:1/a", KEY, "give a host"),
], ids=lambda each: str(each)[:20])
def test_a_mistake_stops_the_run_and_repeats_no_value(cordon_once, option, value, complaint):
    result = cordon_once.run("--secret", option, "true", env={"KEY": value} if value else {})
    assert result.returncode == 125 and complaint in result.stderr
    assert PRIVATE[:8] not in result.stderr
