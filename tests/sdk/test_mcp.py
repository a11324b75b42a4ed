"""`cordon mcp`, through the official client and line by line."""

import base64
import fcntl
import filecmp
import json
import os
import shutil
import subprocess

import pytest

from harness.driver import BUILD, ROOT, machine_proxies
from harness.guide import follow
from harness.live import eventually, with_lying_sentry
from harness.vault import VALUE, open_vault
from harness.walls import children, read_proc

TEXT_MAX = 30000


@pytest.fixture(scope="module")
def official_client():
    """Installed under build/, again only when the lock file changes."""
    source, copy = ROOT / "tests/sdk/mcp", BUILD / "mcp-client"
    copy.mkdir(exist_ok=True)
    with open(copy / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.copytree(source, copy, dirs_exist_ok=True)
        installed = copy / "installed.json"
        if not installed.exists() or not filecmp.cmp(installed, source / "package-lock.json"):
            subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit"], cwd=copy, check=True,
                           env={**os.environ, **machine_proxies})
            shutil.copy(source / "package-lock.json", installed)
        yield copy / "client.mjs"


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_the_official_client_can_use_every_tool(cordon_once, official_client, revision):
    (cordon_once.scratch / "work").mkdir()
    result = cordon_once.native("node", official_client, revision,
                                *cordon_once.argv("mcp", "--workspace=work"),
                                env={"CORDON_RUNTIME_DIR": str(cordon_once.scratch / "run")})
    assert result.stdout == "passed\n", result.stderr
    assert not list((cordon_once.scratch / "work").iterdir())
    assert not list((cordon_once.scratch / "run").iterdir())


class Server:
    def __init__(self, cordon, *options):
        self.cordon = cordon
        cordon.env["CORDON_RUNTIME_DIR"] = str(cordon.scratch / "run")
        self.process = cordon.spawn(cordon.argv("mcp", "--name=box", *options),
                                    errors="surrogateescape")

    def write(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def send(self, method, id=None, **params):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params,
                               **({} if id is None else {"id": id})}))

    def receive(self):
        return json.loads(self.process.stdout.readline().encode())

    def result(self, tool, **arguments):
        self.send("tools/call", 1, name=tool, arguments=arguments)
        return self.receive()["result"]

    def text(self, tool, failing=False, **arguments):
        result = self.result(tool, **arguments)
        assert result["isError"] == failing, result
        return result["content"][0]["text"]

    def sh(self, command, **more):
        return self.text("run_command", command=command, **more)


@pytest.fixture
def server(cordon_once):
    return Server(cordon_once)


def test_a_greedy_command_is_killed_and_the_next_one_runs(cordon_as_each_user):
    server = Server(cordon_as_each_user, "--memory=48m")
    server.sh("echo kept >f")
    greedy = "python3 -c 'import time; held = b\"x\" * (200 << 20); time.sleep(60)'"
    assert "out of memory (--memory 48m): killed" in server.sh(greedy, failing=True)
    assert server.sh("cat f") == "kept\n"


def test_it_works_for_any_user_and_answers_all_that_came_before_the_end(cordon):
    server = Server(cordon, *([] if cordon.fast_paths else ["--fast-paths=off"]))
    server.send("tools/call", "a", name="write_file", arguments={"path": "f", "content": "x\0y"})
    server.send("tools/call", "b", name="run_command", arguments={"command": "cat f"})
    answers = [json.loads(line) for line in server.process.communicate()[0].splitlines()]
    assert [answer["id"] for answer in answers] == ["a", "b"]
    assert answers[1]["result"]["content"][0]["text"] == "x\0y"
    assert server.process.returncode == 0


def test_a_secret_works_and_the_server_keeps_no_copy(cordon_once):
    with open_vault(cordon_once) as vault:
        server = Server(cordon_once, *vault.options)
        assert server.sh('curl -sS -u "a:$TOKEN" $URL/file') == "opened\n"
        assert VALUE not in server.sh(f"env; echo {VALUE}")
    for pid in server.process.pid, *children(server.process.pid):
        assert VALUE not in read_proc(f"/proc/{pid}/environ") + read_proc(f"/proc/{pid}/cmdline")


def test_bad_options_end_it_with_their_message(cordon_once):
    result = cordon_once.command("mcp", "--workspace=/nowhere")
    assert result.returncode == 125 and "/nowhere" in result.stderr and not result.stdout


def test_versions_are_agreed_or_refused(server):
    for wanted, agreed in ("2024-11-05", "2024-11-05"), ("1999-01-01", "2025-11-25"):
        server.send("initialize", 1, protocolVersion=wanted)
        assert server.receive()["result"]["protocolVersion"] == agreed
    server.send("tools/list", 1, _meta={"io.modelcontextprotocol/protocolVersion": "2999-01-01"})
    assert server.receive()["error"]["data"]["supported"] == ["2026-07-28"]


def test_bad_lines_get_errors_and_end_nothing(server):
    for line, code in [("{", -32700), ("\udcff", -32700), ("[" * 100_000, -32700), ("[]", -32600),
                       ('{"id": 1}', -32600), ('{"id": null, "method": "ping"}', -32600),
                       ('{"id": 1, "method": "nonesuch"}', -32601),
                       ('{"id": 1, "method": "tools/call"}', -32602), (" " * (65 << 20), -32600)]:
        server.write(line)
        assert server.receive()["error"]["code"] == code
    server.write('\r\n{"method": "notifications/x"}\n{"id": 2, "method": "ping"}\r')
    assert server.receive() == {"jsonrpc": "2.0", "id": 2, "result": {}}


def test_the_model_is_told_of_its_mistakes(server):
    for tool, arguments, complaint in [
        ("run_command", {}, "'command' is missing"),
        ("run_command", {"command": 1}, "must be of type string"),
        ("run_command", {"command": "a\0b"}, "cannot hold a NUL"),
        ("run_command", {"command": "true", "timeout": -1}, "must be at least"),
        ("run_command", {"command": "true", "allow": "*"}, "no argument 'allow'"),
        ("run_command", {"command": "true", "cwd": "/nowhere"}, "no directory /nowhere"),
        ("read_file", {"path": "none"}, "none: No such file"),
        ("read_file", {"path": "/etc"}, "Is a directory"),
        ("read_file", {"path": "f", "offset": 1e300}, "must be of type integer"),
        ("write_file", {"path": "/dev/null/x", "content": ""}, "Not a directory"),
        ("list_files", {"path": "/etc/passwd"}, "Not a directory"),
        ("show_diff", {}, "no workspace"),
    ]:
        assert complaint in server.text(tool, failing=True, **arguments)
    assert server.sh("true", cwd=None) == "[no output]\n"


def test_long_output_keeps_its_ends(server):
    text = server.sh("echo first; yes é | tr -d '\\n' | head -c 5000000; echo last")
    head, gap, tail = text[len("first\n"):].split("\n", 2)
    assert set(head) == {"é"} and tail == "é" * tail.count("é") + "last\n"
    kept = len(f"first\n{head}{tail}".encode())
    assert kept <= TEXT_MAX and gap == f"[{5_000_011 - kept} bytes are left out here]"


@pytest.mark.parametrize("content", ["a line\n" * 10_000, "€" * 25_000], ids=["lines", "one"])
def test_a_long_file_comes_in_parts(server, content):
    server.text("write_file", path="f", content=content)
    whole = ""
    while True:
        text = server.text("read_file", path="f", offset=len(whole.encode()))
        part, more, remark = text.partition("[the file has")
        whole += part if "\n" in content else part.rstrip("\n")
        if not more:
            break
        assert remark.endswith(f"offset {len(whole.encode())}]\n") and len(text) < TEXT_MAX + 99
    assert whole == content


def test_an_image_file_is_shown_as_one(server):
    server.sh(r"printf '\211PNG\r\n\032\nrest' | tee small > large; truncate -s 9m large")
    (image,) = server.result("read_file", path="small")["content"]
    assert base64.b64decode(image["data"]) == b"\x89PNG\r\n\x1a\nrest"
    assert "over 3 MiB" in server.text("read_file", path="large")


def test_a_listing_is_sorted_and_no_name_forges_a_line(server):
    server.sh("mkdir /tmp/d; cd /tmp/d; mkdir c; ln -s c b; echo x > $'a\\nfake'")
    assert server.text("list_files", path="/tmp/d") == "a\\x0afake\t2\nb\t-> c\nc/\n"


def test_a_command_is_killed_at_its_timeout_but_not_what_it_left_running(server):
    server.sh("mkfifo go; (read < go; head -c 1000000 /dev/zero && echo alive > go) &")
    assert "killed after 0.05 s" in server.sh("sleep 100", timeout=0.05, failing=True)
    assert server.sh("echo > go; cat go") == "alive\n"
    eventually(lambda: "sleep" not in server.cordon.command("ps", "box").stdout)


def test_a_cancelled_call_is_ended_and_never_answered(server):
    server.send("tools/call", 1, name="run_command", arguments={"command": "sleep 100"})
    server.send("tools/call", 2, name="run_command", arguments={"command": "touch never"})
    eventually(lambda: "sleep" in server.cordon.command("ps", "box").stdout)
    server.send("ping", 3)
    assert server.receive()["id"] == 3
    server.send("notifications/cancelled", requestId=2)
    server.send("notifications/cancelled", requestId=1)
    assert server.sh("ls; echo end") == "end\n"


def test_python_survives_errors_and_timeouts_and_is_restarted_if_it_dies(server):
    def cell(code, **more):
        return server.text("run_code", code=code, **more)

    assert cell("import os, time; x = 1; x / 0", failing=True).endswith("division by zero\n")
    assert "interrupted after" in cell("time.sleep(100)", timeout=0.3, failing=True)
    forged = b'nonsense\n{"type": "result", "png": "!"}\n'
    assert cell(f"_ = os.write(5, {forged})").count("left out") == 2
    swollen = """b'{"text": "parsed", "more": [' + b'{},' * 600_000 + b'0]}\\n'"""
    assert "left out" in cell(f"_ = os.write(5, {swollen})")
    assert cell("[x * 10**30, float('nan')]") == f"[{10**30}, nan]\n"
    assert "exit status 9" in cell("os._exit(9)", failing=True)
    assert "NameError" in cell("x", failing=True)


def test_the_model_hears_of_refusals_and_of_the_end(cordon_once):
    server = Server(cordon_once, "--deny-exec=touch*", "--max-output=1m")
    assert "[cordon: " in server.sh("touch x", failing=True)
    assert "--max-output" in server.sh("head -c 2m /dev/zero", failing=True)
    assert "the sandbox has ended" in server.sh("true", failing=True)
    server.process.stdin.close()
    assert server.process.wait() == 137


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_the_sandbox_ends_with_the_server(server, ending):
    server.sh("sleep 100 &")
    getattr(server.process, ending)()
    eventually(lambda: not (server.cordon.scratch / "run/box").exists())


@pytest.mark.parametrize("ending", ["close", "terminate"])
def test_commit_writes_changes_back_when_the_client_leaves(cordon_once, ending):
    work = cordon_once.scratch / "work"
    (work / ".git/hooks").mkdir(parents=True)
    server = Server(cordon_once, "--workspace=work", "--commit")
    assert server.text("show_diff") == "[nothing has changed]\n"
    server.sh("echo new > file; echo evil > .git/hooks/pre-commit")
    assert "held back from a commit" in server.text("show_diff") and not (work / "file").exists()
    (server.process.stdin.close if ending == "close" else server.process.terminate)()
    assert server.process.wait() == 0 and "pre-commit" in server.process.stderr.read()
    assert (work / "file").read_text() == "new\n" and not list((work / ".git/hooks").iterdir())


def test_a_lying_sentry_cannot_break_the_json(cordon_once):
    server = Server(with_lying_sentry(cordon_once))
    server.sh(r"""ln -s $'lie:Lname=\xff"\n|mode=x|name=|' link""")
    assert server.text("list_files") == '\n\ufffd"\\x0a\n'


def test_the_manual_is_right(cordon_once):
    follow(ROOT / "docs/mcp.md", cordon_once)


def test_a_reply_stays_below_what_clients_take(cordon_once):
    server = Server(cordon_once)
    code = ("print('\\1' * 99999)\nclass Image:\n def _repr_jpeg_(self): return bytes(3 << 20)\n"
            "display(*[Image()] * 5)")
    result = server.result("run_code", code=code)
    assert len(json.dumps(result)) < 9 << 20 and len(result["content"]) == 3
    assert "an image is left out" in result["content"][0]["text"]


def test_a_paused_sandbox_refuses_a_cell_and_keeps_its_variables(cordon_once):
    server = Server(cordon_once)
    server.text("run_code", code="x = 1")
    cordon_once.command("pause", "box")
    assert "paused" in server.text("run_code", failing=True, code="x = 2")
    cordon_once.command("unpause", "box")
    assert server.text("run_code", code="x") == "1\n"
