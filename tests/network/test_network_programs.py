"""Real servers inside the sandbox, and real clients reaching the test's own servers outside."""

import subprocess

import pytest

from harness.registries import add_npm_package, add_repository, add_wheel
from harness.servers import file_server, make_certificate

NAME = "files.test"

# Each script reads its server's log through a FIFO, to know when it is listening.
INSIDE = {
    "redis": ("""
        mkfifo log
        redis-server --save '' --unixsocket /tmp/redis.sock >log &
        exec 3<log; grep -q 'Ready to accept' <&3
        redis-benchmark -t incr -n 2000 -c 20 -P 4 -q >/dev/null
        redis-cli -s /tmp/redis.sock get counter:__rand_int__
        """, "2000\n"),
    "nginx": ("""
        seq 300000 >big
        echo "pid pid; worker_processes 2; events {} http { access_log off; sendfile on;
            $(printf '%s_temp_path t;' client_body proxy fastcgi uwsgi scgi)
            server { listen [::1]:8081; root /tmp; }
            server { listen 8080; location / { proxy_pass http://[::1]:8081; } } }" >conf
        /usr/sbin/nginx -p /tmp -c conf -e error.log
        curl -fsS localhost:8080/big | cmp - big && echo same
        """, "same\n"),
    "postgresql": ("""
        PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
        initdb --no-sync --auth-local=peer --auth-host=trust data >/dev/null
        pg_ctl -D data -o '-k /tmp' -l log start >/dev/null
        psql -h /tmp -qc 'create table t as select generate_series(1, 1000) n' postgres
        psql -h localhost -Atc 'select sum(n) from t' postgres
        pg_ctl -D data stop >/dev/null
        """, "500500\n"),
    "iproute2": ("""
        python3 -c 'import os, socket
server = socket.create_server(("127.0.0.1", 7000))
os.system("ss -Hltn 2>&1; ip -brief address")' | xargs
        """, "LISTEN 0 0 127.0.0.1:7000 0.0.0.0:* lo UNKNOWN 127.0.0.1/8 ::1/128\n"),
    "asyncio": ("""python3 -c 'import asyncio
async def shout(reader, writer):
    writer.write((await reader.read()).upper())
    writer.close()
async def ask():
    reader, writer = await asyncio.open_connection("localhost", 7000)
    writer.write(b"x" * 2_000_000)
    writer.write_eof()
    return (await reader.read()).count(b"X")
async def main():
    async with await asyncio.start_server(shout, None, 7000):
        print(sum(await asyncio.gather(*(ask() for _ in range(5)))))
asyncio.run(main())'
        """, "10000000\n"),
    "multiprocessing": ("""python3 -c 'import multiprocessing
context = multiprocessing.get_context("forkserver")
with context.Pool(2) as pool, context.Manager() as manager:
    print(manager.list(pool.map(abs, [-1, -2]))[:])'
        """, "[1, 2]\n"),
    "node": ("""node -e '
const server = require("http").createServer((request, response) => request.pipe(response))
server.listen(0, async () => {
    const url = `http://localhost:${server.address().port}`
    console.log((await (await fetch(url, {method: "POST", body: "x".repeat(3e6)})).text()).length)
    console.log(Object.keys(require("os").networkInterfaces()))
    process.exit()
})'
        """, "3000000\n[ 'lo' ]\n"),
}


@pytest.mark.parametrize("program", INSIDE)
def test_server_and_client_inside(cordon_once, program):
    script, expected = INSIDE[program]
    assert cordon_once.output("-u", "1000", "-w", "/tmp", "bash", "-ec", script) == expected


GETADDRINFO = """
#include <netdb.h>
#include <stdio.h>
int main(int argc, char **argv) {
    struct addrinfo *found, hints = {.ai_flags = AI_ADDRCONFIG, .ai_family = AF_INET};
    for (char host[99] = "none"; *++argv; puts(host), sprintf(host, "none"))
        if (!getaddrinfo(*argv, "80", &hints, &found))
            getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof host, 0, 0, 0);
}"""
RESOLVERS = {
    "glibc": ("main.c", GETADDRINFO, ["gcc", "main.c"], ["./a.out"]),
    "musl": ("main.c", GETADDRINFO, ["musl-gcc", "-static", "main.c"], ["./a.out"]),
    "go": ("main.go", """package main
        import ("fmt"; "net"; "os"; "strings")
        func main() {
            for _, name := range os.Args[1:] {
                names := []string{"none"}
                if found, err := net.LookupHost(name); err == nil {
                    names, _ = net.LookupAddr(found[0])
                }
                fmt.Println(strings.TrimSuffix(names[0], "."))
            }
        }""", ["go", "build", "-tags=netgo", "main.go"], ["./main"]),
    "c-ares": ("main.js", """const dns = require("dns").promises;
        (async () => {
            for (const name of process.argv.slice(2))
                console.log(...await dns.resolve4(name).then(found => dns.reverse(found[0]),
                                                             () => ["none"]))
        })()""", ["true"], ["node", "main.js"]),
}


@pytest.mark.parametrize("library", RESOLVERS)
def test_resolver_answers_both_ways(cordon_once, library):
    source, text, build, run = RESOLVERS[library]
    (cordon_once.scratch / source).write_text(text)
    subprocess.run(build, cwd=cordon_once.scratch, check=True)
    assert cordon_once.output("--workspace=.", "--allow=*.good.test", *run,
                              "A.good.test", "evil.test", "b.good.test.").split() == [
        "a.good.test", "none", "b.good.test"]


OUTSIDE = {
    "curl": ("curl -fsS --cacert /ca.pem $URL/repo/file", "cloned\n"),
    "git": ("git -c http.sslCAInfo=/ca.pem clone -q $URL/repo/.git && cat repo/file", "cloned\n"),
    "pip": ("python3 -m pip install -q --cert /ca.pem -i $URL/simple -t . demo && python3 -m demo",
            "imported\n"),
    "npm": ("npm install -s --no-audit --cafile /ca.pem --registry $URL demo && node -r demo -e 0",
            "required\n"),
}


@pytest.mark.parametrize("client", OUTSIDE)
def test_client_reaches_an_allowed_server_over_tls(cordon_once, client):
    script, expected = OUTSIDE[client]
    root = cordon_once.scratch
    certificate = make_certificate(root / "ca.pem", NAME)
    with file_server(root, certificate) as server:
        url = f"https://{NAME}:{server.port}"
        add_repository(root)
        add_wheel(root)
        add_npm_package(root, url)
        assert cordon_once.output(
            f"--add-host={NAME}:127.0.0.1", f"--allow={NAME}:{server.port}", "-e", f"URL={url}",
            "-v", f"{certificate}:/ca.pem", "-w", "/tmp", "sh", "-c", script) == expected
        assert server.log
