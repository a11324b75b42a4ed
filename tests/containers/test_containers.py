"""Containers under podman and containerd. Each test also runs on runc, to show that it is fair."""

import itertools
import json
import os
import pty
import re
import select
import termios

import pytest

from harness.cri import Pod
from harness.driver import ROOT
from harness.engines import IMAGE, PATIENCE, Containerd, Machine, Podman, wait_until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the engines need root")

MEMORY = str(32 << 20)
HOG = "head -c 64m /dev/zero | tail -c 64m"  # which is bounded, whatever the limit does
IDLE = "sleep 1000 & wait"
SYSTEM = ["--volume=/usr:/usr:ro", "--volume=/usr/lib:/lib:ro", "--volume=/usr/lib64:/lib64:ro"]
names = (f"c{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def machine(stage, tmp_path_factory):
    handler = re.search(r"```toml\n(.*?)```", (ROOT / "docs/containers.md").read_text(), re.S)[1]
    with Machine(tmp_path_factory.mktemp("machine")) as machine:
        machine.start_containerd(handler.replace("/usr/bin", str(stage.directory)))
        yield machine


@pytest.fixture(params=["runc", "cordon"])
def runtime(request, stage):
    return "/usr/sbin/runc" if request.param == "runc" else stage.directory / "cordon-oci"


@pytest.fixture(params=[Podman, Containerd])
def engine(request, runtime):
    return request.param(runtime)


@pytest.fixture
def podman(runtime):
    return Podman(runtime)


@pytest.fixture
def name():
    return next(names)


def read_line(process):
    assert select.select([process.stdout], [], [], PATIENCE)[0], "it prints nothing"
    return process.stdout.readline()


def start(machine, engine, name, script, **options):
    """A container in the foreground, once its script has printed a line."""
    process = machine.start(*engine.run(name, "sh", "-c", script, **options))
    assert read_line(process) == "ready\n"
    return process


def test_streams_and_exit_status(machine, engine, name):
    script = 'read -r line; echo "$$ got $line"; echo trouble >/proc/1/fd/2; exit 7'
    result = machine.run(*engine.run(name, "sh", "-c", script), input="a line\n")
    assert (result.returncode, result.stdout, result.stderr) == (7, "1 got a line\n", "trouble\n")


def test_a_program_that_cannot_run(machine, podman, name):
    assert machine.run(*podman.run(name, "absent")).returncode == 127
    assert machine.run(*podman.run(name, "/etc/passwd")).returncode == 126


def converse(machine, words):
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (31, 99))
    process = machine.start(*words, stdin=slave, stdout=slave, stderr=slave)
    seen = b""
    for prompt, answer in (b"size known", b"hello\r"), (b"got hello", b""):
        while prompt not in seen:
            wait_until(lambda: select.select([master], [], [], 0)[0], f"{prompt} follows {seen}")
            seen += os.read(master, 4096)
        os.write(master, answer)
    status = process.wait(PATIENCE)
    os.close(master)
    os.close(slave)
    return status


DIALOGUE = """until [ "$(stty size 2>&1)" = "31 99" ]; do sleep 0.02; done
echo size known >/dev/tty; read -r line; echo got $line; test -t 0 -a -t 1 -a -t 2 && exit 3"""


def test_a_terminal(machine, engine, name):
    assert converse(machine, engine.run(name, "sh", "-c", DIALOGUE, terminal=True)) == 3


def test_exec_pause_and_stop(machine, engine, name):
    # To look up --user, ctr 1.6.20 mounts the root again, after which overlayfs cannot copy up.
    script = f"trap 'exit 9' TERM; echo kept >/tmp/note; sync /tmp/note; echo ready; {IDLE}"
    first = start(machine, engine, name, script)

    script = 'read -r line; echo $line $(cat /tmp/note) $(id -u) $PPID; echo trouble >&2; exit 5'
    result = machine.run(*engine.exec(name, "sh", "-c", script, user="1000"), input="given\n")
    assert (result.returncode, result.stdout) == (5, "given kept 1000 0\n")
    assert result.stderr.startswith("trouble\n")
    assert converse(machine, engine.exec(name, "sh", "-c", DIALOGUE, terminal=True)) == 3

    machine.output(*engine.pause(name))
    assert machine.run(*engine.exec(name, "true")).returncode != 0
    machine.output(*engine.resume(name))
    machine.output(*engine.kill(name, "TERM"))
    assert first.wait(PATIENCE) == 9


def test_the_first_process_is_init(machine, podman, name):
    script = """kill -TERM 1; kill -KILL 1; kill -STOP 1
        orphan=$(sh -c 'sleep 9 >/dev/null & echo $!'); grep PPid /proc/$orphan/status
        kill -KILL -1; echo $PPID; ls /proc | grep -cx 1"""
    assert machine.output(*podman.run(name, "sh", "-c", script)) == "PPid:\t1\n0\n1\n"


def test_what_was_synced_to_a_volume_outlasts_a_kill(machine, engine, name, tmp_path):
    (tmp_path / "old").write_text("from the host\n")
    script = f"""cd /data; mkdir sub; mv old sub/moved; ln -s sub/moved link
        echo synced >new; chown 1000:1001 new; chmod 6750 new; chmod g+s sub; sync new . sub
        echo ready; until [ -e late ]; do sleep 0.02; done; cat late; {IDLE}"""
    process = start(machine, engine, name, script, volume=(tmp_path, "/data", "rw"))

    def check():
        new = (tmp_path / "new").stat()
        assert (new.st_uid, new.st_gid, new.st_mode & 0o7777) == (1000, 1001, 0o6750)
        assert (tmp_path / "sub").stat().st_mode & 0o7777 == 0o2755
        assert (tmp_path / "new").read_text() == "synced\n"
        assert (tmp_path / "link").read_text() == "from the host\n"
        assert not (tmp_path / "old").exists()

    check()
    (tmp_path / "draft").write_text("added meanwhile\n")
    (tmp_path / "draft").rename(tmp_path / "late")
    assert read_line(process) == "added meanwhile\n"
    machine.output(*engine.kill(name, "KILL"))
    assert process.wait(PATIENCE) == 137
    check()


def test_a_read_only_volume(machine, engine, name, tmp_path):
    (tmp_path / "file").write_text("as it was\n")
    words = engine.run(name, "sh", "-c", "cat /data/file; echo >/data/file",
                       volume=(tmp_path, "/data", "ro"))
    result = machine.run(*words)
    assert result.stdout == (tmp_path / "file").read_text() == "as it was\n"
    assert "Read-only file system" in result.stderr


def test_the_root_keeps_its_changes_across_a_restart(machine, podman, name):
    script = "echo again >>/home/alice/log; rm -f /bin/wc; cat /home/alice/log"
    machine.output(*podman.base, "create", "--name", name, "--network", "none", IMAGE, "sh", "-c",
                   script)
    machine.output(*podman.base, "start", "--attach", name)
    assert machine.output(*podman.base, "start", "--attach", name) == "again\nagain\n"
    changes = machine.output(*podman.base, "diff", name).splitlines()
    assert {"A /home/alice/log", "D /bin/wc"} <= set(changes)


def test_podman_cp_reaches_the_container_and_not_the_host(machine, podman, name, tmp_path):
    """The container has a /tmp too, but no `tmp_path`."""
    (tmp_path / "decoy").write_text("the host's\n")
    (tmp_path / "volume").mkdir()
    script = f"echo made >/tmp/made; sync /tmp/made; echo ready; {IDLE}"
    process = start(machine, podman, name, script, volume=(tmp_path / "volume", "/a/b", "rw"))
    copy = [*podman.base, "cp"]

    assert machine.run(*copy, f"{name}:{tmp_path}/decoy", tmp_path / "copy").returncode != 0
    machine.output(*copy, f"{name}:/tmp/made", tmp_path / "copy")
    machine.output(*copy, tmp_path / "copy", f"{name}:/a/b/again")
    assert (tmp_path / "volume/again").read_text() == "made\n"
    assert machine.output(*podman.exec(name, "cat", "/a/b/again")) == "made\n"
    machine.output(*podman.kill(name, "KILL"))
    process.wait(PATIENCE)


def test_a_file_may_be_larger_than_the_memory_limit(machine, podman, name, tmp_path):
    script = """cd /data; exec 3>big; dd if=/dev/zero bs=1M count=48 >&3; echo end >&3
        echo middle | dd of=big bs=1 seek=1000000 conv=notrunc,fsync; mv big moved; sync moved
        echo again >>moved; tr -d '\\0' <moved"""
    words = podman.run(name, "sh", "-ec", script, volume=(tmp_path, "/data", "rw"), memory="24m")
    assert machine.output(*words) == "middle\nend\nagain\n"
    data = (tmp_path / "moved").read_bytes()
    assert data == bytes(10**6) + b"middle\n" + bytes((48 << 20) - 10**6 - 7) + b"end\nagain\n"


def test_a_memory_limit_kills_the_process_that_passes_it(machine, engine, name):
    script = f"head -c 4m /dev/zero | tail -c 4m | wc -c; {HOG} >/dev/null; echo $?"
    result = machine.run(*engine.run(name, "sh", "-c", script, memory=MEMORY))
    assert result.stdout == f"{4 << 20}\n137\n"


def test_the_process_is_set_up_as_asked(machine, podman, name):
    options = """--user alice --group-add 77 --cap-drop all --cap-add net_bind_service --umask 027
        --ulimit nofile=100:200 --workdir /home/alice --env GREETING=hi --hostname box --read-only
        --security-opt no-new-privileges --tmpfs /scratch:size=1m,noexec,mode=1777
        --ulimit nproc=900:900 --oom-score-adj 300 --security-opt mask=/etc/group""".split()
    script = """id -G; umask; ulimit -Sn; ulimit -Hn; pwd; echo $GREETING $HOME; hostname
        grep -E '^(CapBnd|CapEff|NoNewPrivs)' /proc/self/status | cut -f2
        cat /proc/self/oom_score_adj /etc/group; touch file
        echo true >/scratch/x; chmod +x /scratch/x; /scratch/x
        head -c 2m /dev/zero >/scratch/big || echo full"""
    result = machine.run(*podman.run(name, "sh", "-c", script, options=options))
    assert result.stdout.splitlines() == [
        "1000 77", "0027", "100", "200", "/home/alice", "hi /home/alice", "box",
        "0000000000000400", "0000000000000400", "1", "300", "full"]
    assert "Read-only file system" in result.stderr
    assert "/scratch/x: Permission denied" in result.stderr


def test_a_seccomp_profile(machine, podman, name, tmp_path):
    (tmp_path / "profile").write_text(json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
        {"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO", "errnoRet": 28},
        {"names": ["kill"], "action": "SCMP_ACT_ERRNO",
         "args": [{"index": 1, "op": "SCMP_CMP_EQ", "value": 10}]},
        {"names": ["write"], "action": "SCMP_ACT_ERRNO",
         "args": [{"index": 2, "op": "SCMP_CMP_EQ", "value": 1234}]}]}))
    script = """mkdir /d 2>&1; kill -USR1 1 2>&1; kill -USR2 1 && echo sent
        for n in 1233 1234; do dd if=/dev/zero bs=$n count=50 2>/dev/null | wc -c; done"""
    options = ["--security-opt", f"seccomp={tmp_path}/profile"]
    lines = machine.output(*podman.run(name, "sh", "-c", script, options=options)).splitlines()
    assert [line.split(": ")[-1] for line in lines] == [
        "No space left on device", "Operation not permitted", "sent", "61650", "0"]


def test_rootless_podman(machine, podman, name):
    home = f"/run/{name}"
    machine.output("install", "-D", "-t", home, machine.make_image(),
                   machine.env["CONTAINERS_CONF"])
    machine.output("chown", "-R", "nobody", home)
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env", "-C", home,
                 f"HOME={home}", f"XDG_RUNTIME_DIR={home}", "STORAGE_DRIVER=vfs",
                 f"CONTAINERS_CONF={home}/containers.conf"]
    machine.output(*as_nobody, "podman", "load", "--input", "image.tar")
    words = podman.run(name, "sh", "-c", "id -u >/data/out", volume=(home, "/data", "rw"))
    machine.output(*as_nobody, *words)
    assert machine.output("find", f"{home}/out", "-user", "nobody", "-exec", "cat", "{}", "+") == (
        "0\n")


@pytest.fixture(scope="module")
def network(machine):
    """A namespace at 198.51.100.2, joined to the machine at 198.51.100.1."""
    machine.output("sh", "-ec", """ip netns add pod
        ip link add name outer type veth peer name inner netns pod
        ip address add 198.51.100.1/24 dev outer; ip link set outer up
        ip -n pod address add 198.51.100.2/24 dev inner; ip -n pod link set inner up
        ip -n pod link set lo up; ip -n pod route add default via 198.51.100.1""")
    return "/run/netns/pod"


CLIENT = """
import socket
def ask(port):
    with socket.create_connection(("198.51.100.2", port), 60) as peer:
        return peer.makefile().read()
with socket.create_server(("198.51.100.1", 7000)) as server:
    print(ask(8080), end="")
    peer, address = server.accept()
    print(address[0], peer.makefile().read(), end="")
try:
    ask(8080)
except ConnectionRefusedError:
    print("closed")
"""


def test_a_server_is_reached_in_the_namespace_it_was_given(machine, engine, name, network):
    script = f"""(nc -l -p 8080 -e sh -c 'ip route; netstat -tn | grep -o 198.51.100.1: | head -1'
                  echo called back | nc 198.51.100.1 7000) &
        until netstat -tl | grep -q 8080; do sleep 0.01; done; echo ready; {IDLE}"""
    process = start(machine, engine, name, script, network=network)
    lines = machine.output("/usr/bin/python3", "-c", CLIENT).splitlines()
    assert lines[0].startswith("default via 198.51.100.1 dev ")
    assert lines[-3:] == ["198.51.100.1:", "198.51.100.2 called back", "closed"]
    machine.output(*engine.kill(name, "KILL"))
    assert process.wait(PATIENCE) == 137


UDP_SERVER = """
from socket import *
both = socket(AF_INET6, SOCK_DGRAM)
both.bind(("::", 53))
try:
    socket().bind(("203.0.113.1", 80))
except OSError as error:
    print("ready" if error.errno == 99 else error, flush=True)
for _ in range(2):
    data, sender = both.recvfrom(65536)
    both.sendto(b"%d from %s" % (len(data), sender[0].encode()), sender)
"""

UDP_CLIENT = """
from socket import *
client = socket(AF_INET, SOCK_DGRAM)
client.connect(("198.51.100.2", 53))
client.send(bytes(60000))
print(client.recv(512).decode())
"""


def test_a_udp_server(machine, podman, name, network):
    python = ["/usr/bin/python3", "-Sc"]
    server = machine.start(*podman.run(name, *python, UDP_SERVER, network=network, options=SYSTEM))
    assert read_line(server) == "ready\n"
    assert machine.output(*python, UDP_CLIENT) == "60000 from ::ffff:198.51.100.1\n"
    neighbour = podman.run(next(names), *python, UDP_CLIENT, network=network, options=SYSTEM)
    assert machine.output(*neighbour) == "60000 from ::ffff:198.51.100.2\n"
    assert server.wait(PATIENCE) == 0


@pytest.mark.parametrize("program", ["sockets_inet", "sockets_options"])
def test_sockets_behave_as_on_linux(machine, podman, name, stage, program):
    options = [*SYSTEM, "--user=alice", f"--volume={stage.program('tests/' + program)}:/cases:ro"]
    result = machine.run(*podman.run(name, "/cases", options=options))
    assert result.returncode == 0 and "pass " in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize("handler", ["runc", "cordon"])
def test_a_kubernetes_pod(machine, handler, tmp_path):
    pod = Pod(machine, handler)
    shared = [(tmp_path, "/www")]
    server = pod.start("server", "httpd -p 80 -h /www; httpd -p 127.0.0.1:81 -h /etc; " + IDLE,
                       mounts=shared)
    sidecar = pod.start("sidecar", """echo page >/www/index.html
        until wget -qO- 127.0.0.1:81/hostname 2>/dev/null; do sleep 0.02; done
        hostname; cat /etc/resolv.conf; httpd -p 80 2>&1; exit 4""", int(MEMORY), shared)

    assert pod.wait(sidecar) == 4
    assert pod.log("sidecar") == ["the-pod", "the-pod", "nameserver 192.0.2.53",
                                  "httpd: bind: Address already in use"]
    wait_until(lambda: machine.run("curl", "-s", pod.address).stdout == "page\n", "it is served")
    assert f"inet {pod.address}/24" in pod.exec(server, "ip", "address").decode()
    assert (b"cordon" in pod.exec(server, "cat", "/proc/version")) == (handler == "cordon")
    pod.remove()
    assert machine.run("pgrep", "cordon|httpd").stdout == ""
