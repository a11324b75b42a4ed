"""Policy files, levels and set-up commands."""

import json
import re
import signal
from pathlib import Path

import pytest

from harness.servers import tcp_server

POLICY = """{
  "version": 1,
  "comment": "naïve",
  "hostname": "team",
  "env": {"WORD": "café", "JOBS": 4},
  "read-only": true,
  "tmpfs": ["/tmp", "/scratch"]
}
"""
SHOW = ["sh", "-c", "echo $HOSTNAME $WORD $JOBS; touch /scratch/a; touch /a 2>&- || echo read-only"]
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "notepad": lambda text: ("\n" + text).replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "old-mac": lambda text: text.replace("\n", "\r").encode(),
}


def save(cordon, content, name="policy.json"):
    path = cordon.scratch / name
    path.parent.mkdir(exist_ok=True)
    text = content if isinstance(content, (str, bytes)) else json.dumps(content)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return f"--policy={name}"


@pytest.mark.parametrize("way", SAVED)
def test_files_read_the_same_however_they_were_saved(cordon_once, way):
    policy = save(cordon_once, SAVED[way](POLICY))
    assert cordon_once.output(policy, *SHOW) == "team café 4\nread-only\n"
    save(cordon_once, SAVED[way]("WORD=café\n\n# note\nJOBS=4\n"), "env")
    assert cordon_once.output("--env-file=env", *SHOW) == "cordon café 4\n"

    wrong = cordon_once.run(save(cordon_once, SAVED[way](POLICY.replace("tmpfs", "tmfs"))), "true")
    assert f"line {7 + (way == 'notepad')}: unknown key" in wrong.stderr


@pytest.mark.parametrize("member, message", [
    ('"memroy": "1g"', 'unknown key "memroy"; the nearest is "memory"'),
    ('"deny_exec": []', 'the nearest is "deny-exec"'),
    ('"volumes": []', 'the nearest is "volume"'),
    ('"memory": "lots"', "\"memory\" needs a size above zero, such as 512m or 1.5g, not 'lots'"),
    ('"level": "stirct"', "(the nearest is strict)"),
    ('"timeout": -1', '"timeout" needs a time above zero'),
    ('"timeout": null', '"timeout" needs TIME'),
    ('"workdir": ["/a"]', '"workdir" needs PATH'),
    ('"allow": [["a.test"]]', '"allow" needs RULE, or a list of them'),
    ('"read-only": "maybe"', '"read-only" needs true or false'),
    ('"allow": ["a.test", "b.test:port"]', "--allow 'b.test:port'"),
    ('"volume": "missing:/in"', "missing"),
    ('"user": "nobody-at-all"', "nobody-at-all"),
    ('"setup": "exit 3"', "--setup 'exit 3' failed: exit status 3"),
    ('"cpus": 2', "duplicate"),
    ('"CPUS": 2', '"CPUS" was set on line 2 already'),
    ('"policy": "other.json"', "for the command line only"),
    ('"version": 2, "novelty": 1', "reads policies of version 1, not '2'"),
    ("memory: 1", "not valid JSON"),
])
def test_a_mistake_is_named_with_its_line(cordon_once, member, message):
    result = cordon_once.run(save(cordon_once, '{\n"cpus": 1,\n\n%s\n}' % member), "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert result.stderr.startswith("cordon: policy.json, line 4: ") and message in result.stderr


@pytest.mark.parametrize("content, message", [
    ("", "not valid JSON"), ("[]", "a policy is an object"), ("[" * 100000, "depth"),
    (" " * 2**21, "larger than 1 MiB"), (b'{"hostname": "caf\xe9"}', "decode byte 0xe9"),
], ids=["empty", "list", "deep", "huge", "latin-1"])
def test_what_is_no_policy_is_refused(cordon_once, content, message):
    result = cordon_once.run(save(cordon_once, content), "true")
    assert result.returncode == 125 and message in result.stderr


@pytest.mark.parametrize("value", ['"secret"', "'secret'", "secret # note"])
def test_an_env_file_in_a_shells_style_is_pointed_out(cordon_once, value):
    save(cordon_once, f"A=a#b\nB={value}\nC={value}\n", "env")
    result = cordon_once.run("--env-file=env", "printenv", "B")
    assert (result.stdout, result.stderr) == (value + "\n", "cordon: --env-file env, line 2: "
                                              "quotes and # are part of a value, as in Docker\n")


def test_an_endless_env_file_is_refused(cordon_once):
    save(cordon_once, "".join(f"V{number}=\n" for number in range(100000)), "env")
    assert "more than 10000 variables" in cordon_once.run("--env-file=env", "true").stderr


def test_every_option_is_a_key(cordon_once):
    names = set(re.findall(r"(?m)^ +(?:-\w, )?--([\w-]+)", cordon_once.output("--help")))
    assert {"workspace", "setup", "audit"} < names
    for name in names - {"policy", "help"}:
        result = cordon_once.run(save(cordon_once, {name: None}), "true")
        assert f'line 1: "{name}" needs ' in result.stderr


def test_paths_count_from_the_file(cordon_once):
    policy = {"workspace": ".", "volume": ["../data:/data:ro", "~/data:/home-data"],
              "env-file": "env", "audit": "log"}
    for name, text in ("team/env", "WORD=word"), ("data/file", "data\n"):
        save(cordon_once, text, name)
    printed = cordon_once.output(save(cordon_once, policy, "team/policy.json"), "sh", "-c",
                                 "pwd; echo $WORD; cat /data/file /home-data/file",
                                 env={"HOME": str(cordon_once.scratch)})
    assert printed.split() == [f"{cordon_once.scratch}/team", "word", "data", "data"]
    assert (cordon_once.scratch / "team/log").exists()


def test_flags_win_over_the_file_which_wins_over_its_level(cordon_once):
    policy = save(cordon_once, {"level": "strict", "hostname": "file", "tmpfs": "/tmp:size=2m",
                                "env": ["A=file", "B=file"], "deny-exec": "id"})
    script = ["sh", "-c", "echo $HOSTNAME $A $B $(df -m --output=size /tmp | tail -1); "
                          "for c in 'touch /a' id uname; do $c >/dev/null 2>&1 || echo no $c; done"]
    assert cordon_once.output(policy, *script) == "file file file 2\nno touch /a\nno id\n"
    flags = ["--hostname=flag", "-eA=flag", "--tmpfs=/tmp:size=3m", "--read-only=false",
             "--deny-exec=uname"]
    for options in [policy, *flags], [*flags, policy]:
        assert cordon_once.output(*options, *script) == "flag flag file 3\nno id\nno uname\n"


def test_no_file_is_read_unasked(cordon_once):
    for name in "cordon.json", ".cordon.json", "policy.json":
        save(cordon_once, {"hostname": "planted"}, name)
    assert cordon_once.output("--workspace=.", "uname", "-n") == "cordon\n"


@pytest.mark.parametrize("level, expected", [
    ("strict", {"100"}),
    ("standard", {"writes", "workspace"}),
    ("light", {"writes", "resolves"}),
    ("minimal", {"writes", "resolves"}),
])
def test_what_each_level_grants(cordon_once, level, expected):
    """A name is resolved inside the sandbox. The only server that is tried is the test's."""
    (cordon_once.scratch / "mine").touch()
    with tcp_server(lambda peer: None) as server:
        printed = cordon_once.run("--level", level, "bash", "-c", f"""
            touch /file && echo writes
            test -e {cordon_once.scratch}/mine && echo workspace
            getent hosts public.test >/dev/null && echo resolves
            : </dev/tcp/host.cordon.internal/{server.port} && echo reaches-the-host
            df -m --output=size /tmp | grep -w 100""").stdout
    assert (set(printed.split()), server.log) == (expected, [])


@pytest.mark.parametrize("level", ["strict", "standard", "light", "minimal"])
def test_both_walls_stand_at_each_level(cordon_as_each_user, level):
    def first_child(pid):
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0]

    def filters(pid):
        status = Path(f"/proc/{pid}/status").read_text()
        return int(re.search(r"Seccomp_filters:\s*(\d+)", status)[1])

    run = cordon_as_each_user.start("--level", level, "sh", "-c", "echo; read word")
    run.stdout.readline()
    sentry = first_child(run.pid)
    assert min(filters(sentry), filters(first_child(sentry))) > filters(run.pid)


def test_strict_caps_output(cordon_once):
    result = cordon_once.run("--level=strict", "head", "-c11M", "/dev/zero")
    assert (result.returncode, len(result.stdout)) == (137, 10 << 20)


def test_set_up_commands_run_first_in_order_and_off_the_programs_streams(cordon):
    setup = ["--setup=cat; echo noise $WORD; mkdir bin; cd /",
             r"--setup=printf '#!/bin/sh\ncat' > bin/tool; chmod +x bin/tool"]
    result = cordon.run(*setup, "-eWORD=word", "bin/tool", input="input\n")
    assert (result.returncode, result.stdout, result.stderr) == (0, "input\n", "noise word\n")
    assert not (cordon.scratch / "bin").exists()


def test_a_server_from_the_set_up_stays(cordon_once):
    setup = "--setup=mkfifo pipe; echo served > pipe &"
    assert cordon_once.output(setup, "cat", "pipe") == "served\n"


@pytest.mark.parametrize("options, status, message", [
    (["--setup=kill -9 $$"], 125, "failed: Killed"),
    (["--setup=id", "--deny-exec=id"], 125, "failed: exit status 126"),
    (["--setup=true", "--ask-exec=sh", "--approver=false"], 125, "/bin/sh: Permission denied"),
    (["--setup=sleep 9", "--timeout=50ms"], 124, "out of time"),
])
def test_nothing_runs_after_a_failed_set_up(cordon_once, options, status, message):
    result = cordon_once.run(*options, "--setup=echo ran", "echo", "ran")
    assert result.returncode == status and message in result.stderr
    assert "ran" not in result.stdout + result.stderr


def test_a_signal_reaches_the_set_up(cordon_once):
    run = cordon_once.start("--setup=echo ready; exec sleep 60", "true")
    assert run.stderr.readline() == "ready\n"
    run.send_signal(signal.SIGTERM)
    assert "failed: Terminated" in run.communicate(timeout=30)[1]


def test_a_live_sandbox_is_ready_only_once_it_is_set_up(cordon_once, start_box):
    box = start_box(save(cordon_once, {"setup": ["sleep 0.05", "echo done | tee /tmp/state"]}))
    assert cordon_once.command("exec", box, "cat", "/tmp/state").stdout == "done\n"

    result = cordon_once.command("start", "--socket=./other", "--setup=seq 5000; exit 3")
    assert (result.returncode, result.stdout) == (125, "")
    assert result.stderr.splitlines() == [f"cordon: setup: {n}" for n in range(4981, 5001)] + [
        "cordon: --setup 'seq 5000; exit 3' failed: exit status 3"]
    assert not (cordon_once.scratch / "other").exists()


def test_a_guest_cannot_commit_its_own_policy(cordon_once):
    policy = save(cordon_once, {"workspace": ".", "commit": True, "env-file": "variables",
                                "approver": "sh ./approve"})
    before = {"policy.json": (cordon_once.scratch / "policy.json").read_text(),
              "variables": "A=1\n", "approve": "exit 1\n"}
    for name in "variables", "approve":
        save(cordon_once, before[name], name)
    cordon_once.output(policy, "tee", *before, "plain", input="planted")
    assert {path.name: path.read_text() for path in cordon_once.scratch.iterdir()} == {
        **before, "plain": "planted"}


def test_later_policies_add_to_earlier_ones(cordon_once):
    cordon = cordon_once
    save(cordon, "B=file\n", "sub/vars")
    first = save(cordon, {"deny-exec": "id", "hostname": "first", "env": {"A": "1", "B": "1"},
                          "tmpfs": "/scratch", "read-only": True}, "first.json")
    second = save(cordon, {"deny-exec": "uname", "hostname": "second", "env-file": "vars",
                           "tmpfs": "/scratch:size=1m"}, "sub/second.json")
    script = "echo $HOSTNAME $A $B; id || uname || touch /a || echo refused"
    assert cordon.output(first, second, "sh", "-c", script) == "second 1 file\nrefused\n"
    assert cordon.output(second, first, "-eA=2", "sh", "-c", script) == "first 2 1\nrefused\n"
    wrong = save(cordon, {"allow": "a.test:port"}, "wrong.json")
    assert "wrong.json, line 1: " in cordon.run(wrong, second, "true").stderr


def test_unset_takes_back_a_single_value_but_never_a_list(cordon_once):
    cordon = cordon_once
    policy = save(cordon, {"level": "strict", "hostname": "team", "deny-exec": "id"})
    script = ["sh", "-c", "echo $HOSTNAME; touch $HOME/a || echo read-only"]
    assert cordon.output(policy, "--unset=hostname", *script) == "cordon\nread-only\n"
    assert cordon.output(policy, save(cordon, {"unset": "level"}, "more.json"), *script) == "team\n"
    for name in ("deny-exec", "hostnam"):
        refused = cordon.run(policy, f"--unset={name}", "true")
        assert refused.returncode == 125 and f"--unset {name}: " in refused.stderr


@pytest.mark.parametrize("value", ['"a\nb=\nc"', "'{\r\n\"b\":1\r\n}' # note", ' "a\\"\nHOME\n"'])
def test_a_value_over_several_lines_is_refused(cordon_once, value):
    save(cordon_once, f'A="whole"\nKEY={value}\n', "env")
    result = cordon_once.run("-q", "--env-file=env", "true")
    assert result.returncode == 125 and "line 2: a value cannot span lines" in result.stderr
