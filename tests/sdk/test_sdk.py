"""The Python SDK. The two forms share their logic, so most tests use the blocking one."""

import asyncio
import io
import os
import pickle
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cordon import (AsyncSandbox, Change, CommandExitException, CommitException,
                    FileNotFoundException, FileType, InvalidArgumentException,
                    NotEnoughSpaceException, NotFoundException, OutputLimitException, PtySize,
                    Sandbox, SandboxException, SandboxNotFoundException, SandboxQuery,
                    TimeoutException)
from harness.driver import ROOT
from harness.guide import follow
from harness.live import Box, eventually, with_lying_sentry
from harness.vault import NAME, VALUE, open_vault
from harness.walls import children, read_proc

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def environment(cordon_once, monkeypatch):
    """cordon is found on PATH, and nothing is left of any sandbox afterwards."""
    cordon_once.env["CORDON_RUNTIME_DIR"] = str(cordon_once.scratch / "run")
    for name, value in cordon_once.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", f"{cordon_once.stage.directory}:{os.environ['PATH']}")
    monkeypatch.delenv("CORDON", raising=False)

    def held():
        return {*os.listdir("/proc/self/fd")}, {*children(os.getpid())}, {*threading.enumerate()}

    before = held()
    yield
    eventually(lambda: all(len(now) <= len(then) for now, then in zip(held(), before)))


@pytest.fixture
def sandbox():
    with Sandbox() as made:
        yield made


def has_ended(sandbox, pid):
    return sandbox.commands.run(f"kill -0 -- -{pid} || echo gone").stdout == "gone\n"


def test_a_command_has_its_variables_directory_and_user():
    envs = {"A": " one ", "B": "two\nlines", "C": "x" * 99_999}
    with Sandbox.create(envs=envs, api_key="x") as sandbox:
        shown = 'echo "$A|$B|${C:0:1}|$PWD|$HOME"'
        assert sandbox.commands.run(shown).stdout == " one |two\nlines|x|/home/user|/home/user\n"
        assert "|y|/tmp|" in sandbox.commands.run(shown, envs={"C": "y"}, cwd="/tmp").stdout
        assert sandbox.commands.run(["id", "-u"], user="77").stdout == "77\n"
        (warden,) = [pid for pid in children(os.getpid()) if children(pid)]
        with open(f"/proc/{warden}/cmdline") as arguments:
            assert " one " not in arguments.read()


def test_the_proxys_password_is_on_no_command_line():
    with Sandbox.create(proxy="http://me:decoy@127.0.0.1:1"):
        (warden,) = [pid for pid in children(os.getpid()) if children(pid)]
        with open(f"/proc/{warden}/cmdline") as arguments:
            assert "decoy" not in arguments.read()
    with pytest.raises(SandboxException, match="--proxy: its scheme"):
        Sandbox.create(proxy="ftp://127.0.0.1:1")


def test_a_failed_command_raises_its_result(sandbox):
    with pytest.raises(CommandExitException, match="exit status 3\nbad") as caught:
        sandbox.commands.run(r"printf 'a\377\342'; echo bad >&2; exit 3")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.exit_code, copy.stdout, copy.stderr) == (3, "a\ufffd\ufffd", "bad\n")
    with pytest.raises(CommandExitException, match="signal 9") as caught:
        sandbox.commands.run("kill -9 $$")
    assert caught.value.exit_code == 137


def test_bad_arguments_are_named(sandbox):
    for call in (lambda: sandbox.commands.run("a\0op=stop"),
                 lambda: sandbox.commands.run("true", envs={"A=B": "c"}),
                 lambda: sandbox.commands.run("true", cwd="/nowhere"),
                 lambda: sandbox.commands.run("x" * (3 << 20)),
                 lambda: sandbox.files.write("f", 3), lambda: sandbox.files.read("f", "json"),
                 lambda: sandbox.files.read("/etc"), lambda: sandbox.files.list(".", depth=0),
                 lambda: sandbox.run_code("1", language="r"), lambda: sandbox.set_timeout(-1)):
        pytest.raises(InvalidArgumentException, call)
    pytest.raises(FileNotFoundException, sandbox.commands.run, ["nonesuch"])
    with pytest.raises(SandboxException, match="did not start.*--memory"):
        Sandbox(memory="lots")


def test_a_greedy_command_is_killed_and_the_next_one_runs():
    with Sandbox(memory="48m") as sandbox:
        with pytest.raises(CommandExitException) as caught:
            sandbox.commands.run("python3 -c 'import time; x = b\"x\" * 2**28; time.sleep(60)'")
        assert caught.value.exit_code == 137 and "out of memory" in caught.value.error
        assert sandbox.commands.run("echo alive").stdout == "alive\n"


def test_a_missing_cordon_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(SandboxException, match="cannot find the program cordon"):
        Sandbox()


def test_output_streams_as_it_comes_in_whole_characters(sandbox):
    heard = []

    def on_stdout(text):
        heard.append(text)
        sandbox.commands.send_stdin(sandbox.commands.list()[0].pid, "\n")

    script = r"printf 'a\342\202'; read; printf '\254'; read"
    assert sandbox.commands.run(script, on_stdout=on_stdout, stdin=True).stdout == "a€"
    assert heard == ["a", "€"]


def test_a_command_is_killed_at_its_timeout_or_when_a_callback_fails(sandbox):
    with pytest.raises(TimeoutException):
        sandbox.commands.run("sleep 100 & sleep 100", timeout=0.05)
    with pytest.raises(ZeroDivisionError):
        sandbox.commands.run("echo x; sleep 100", on_stdout=lambda text: 1 / 0)
    eventually(lambda: "sleep" not in sandbox.commands.run(["ps", "-A"]).stdout)


def test_a_background_command_is_never_held_up_by_its_output(sandbox):
    handle = sandbox.commands.run("head -c 1000000 /dev/zero; touch done; cat >&2",
                                  background=True, stdin=True)
    eventually(lambda: sandbox.files.exists("done"))
    assert [info.pid for info in sandbox.commands.list()] == [handle.pid]
    handle.send_stdin("x" * 1_000_000)
    handle.close_stdin()
    assert sum(len(stdout or "") for stdout, _, _ in handle) == 1_000_000
    assert handle.wait().stderr == "x" * 1_000_000
    assert not handle.kill() and sandbox.commands.list() == []


def test_a_background_command_can_be_left_found_and_killed(sandbox):
    handle = sandbox.commands.run("sleep 100; true", background=True)
    handle.disconnect()
    pytest.raises(SandboxException, handle.send_stdin, "x")
    again = Sandbox.connect(sandbox.sandbox_id).commands.connect(handle.pid)
    assert not sandbox.commands.kill(1) and sandbox.commands.kill(handle.pid)
    assert pytest.raises(CommandExitException, again.wait).value.exit_code == 137
    eventually(lambda: has_ended(sandbox, handle.pid))
    pytest.raises(NotFoundException, sandbox.commands.connect, handle.pid)


def test_what_a_command_leaves_running_can_go_on_writing(sandbox):
    sandbox.commands.run("mkfifo go; (read < go; head -c 1000000 /dev/zero && echo alive > go) &")
    assert sandbox.commands.run("echo > go; cat go").stdout == "alive\n"


def test_endless_output_is_refused():
    with Sandbox(capture_limit=1 << 20) as sandbox:
        pytest.raises(OutputLimitException, sandbox.commands.run, "head -c 50m /dev/zero")
        pytest.raises(OutputLimitException, sandbox.run_code, "print('x' * (50 << 20))")
        sandbox.commands.run("truncate -s 2049m hole")
        pytest.raises(OutputLimitException, sandbox.files.read, "hole")


def test_a_terminal(sandbox):
    handle = sandbox.pty.create(PtySize(rows=10, cols=50), envs={"PS1": ""})
    sandbox.pty.resize(handle.pid, PtySize(rows=12, cols=60))
    sandbox.pty.send_stdin(handle.pid, b"stty size; exit\r")
    screen = []
    handle.wait(on_pty=screen.append)
    assert b"12 60\r\n" in b"".join(screen)


def test_files_go_in_and_out_in_every_form(sandbox):
    files, data = sandbox.files, os.urandom(5 << 20)
    assert files.write("a/b/data", data).path == "/home/user/a/b/data"
    assert files.read("a/b/data", "bytes") == data == b"".join(files.read("a/b/data", "stream"))
    next(files.read("a/b/data", format="stream"))
    files.write_files([{"path": "text", "data": io.StringIO("é\r\n")}, {"path": "none", "data": ""},
                       {"path": "odd\udcff", "data": io.BytesIO(data)}])
    assert (files.read("text"), files.read("none")) == ("é\r\n", "")
    assert files.read("odd\udcff", "bytes") == data
    pytest.raises(FileNotFoundException, files.read, "missing", "stream")


def test_files_are_listed_moved_and_removed(sandbox):
    files = sandbox.files
    assert files.make_dir("d/e") and not files.make_dir("d/e")
    sandbox.commands.run("echo x > d/e/f; mkdir kept; touch kept/file; ln -s ../kept d/link")
    pytest.raises(SandboxException, files.make_dir, "d/e/f")
    assert [(entry.path, entry.type, entry.symlink_target) for entry in files.list("d", 9)] == [
        ("/home/user/d/e", FileType.DIR, None), ("/home/user/d/e/f", FileType.FILE, None),
        ("/home/user/d/link", FileType.FILE, "../kept")]
    moved = files.rename("d/e/f", "d/g")
    assert (moved.name, moved.size, moved.permissions) == ("g", 2, "-rw-r--r--")
    files.remove("d")
    files.remove("d")
    assert not files.exists("d") and files.exists("kept/file") and not files.exists("kept/file/x")


def test_a_full_sandbox_says_so():
    with Sandbox(disk="1m") as sandbox:
        pytest.raises(NotEnoughSpaceException, sandbox.files.write, "f", b"x" * (8 << 20))


def test_cells_share_state_and_return_values_output_and_errors(sandbox):
    sandbox.files.write("helper.py", "y = 7")
    sandbox.files.write("ast.py", "raise SystemExit('must not be imported')")
    assert sandbox.run_code("import os, sys, helper\nx = 6\ndef f(): return 1 / 0").text is None
    heard = []
    run = sandbox.run_code("print('a', end='')\n!echo b >&2\ndisplay('c')\n[x * helper.y]",
                           on_stdout=heard.append, on_result=heard.append)
    assert (run.logs.stdout, run.logs.stderr, run.text) == (["a"], ["b\n"], "[42]")
    assert run.results[1].json == [42] and run.execution_count == 2 and len(heard) == 3
    error = sandbox.run_code("f()").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / 0" in error.traceback and "<string>" not in error.traceback
    for code, name in ("+", "SyntaxError"), ("sys.exit(2)", "SystemExit"), ("input()", "EOFError"):
        assert sandbox.run_code(code).error.name == name
    assert sandbox.run_code("os.getenv('A')", envs={"A": "b"}).text == "'b'"
    assert sandbox.run_code("os.getenv('A')").text is None
    assert sandbox.run_code("pid = os.fork()\nos.waitpid(pid, 0)[1] if pid else 1").text == "0"
    assert len("".join(sandbox.run_code("print('é' * 500_000)").logs.stdout)) == 500_001
    assert sandbox.run_code("import asyncio\nawait asyncio.sleep(0, x)").text == "6"


def test_a_cell_is_interrupted_and_a_dead_interpreter_is_replaced(sandbox):
    sandbox.run_code("import os, signal, time; x = 1")
    with pytest.raises(TimeoutException, match="interrupted"):
        sandbox.run_code("time.sleep(100)", timeout=0.3)
    forged = b'[1]\n\xff\n{"type": "result", "text": 1, "formats": "x"}\n'
    assert sandbox.run_code(f"os.write(5, {forged}); x").results[0].formats() == []
    assert sandbox.run_code("os._exit(3)").error.name == "InterpreterDied"
    assert sandbox.run_code("x").error.name == "NameError"
    sandbox.run_code("import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)")
    with pytest.raises(TimeoutException, match="killed"):
        sandbox.run_code("signal.pause()", timeout=0.01)


def test_a_callback_can_kill_the_sandbox(sandbox):
    with pytest.raises(SandboxNotFoundException):
        sandbox.run_code("print(1); import signal; signal.pause()",
                         on_stdout=lambda message: sandbox.kill())


def test_contexts_are_apart(sandbox):
    context = sandbox.create_code_context(cwd="/tmp")
    assert sandbox.run_code("import os; os.getcwd()", context=context).text == "'/tmp'"
    assert sandbox.run_code("os").error.name == "NameError"
    sandbox.restart_code_context(context)
    assert sandbox.run_code("os", context=context).error.name == "NameError"
    sandbox.remove_code_context(context)
    assert [each.id for each in sandbox.list_code_contexts()] == ["default"]


def test_changes_are_shown_and_committed_but_for_hooks_and_conflicts(cordon_once):
    work = cordon_once.scratch / "work"
    (work / ".git/hooks").mkdir(parents=True)
    (work / "file").write_text("old\n")
    with Sandbox(workspace=work) as sandbox:
        sandbox.commands.run("echo new >> file; echo hook > .git/hooks/pre-push")
        assert sandbox.diff() == [Change(".git/hooks/pre-push", "A", held=True),
                                  Change("file", "C", held=False)]
        assert " old\n+new\n" in sandbox.patch()
        assert [left.reason for left in sandbox.commit()] == ["held"]
        assert (work / "file").read_text() == "old\nnew\n"

        sandbox.files.write("file", "inside")
        (work / "file").write_text("outside")
        with pytest.raises(CommitException, match="file") as caught:
            sandbox.commit(release="pre-push")
        assert [left.reason for left in caught.value.left] == ["conflict"]
    assert (work / "file").read_text() == "outside" and (work / ".git/hooks/pre-push").exists()


def test_questions_go_to_a_callback():
    answers, asked = iter([False, "yes please", True, "always"]), []

    def on_question(question):
        asked.append(question.subject)
        return next(answers)

    with Sandbox(ask_exec="uname*", on_question=on_question) as sandbox:
        script = "for i in 1 2 3 4 5; do uname || echo no; done"
        assert sandbox.commands.run(script).stdout.split() == ["no", "no"] + ["Linux"] * 3
        assert len(asked) == 4 and "uname" in asked[0]
        pytest.raises(CommandExitException, sandbox.commands.run, f"uname {'x' * 70_000}")
        assert len(asked) == 4


def test_a_sandbox_that_has_ended_is_not_mistaken_for_its_namesake(cordon_once):
    with Sandbox(name="box") as first:
        first.kill()
        second = Box(cordon_once)
        pytest.raises(SandboxNotFoundException, first.commands.run, "true")
    assert second.sh("echo alive") == "alive\n" and Sandbox.kill("box")
    second.warden.communicate()


def test_a_root_without_bash_or_python(cordon_once):
    (cordon_once.scratch / "root/bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", cordon_once.scratch / "root/bin/sh")
    with Sandbox(rootfs=cordon_once.scratch / "root") as sandbox:
        pytest.raises(FileNotFoundException, sandbox.commands.run, ["/bin/bash", "-c", "true"])
        assert sandbox.commands.run("echo $0").stdout == "/bin/sh\n"
        with pytest.raises(FileNotFoundException, match="needs python3"):
            sandbox.run_code("1")
        assert "/proc" in [entry.path for entry in sandbox.files.list("/")]


def test_a_long_runtime_directory_works(cordon_once, monkeypatch):
    monkeypatch.setenv("CORDON_RUNTIME_DIR", str(cordon_once.scratch / ("long" * 40)))
    with Sandbox() as sandbox:
        assert sandbox.is_running()


def test_threads_can_share_a_sandbox(sandbox):
    sandbox.run_code("n = 0")

    def work(i):
        return sandbox.commands.run(f"echo {i}").stdout, int(sandbox.run_code("n += 1; n").text)

    with ThreadPoolExecutor(8) as pool:
        echoes, counts = zip(*pool.map(work, range(24)))
    assert echoes == tuple(f"{i}\n" for i in range(24)) and sorted(counts) == [*range(1, 25)]


def test_sandboxes_are_found_paused_and_killed_by_id():
    with Sandbox(metadata={"job": "a=1"}) as one, Sandbox(timeout=0) as other:
        assert other.get_info().end_at is None and len(Sandbox.list()) == 2
        (info,) = Sandbox.list(SandboxQuery(metadata={"job": "a=1"}))
        assert round((info.end_at - info.started_at).total_seconds()) == 300
        Sandbox.pause(info.sandbox_id)
        assert not one.is_running() and Sandbox.connect(info.sandbox_id).is_running()
        assert Sandbox.kill(info.sandbox_id) and not one.kill() and not one.is_running()
        pytest.raises(SandboxNotFoundException, one.commands.run, "true")
        pytest.raises(SandboxNotFoundException, Sandbox.connect, "nonesuch")


def test_the_end_of_a_sandbox_is_explained(sandbox):
    handle = sandbox.commands.run("sleep 100", background=True)
    sandbox.set_timeout(0.001)
    with pytest.raises(TimeoutException, match="out of time"):
        handle.wait()
    with pytest.raises(SandboxNotFoundException, match="out of time"):
        sandbox.files.read("x")


def test_a_sandbox_dies_with_the_process_that_made_it(cordon_once):
    script = ("import cordon, os; print(cordon.Sandbox().sandbox_id, flush=True); input();"
              "os.kill(os.getpid(), 9)")
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT / "sdk/python", text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        sandbox = Sandbox.connect(owner.stdout.readline().strip())
        assert sandbox.commands.run("echo hi").stdout == "hi\n"
        owner.communicate("\n")
    eventually(lambda: not sandbox.is_running())


def test_a_sandbox_that_does_not_answer_times_out(cordon_once):
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(path := str(cordon_once.scratch / "silent"))
        silent.listen()
        pytest.raises(TimeoutException, Sandbox.connect, path, request_timeout=0.01)


def test_a_lying_sentry_raises_only_our_exceptions(cordon_once, monkeypatch):
    monkeypatch.setenv("CORDON", str(with_lying_sentry(cordon_once).stage.cordon))
    sound = "mode=1|size=1|uid=1|gid=1|mtime_ns=1|"
    with Sandbox() as sandbox:
        for lie in ("name=../x|" + sound, "name=x|", "name=x|mode=-1|", "errno=²|", "errno=99999|",
                    "name=x|mtime_ns=" + "9" * 99 + "|" + sound):
            sandbox.commands.run(["ln", "-sf", f"lie:L{lie}", "link"])
            pytest.raises(SandboxException, sandbox.files.list, ".")


def test_the_asyncio_form_never_blocks_the_loop_and_can_be_cancelled():
    async def main():
        async with await AsyncSandbox.create() as sandbox:
            commands, heard = sandbox.commands, asyncio.Queue()
            await commands.run("mkfifo meet")
            both = await asyncio.gather(commands.run("cat meet"), commands.run("echo hi > meet"))
            assert both[0].stdout == "hi\n"

            handle = await commands.run("cat", background=True, stdin=True, on_stdout=heard.put)
            await handle.send_stdin("echoed")
            assert await heard.get() == "echoed" and handle.exit_code is None
            await handle.close_stdin()
            assert (await handle.wait()).exit_code == 0

            await sandbox.files.write("f", data := os.urandom(3 << 20))
            assert b"".join([b async for b in await sandbox.files.read("f", "stream")]) == data

            for work in (commands.run("echo up; sleep 100", on_stdout=heard.put),
                         sandbox.run_code("x = 1; print('up'); __import__('time').sleep(100)",
                                          on_stdout=heard.put)):
                task = asyncio.create_task(work)
                await heard.get()
                task.cancel()
                await asyncio.wait([task])
            assert (await sandbox.run_code("x")).text == "1"
            assert "sleep" not in (await commands.run(["ps", "-A"])).stdout
            await commands.run("sleep 100", background=True)
        assert not await AsyncSandbox.kill(sandbox.sandbox_id)

    asyncio.run(main())


def test_the_guide_and_its_example_work_from_the_wheel(cordon_once):
    built = subprocess.run([ROOT / "dev", "wheel"], stdout=subprocess.PIPE, text=True, check=True)
    (cordon_once.scratch / "sdk").symlink_to(ROOT / "sdk")
    follow(ROOT / "docs/guide-sdk.md", cordon_once, {"PYTHONPATH": built.stdout.strip()})
    assert (cordon_once.scratch / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_the_user_called_user_is_never_root():
    def identities(sandbox):
        shown = []
        terminal = sandbox.pty.create(PtySize(24, 80), user="user")
        sandbox.pty.send_stdin(terminal.pid, b"exec touch /tmp/pty\n")
        terminal.wait()
        sandbox.files.write("/tmp/file", "", user="user")
        sandbox.files.make_dir("/tmp/directory", user="user")
        sandbox.commands.run("touch /tmp/command", user="user")
        for entry in sandbox.files.list("/tmp"):
            shown.append(entry.owner)
            sandbox.files.remove(entry.path)
        return shown

    with Sandbox(user=0) as sandbox:
        assert identities(sandbox) == ["1000"] * 4
        sandbox.commands.run("touch ~/mine here", user="user")
        sandbox.commands.run("echo user:x:1234:1234::/tmp/none:/bin/sh >> /etc/passwd; "
                             "umask 77; touch /root/own")
        assert identities(sandbox) == ["1234"] * 4
        with pytest.raises(SandboxException, match="denied"):
            sandbox.files.read("/root/own", user="user")
    with Sandbox(user="nobody") as sandbox:
        assert identities(sandbox) == ["65534"] * 4


def test_keywords_win_over_policies(tmp_path):
    first, second = tmp_path / "first.json", tmp_path / "second.json"
    first.write_text('{"level": "strict", "hostname": "team", "deny-exec": "id"}')
    second.write_text('{"cpu-time": "1ms", "env": {"A": "file"}}')
    with Sandbox(policy=[first, second], timeout=0, cpu_time=0, read_only=False, hostname=False,
                 env={"A": "1"}, envs={"B": '"', "C": '"'}) as sandbox:
        assert sandbox.get_info().end_at is None
        assert sandbox.commands.run("touch ~/a; id; echo $HOSTNAME $A$B$C").stdout == 'cordon 1""\n'
    with Sandbox(policy=None, workspace=None, read_only=False) as sandbox:
        assert sandbox.get_info().end_at and sandbox.commands.run("pwd").stdout == "/home/user\n"
    with pytest.raises(SandboxException, match="cannot be unset"):
        Sandbox(policy=first, deny_exec=False)


def test_a_home_lasts_from_one_sandbox_to_the_next(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with Sandbox(home="a") as sandbox:
        sandbox.files.write("notes/login", "token")
        sandbox.files.rename("notes/login", "notes/kept")
    with Sandbox(home="a") as sandbox:
        assert sandbox.commands.run("cat ~/notes/kept").stdout == "token"


def test_no_internet_wins_over_a_policy(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port, policy = server.getsockname()[1], tmp_path / "policy.json"
        policy.write_text(f'{{"allow": "own.test:{port}", "add-host": "own.test:127.0.0.1"}}')
        for internet, shown in (None, "open\n"), (False, ""):
            with Sandbox(policy=policy, allow_internet_access=internet) as sandbox:
                reach = f"(: <>/dev/tcp/own.test/{port}) && echo open; true"
                assert sandbox.commands.run(reach).stdout == shown


def test_iterating_raises_what_cut_a_command_short(sandbox):
    async def in_a_task():
        async with await AsyncSandbox.create() as other:
            return [event async for event in
                    await other.commands.run("sleep 100", timeout=.1, background=True)]

    assert list(sandbox.commands.run("echo a; false", background=True)) == [("a\n", None, None)]
    with pytest.raises(TimeoutException):
        list(sandbox.pty.create(PtySize(24, 80), timeout=.1))
    with pytest.raises(TimeoutException):
        asyncio.run(in_a_task())
    with Sandbox(capture_limit=1000) as small, pytest.raises(OutputLimitException):
        list(small.commands.run("yes", background=True))


def test_only_a_statement_goes_to_the_shell(sandbox):
    cell = ("!echo don\\'t '('\r\n_ = 1\ntext = f'''\n!a{_}\n%b'''\n"
            "same = (1\n!= 1) or 2 \\\n!= 2\n"
            "if text:  # (\n\n    !echo b \\\n c\n!true\nprint(repr(text), same, _)\n1 / 0")
    execution = sandbox.run_code(cell)
    assert "".join(execution.logs.stdout) == "don't (\nb c\n'\\n!a1\\n%b' False 1\n"
    assert "line 15" in execution.error.traceback
    assert sandbox.run_code("dict(\n!true\n)").error.name == "SyntaxError"


def test_a_pause_costs_no_variables(sandbox):
    sandbox.run_code("import time; x = 1")
    sandbox.pause()
    with pytest.raises(SandboxException, match="paused"):
        sandbox.run_code("x = 2")
    sandbox.connect()
    with pytest.raises(TimeoutException):
        sandbox.run_code("print(x); time.sleep(100)", on_stdout=lambda _: sandbox.pause(),
                         timeout=3)
    assert sandbox.connect().run_code("x").text == "1"


def test_a_secret_is_on_no_command_line_and_in_no_variable(cordon_once, monkeypatch):
    with open_vault(cordon_once) as vault:
        monkeypatch.setenv("TOKEN", VALUE)
        monkeypatch.setenv("SSL_CERT_FILE", str(vault.certificate))
        envs = {"TOKEN": VALUE, "COPY": VALUE}
        with Sandbox.create(envs=envs, secret=f"TOKEN@{vault.url.removeprefix('https://')}",
                            add_host=f"{NAME}:127.0.0.1") as sandbox:
            for given in None, envs:
                text = sandbox.commands.run(f'curl -sS -u "a:$COPY" {vault.url}/file; env',
                                            envs=given).stdout
                assert text.startswith("opened\n") and VALUE not in text
            lines = "".join(read_proc(f"/proc/{pid}/cmdline") for pid in children(os.getpid()))
            assert "TOKEN@" in lines and VALUE not in lines
