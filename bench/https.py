"""Times HTTPS with a secret put in by cordon, beside no sandbox, plain --allow and mitmproxy.

usage: ./dev bench-https [ROUNDS]. nginx serves on the loopback, and h2load and curl are the
clients. The contenders of a row take turns, and each gets its median.
"""

import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.servers import free_port, make_certificate

Contender = Callable[[str], str]  # runs a shell command that may use $URL and $KEY

CORDON = os.environ.get("CORDON", "cordon")
HOST = "host.cordon.internal"
KEY = "sk-ant-api03-" + "Zq7Lw9tVx2Kd8RbN4mY" * 5
HEADER = '-H "Authorization: Bearer $KEY"'
BULK_BYTES = 256 << 20
NGINX = """
daemon off; master_process off; pid {0}/pid; error_log {0}/log; events {{}}
http {{
    access_log off; keepalive_requests 1000000000; ssl_protocols TLSv1.3;
    client_body_temp_path {0}; proxy_temp_path {0}; fastcgi_temp_path {0}; uwsgi_temp_path {0};
    scgi_temp_path {0};
    server {{
        listen 127.0.0.1:{1} ssl http2; ssl_certificate {0}/pem; ssl_certificate_key {0}/pem;
        root {0}; if ($http_authorization != "Bearer {2}") {{ return 401; }}
    }}
}}"""


@contextmanager
def listening(port: int, *command: object) -> Iterator[None]:
    with subprocess.Popen([*map(str, command)], env={"PATH": "/usr/sbin:/usr/bin"}) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


def contender(folder: Path, host: str, key: str, *launcher: str) -> Contender:
    # Without the caller's cache, each start would rewrite every program.
    env = {name: os.environ[name] for name in ("HOME", "XDG_CACHE_HOME") if name in os.environ}
    env |= {"PATH": "/usr/bin", "KEY": key, "SSL_CERT_FILE": f"{folder}/pem"}
    return lambda script: subprocess.check_output(
        [*launcher, "sh", "-c", f"URL=https://{host}; {script}"], env=env, text=True)


def requests_a_second(flags: str) -> Callable[[Contender], float]:
    def measure(run: Contender) -> float:
        report = run(f"h2load {flags} -D 1 --warm-up-time 100ms {HEADER} $URL/small")
        if not re.search(r"status codes: [1-9]\d* 2xx, 0 3xx, 0 4xx, 0 5xx", report):
            sys.exit(report)
        return float(re.findall(r"([\d.]+) req/s", report)[0])
    return measure


def megabytes_by_h2load(flag: str) -> Callable[[Contender], float]:
    def measure(run: Contender) -> float:
        report = run(f"h2load {flag} {HEADER} $URL/bulk")
        if f"({BULK_BYTES}) data" not in report:
            sys.exit(report)
        time_taken, unit = re.findall(r"finished in ([\d.]+)(m?s)", report)[0]
        return BULK_BYTES / float(time_taken) / (1e3 if unit == "ms" else 1e6)
    return measure


def megabytes_by_curl(flag: str) -> Callable[[Contender], float]:
    return lambda run: float(run(
        f"curl -qfksS {flag} {HEADER} -o /dev/null -w '%{{speed_download}}' $URL/bulk")) / 1e6


def connections_a_second(run: Contender) -> float:
    times = run(f"curl -qfksS --http1.1 {HEADER} -H 'Connection: close' -w '%{{time_total}} '"
                ' -o /dev/null "$URL/small?[1-20]"').split()
    return 1 / statistics.median(map(float, times))


def start_ms(run: Contender) -> float:
    start = time.perf_counter()
    run("true")
    return (time.perf_counter() - start) * 1e3


def row(title: str, rounds: int, contenders: list[Contender],
        measure: Callable[[Contender], float]) -> list[float]:
    samples = [[measure(each) for each in contenders] for _ in range(rounds)]
    found = [statistics.median(column) for column in zip(*samples)]
    ratios = [found[2] / other for other in found[:1] + found[3:]]
    print(f"{title:34}", *(f"{each:10.{0 if each > 99 else 1}f}" for each in found),
          *[" " * 10] * (4 - len(found)), *(f"{each:11.2f}x" for each in ratios), flush=True)
    return found


def compare(rounds: int, contenders: list[Contender]) -> None:
    print(f"{'':34}", *(f"{name:>10}" for name in ("native", "--allow", "--secret", "mitmproxy")),
          f"{'to native':>12} {'to mitmproxy':>12}")
    one = row("requests/s, one at a time", rounds, contenders, requests_a_second("--h1"))
    row("requests/s, 16 connections", rounds, contenders, requests_a_second("--h1 -c 16"))
    row("requests/s, 16 HTTP/2 streams", rounds, contenders, requests_a_second("-m 16"))
    row("new connections/s", rounds, contenders, connections_a_second)
    row("MB/s, HTTP/1.1, h2load", rounds, contenders, megabytes_by_h2load("--h1"))
    row("MB/s, HTTP/2, h2load", rounds, contenders[:3], megabytes_by_h2load(""))
    row("MB/s, HTTP/1.1, curl", rounds, contenders[:3], megabytes_by_curl("--http1.1"))
    row("MB/s, HTTP/2, curl", rounds, contenders[:3], megabytes_by_curl("--http2"))
    row("ms to start", 10 * rounds, contenders[:3], start_ms)
    print(f"added to a request on an open connection: {1e3 / one[2] - 1e3 / one[0]:.3f} ms; "
          f"by mitmproxy, {1e3 / one[3] - 1e3 / one[0]:.3f} ms")


def main(folder: Path, rounds: int) -> None:
    port, proxy_port = free_port(), free_port()
    make_certificate(folder / "pem", HOST)
    (folder / "small").write_bytes(os.urandom(500).hex().encode())
    (folder / "bulk").write_bytes(os.urandom(1 << 20) * (BULK_BYTES >> 20))
    (folder / "nginx.conf").write_text(NGINX.format(folder, port, KEY))
    inside = f"{HOST}:{port}"
    with listening(port, "nginx", "-e", folder / "log", "-c", folder / "nginx.conf"), listening(
            proxy_port, "mitmdump", "-q", "-k", "--listen-host", "127.0.0.1", "-p", proxy_port,
            "--mode", f"reverse:https://127.0.0.1:{port}", "--set", f"confdir={folder}",
            "--set", "stream_large_bodies=1m",
            "--modify-headers", f"/~q/Authorization/Bearer {KEY}"):
        compare(rounds, [
            contender(folder, f"127.0.0.1:{port}", KEY),
            contender(folder, inside, KEY, CORDON, "run", "--allow", inside, "-e", "KEY"),
            contender(folder, inside, KEY, CORDON, "run", "--secret", f"KEY@{inside}"),
            contender(folder, f"127.0.0.1:{proxy_port}", "placeholder")])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 3)
