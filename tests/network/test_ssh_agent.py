"""--ssh-agent, with the test's own agent, keys and sshd."""

import base64
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
from types import SimpleNamespace

import pytest

from harness.driver import BUILD
from harness.island import receive_exactly
from harness.live import eventually
from harness.servers import tcp_server
from harness.ssh import agent_at
from harness.walls import children, read_proc

SSHD = shutil.which("sshd", path=f"/usr/sbin:{BUILD}/sshd/usr/sbin")
FAILURE = "05"
SIGN_FILE = ["sh", "-c", "cd /tmp; ssh-add -L > key; echo text | ssh-keygen -Y sign -n git -f key"]


def string(data):
    return struct.pack("!I", len(data)) + data


def make_key(cordon, name, kind="ed25519"):
    """Returns its fingerprint."""
    cordon.native("ssh-keygen", "-q", "-t", kind, "-N", "", "-f", name, check=True)
    return cordon.native("ssh-keygen", "-lf", name).stdout.split()[1]


def with_agent(cordon):
    with agent_at(cordon.scratch / "agent", cordon.uid) as env:
        cordon.env.update(env)
        key = make_key(cordon, "key")
        cordon.native("ssh-add", "key", check=True)
        yield SimpleNamespace(cordon=cordon, key=key)


@pytest.fixture
def agent(cordon_once):
    yield from with_agent(cordon_once)


@pytest.fixture
def any_agent(cordon):
    yield from with_agent(cordon)


@pytest.fixture
def server(agent):
    """Runs sshd for each connection, as a user that only it knows. Gives the ssh command for it."""
    scratch, host_key = agent.cordon.scratch, make_key(agent.cordon, "host")
    (scratch / "passwd").write_text(f"git:*:1000:1000::{scratch}:/bin/sh\n")
    as_git = ["bwrap", "--unshare-user", "--uid", "1000", "--gid", "1000", "--dev-bind", "/", "/",
              "--ro-bind", scratch / "passwd", "/etc/passwd"]
    if subprocess.run([*as_git, "true"]).returncode:
        pytest.skip("this host grants no namespaces")
    sshd = [*as_git, SSHD, "-i", "-e", "-f", "/dev/null", "-h", scratch / "host",
            "-oStrictModes=no", f"-oAuthorizedKeysFile={scratch}/key.pub"]
    with tcp_server(lambda client: subprocess.run(sshd, stdin=client, stdout=client)) as tcp:
        known = f"[git.test]:{tcp.port} {(scratch / 'host.pub').read_text()}"
        (scratch / "known").write_text(known)
        yield SimpleNamespace(
            host_key=host_key,
            ssh=f"ssh -F none -oBatchMode=yes -oUserKnownHostsFile=/known -p {tcp.port}",
            options=["--ssh-agent", "--audit=log", "--add-host=git.test:127.0.0.1",
                     "--allow=git.test", "-v", "./known:/known:ro"])


def logged(cordon, *kinds):
    events = map(json.loads, (cordon.scratch / "log").read_text().splitlines())
    return [{name: value for name, value in event.items() if name != "time"}
            for event in events if event["event"] in kinds]


def exchange(*messages):
    """A guest that sends them all at once, and prints each answer's type."""
    return ["python3", "-c", f"""if 1:
        import os, socket
        s = socket.socket(socket.AF_UNIX); s.connect(os.environ["SSH_AUTH_SOCK"])
        s.sendall({b"".join(map(string, messages))!r}); s.shutdown(socket.SHUT_WR)
        answers = s.makefile("rb")
        while length := answers.read(4):
            print(answers.read(int.from_bytes(length, "big"))[:1].hex())"""]


@pytest.mark.parametrize("method", ["host-bound", "unbound"])
def test_a_login_is_logged_with_its_user_and_host(agent, server, method):
    assert agent.cordon.output(*server.options, *server.ssh.split(),
                               f"-oPubkeyAuthentication={method}", "git@git.test",
                               "echo hello") == "hello\n"
    host = {"host_key": server.host_key}
    if method == "unbound":  # whoever has a host's key can bind any session to it
        host = {"host_key": "unknown", "claimed_host_key": server.host_key}
    assert logged(agent.cordon, "sign", "refusal") == [
        {"event": "sign", "key": agent.key, "user": "git", **host}]


def test_git_signs_a_commit_and_pushes_it(agent, server):
    cordon = agent.cordon
    cordon.native("git", "init", "-q", "--bare", "repo", check=True)
    cordon.output(*server.options, "-e", f"GIT_SSH_COMMAND={server.ssh}", "sh", "-ec", """
        cd /tmp; git clone -q git@git.test:repo; cd repo
        git -c user.name=A -c user.email=a@example.org -c gpg.format=ssh \
            -c user.signingkey="key::$(ssh-add -L)" commit -qS --allow-empty -m first
        git push -q origin HEAD:refs/heads/main""")
    (cordon.scratch / "signers").write_text("* " + (cordon.scratch / "key.pub").read_text())
    cordon.native("git", "-C", "repo", "-c", "gpg.ssh.allowedSignersFile=../signers",
                  "verify-commit", "main", check=True)
    assert [event.get("namespace") for event in logged(cordon, "sign")] == [None, "git", None]


def test_a_key_that_the_agent_keeps_for_one_host_works_only_there(agent, server):
    cordon = agent.cordon
    make_key(cordon, "other")
    for host, status in ("host", 0), ("other", 255):
        (cordon.scratch / "hosts").write_text("a " + (cordon.scratch / f"{host}.pub").read_text())
        cordon.native("ssh-add", "-H", "hosts", "-h", "a", "key", check=True)
        result = cordon.run(*server.options, *server.ssh.split(), "git@git.test", "true")
        assert result.returncode == status, result.stderr


def test_a_file_is_signed(any_agent):
    cordon = any_agent.cordon
    (cordon.scratch / "sig").write_text(cordon.output("--ssh-agent", "--audit=log", *SIGN_FILE))
    checked = cordon.native("ssh-keygen", "-Y", "check-novalidate", "-n", "git", "-s", "sig",
                            input="text\n", check=True)
    assert any_agent.key in checked.stdout
    assert logged(cordon, "sign") == [{"event": "sign", "key": any_agent.key, "namespace": "git"}]


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_a_certificate_is_logged_by_its_key(agent, kind):
    cordon, key = agent.cordon, make_key(agent.cordon, "second", kind)
    cordon.native("ssh-keygen", "-qs", "key", "-I", "me", "second.pub", check=True)
    cordon.native("ssh-add", "second", check=True)
    blob = base64.b64decode((cordon.scratch / "second-cert.pub").read_text().split()[1])
    guest = exchange(sign(blob, sshsig(b"x")))
    assert cordon.output("--ssh-agent", "--audit=log", *guest) == "0e\n"
    assert logged(cordon, "sign")[0]["key"] == key


def sshsig(namespace):
    return b"SSHSIG" + string(namespace) + string(b"") + string(b"sha512") + string(bytes(64))


def sign(key, data):
    return b"\x0d" + string(key) + string(data) + bytes(4)


def public_key(cordon):
    return base64.b64decode((cordon.scratch / "key.pub").read_text().split()[1])


def test_nothing_else_reaches_the_agent(agent):
    cordon, key = agent.cordon, public_key(agent.cordon)
    refused = [b"\x13", b"\x12" + string(key), b"\x16" + string(b"locked"), b"", b"\x0b\0",
               b"\x1b" + string(b"query"), sign(key, b"any bytes"), sign(key, sshsig(b"a") + b"\0"),
               sign(key, sshsig(b"a\0b")), sign(key, sshsig(b"a" * 256))]
    result = cordon.run("--ssh-agent", "--audit=log", *exchange(*refused, b"\x0b"))
    assert result.stdout.split() == [FAILURE] * len(refused) + ["0c"]
    assert "it may only list keys and sign" in result.stderr and "only sign for" in result.stderr
    assert len(logged(cordon, "refusal")) == len(refused) - 1 and not logged(cordon, "sign")
    assert cordon.run("--ssh-agent", "sh", "-c",
                      "ssh-keygen -qN '' -t ed25519 -f /tmp/k && ssh-add /tmp/k").returncode == 1
    assert cordon.native("ssh-add", "-l").stdout.split()[1::4] == [agent.key]


@pytest.mark.parametrize("verifies", [False, True])
def test_a_forged_bind_does_not_name_the_host(agent, verifies):
    """The user's key stands for one that the guest has, with which it signs any session's id."""
    cordon, key = agent.cordon, public_key(agent.cordon)
    with socket.socket(socket.AF_UNIX) as direct:
        direct.connect(cordon.env["SSH_AUTH_SOCK"])
        direct.sendall(string(sign(key, b"id" if verifies else b"other")))
        signature = receive_exactly(direct, int.from_bytes(receive_exactly(direct, 4), "big"))[5:]
    parts = b"session-bind@openssh.com", key, b"id", signature
    bind = b"\x1b" + b"".join(map(string, parts)) + b"\0"
    login = (string(b"id") + b"\x32" + string(b"root") + string(b"ssh-connection") +
             string(b"publickey") + b"\1" + string(b"ssh-ed25519") + string(key))
    cordon.output("--ssh-agent", "--audit=log", *exchange(bind, sign(key, login)))
    (event,) = logged(cordon, "sign")
    assert (event["host_key"], "claimed_host_key" in event) == ("unknown", verifies)


def test_a_message_past_the_limit_ends_only_its_connection(agent):
    assert agent.key in agent.cordon.output("--ssh-agent", "sh", "-c", r"""python3 -c 'if 1:
        import socket
        s = socket.socket(socket.AF_UNIX); s.connect("/dev/ssh-agent"); s.send(b"\0\1\0\0")
        assert s.recv(1) == b""' && ssh-add -l""")


@pytest.mark.parametrize("approver, signed, asked", [
    ("true", 2, 2), ("echo always", 2, 1), ("false", 0, 2)])
def test_each_signature_is_put_to_the_approver(agent, approver, signed, asked):
    cordon = agent.cordon
    request = sign(public_key(cordon), sshsig(b"a, user \x1b"))
    output = cordon.output("--ssh-agent", "--ask-ssh", f"--approver=cat >> asked; {approver}",
                           "--audit=log", *exchange(b"\x0b", request, request))
    assert output.split() == ["0c"] + ["0e" if signed else FAILURE] * 2
    assert list(map(json.loads, (cordon.scratch / "asked").read_text().splitlines())) == [
        {"kind": "sign", "key": agent.key, "namespace": "a, user \x1b"}] * asked
    assert len(logged(cordon, "sign")) == signed


def test_a_question_goes_with_its_asker(agent):
    cordon = agent.cordon
    guest = cordon.start("--ssh-agent", "--ask-ssh", "--approver=touch asked; exec sleep 100",
                         "sh", "-c", 'setsid "$@" & read _; kill -9 -$!; ssh-add -l',
                         "sh", *SIGN_FILE)
    eventually(lambda: (cordon.scratch / "asked").exists())
    assert agent.key in guest.communicate("\n", timeout=60)[0]


def test_the_helper_starts_when_needed_and_again_if_it_dies(agent):
    def helpers():
        return [pid for pid in children(guest.pid)
                if read_proc(f"/proc/{pid}/comm") == "cordon-ssh\n"]

    def ask():
        print(file=guest.stdin, flush=True)
        return guest.stdout.readline()

    guest = agent.cordon.start("--ssh-agent", "sh", "-c", "echo; while read _; do ssh-add -l; done")
    assert guest.stdout.readline() and helpers() == []
    assert agent.key in ask()
    os.kill(*helpers(), signal.SIGKILL)
    eventually(lambda: helpers() == [])
    assert agent.key in ask()


def test_many_clients_at_once_in_a_live_sandbox(agent, start_box):
    box = start_box("--ssh-agent", "--read-only")
    output = agent.cordon.command("exec", box, "sh", "-c", "seq 20 | xargs -P20 -I_ ssh-add -l")
    assert output.stdout.count(agent.key) == 20


def test_without_the_option_there_is_no_agent(agent):
    assert agent.cordon.output("sh", "-c", "echo $SSH_AUTH_SOCK /dev/ssh*") == "/dev/ssh*\n"


@pytest.mark.parametrize("option, env, problem", [
    ("--ssh-agent", {}, "SSH_AUTH_SOCK is not set"), ("--ask-ssh", {}, "needs --ssh-agent"),
    ("--ssh-agent", {"SSH_AUTH_SOCK": "missing"}, "SSH_AUTH_SOCK missing: No such file")])
def test_a_missing_agent_stops_the_run(cordon_once, option, env, problem):
    result = cordon_once.run(option, "true", env=env)
    assert result.returncode == 125 and problem in result.stderr
