"""`cordon run`'s options, view and exit statuses."""

import os
import re
import shutil
import subprocess

import pytest

from harness.driver import ROOT


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    path.chmod(mode)
    return path


def environment(cordon, *args, **options):
    return dict(line.split("=", 1) for line in cordon.output(*args, "env", **options).splitlines())


@pytest.mark.parametrize(
    "args, words",
    [
        ([], "needs a program"),
        (["--frobnicate", "true"], "unknown option --frobnicate"),
        (["-iZ", "true"], "unknown option -Z"),
        (["--memory"], "--memory needs a value"),
        (["-m", "lots", "true"], "not 'lots'"),
        (["-m", "-5m", "true"], "not '-5m'"),
        (["-m", "1e9", "true"], "not '1e9'"),
        (["-m", "512", "true"], "at least 6m"),
        (["--disk=99999999999t", "true"], "--disk needs a size"),
        (["--timeout", "5x", "true"], "--timeout needs a time"),
        (["--timeout", "1m30", "true"], "--timeout needs a time"),
        (["--timeout", "0", "true"], "above zero"),
        (["--pids-limit", "1.5", "true"], "whole number"),
        (["--cpus", "nan", "true"], "--cpus needs a number"),
        (["--fast-paths=maybe", "true"], "not 'maybe'"),
        (["--workspace", "missing", "true"], "--workspace missing: No such file"),
        (["--workspace", "/", "true"], "--rootfs replaces the root"),
        (["-v", "/proc:/p", "true"], "only ordinary files"),
        (["-v", "/dev/null:/n", "true"], "only ordinary files"),
        (["-v", ".:relative", "true"], "not an absolute path"),
        (["-v", ".:/a", "--tmpfs", "/a/", "true"], "two things are mounted at /a"),
        (["--tmpfs", "/a:size=big", "true"], "'size=big'"),
        (["-u", "no-such-user", "true"], "no user 'no-such-user'"),
        (["-u", "0:no-such-group", "true"], "no group 'no-such-group'"),
        (["-e", "=x", "true"], "needs a name"),
        (["--env-file", "missing", "true"], "No such file"),
        (["--env-file", "/dev/zero", "true"], "larger than 1 MiB"),
        (["--hostname", "a\nb", "true"], "--hostname takes"),
        (["--report", "missing/r.json", "true"], "--report missing/r.json"),
        (["-w", "/etc/passwd", "true"], "/etc/passwd"),
    ],
)
def test_a_bad_option_is_named_and_nothing_runs(cordon_once, args, words):
    result = cordon_once.run(*args)
    assert (result.returncode, result.stdout) == (125, "")
    assert result.stderr.startswith("cordon: ") and result.stderr.count("\n") == 1
    assert words in result.stderr


def test_options_are_spelt_as_in_docker(cordon_once):
    spellings = ["-ie", "A=1", "-eB=2", "-e=C=3", "--env=D=4", "--read-only=false", "-m=1.5GiB"]
    found = environment(cordon_once, *spellings, "--timeout", "1m30s", "--")
    assert [found[name] for name in "ABCD"] == ["1", "2", "3", "4"]
    assert cordon_once.output("echo", "-q", "--", "--help", "") == "-q -- --help \n"


def test_every_option_is_in_the_manual(cordon_once):
    options = re.findall(r"^ +(?:-\w, )?(--[\w-]+)", cordon_once.output("--help"), re.MULTILINE)
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert "--workspace" in options
    assert [option for option in options if option not in manual] == []


def test_text_in_a_message_stays_text(cordon_once):
    result = cordon_once.run("caf\u00e9\x1b[2J\n\u009b\u202e")
    assert result.stderr.startswith("cordon: caf\u00e9\\x1b[2J\\x0a\\xc2\\x9b\\xe2\\x80\\xae: ")


def test_exit_statuses(cordon_as_each_user):
    cordon = cordon_as_each_user
    write(cordon.scratch / "plain", "echo hi\n")
    write(cordon.scratch / "junk", "\x7fELF junk", 0o755)
    write(cordon.scratch / "orphan", "#!/no/such/shell\n", 0o755)
    expected = {
        ("sh", "-c", "exit 3"): 3,
        ("sh", "-c", "kill -TERM $$"): 143,
        ("no-such-program",): 127,
        ("",): 127,
        ("./missing",): 127,
        ("./orphan",): 127,
        ("./plain",): 126,
        ("./junk",): 126,
        ("/usr",): 126,
        (str(cordon.scratch),): 126,
    }
    assert {args: cordon.run(*args).returncode for args in expected} == expected


def test_the_environment_is_minimal(cordon_once):
    found = environment(cordon_once, "-e", "ASKED", "-e", "UNSET", env={"ASKED": "a", "TOKEN": "t"})
    assert sorted(found) == ["ASKED", "HOME", "HOSTNAME", "PATH"]
    assert found["ASKED"] == "a"


def test_an_env_file_as_an_editor_saves_it(cordon_once):
    text = '\ufeffA=1\r\n\r\n  # note\r\n B="x y" \r\nPASSED \r\nC=file\r\nD=a=b'
    write(cordon_once.scratch / "vars", text)
    found = environment(cordon_once, "-e", "C=flag", "--env-file", "vars", env={"PASSED": "p"})
    assert [found[name] for name in ["A", "B", "PASSED", "C", "D"]] == [
        "1", '"x y" ', "p", "flag", "a=b",
    ]


@pytest.mark.parametrize(
    "content, words",
    [(b"A=1\nexport B=2\n", "line 2: 'export B'"), ("A=1\n".encode("utf-16-le"), "UTF-16")],
)
def test_an_ambiguous_env_file_is_refused(cordon_once, content, words):
    (cordon_once.scratch / "vars").write_bytes(content)
    result = cordon_once.run("--env-file", "vars", "true")
    assert result.returncode == 125 and words in result.stderr


def test_the_user(cordon_as_each_user):
    cordon = cordon_as_each_user
    script = "id -u; id -g; id -un; pwd; touch ~/file && ls -A ~"
    assert cordon.output("sh", "-c", script).split()[:2] == [str(cordon.uid), str(cordon.gid)]
    assert cordon.output("-u", "4321:8765", "sh", "-c", script).split() == [
        "4321", "8765", "user", "/home/user", "file",
    ]
    assert cordon.output("-u", "root", "sh", "-c", script).split() == [
        "0", "0", "root", "/root", "file",
    ]


def test_the_hostname_resolves(cordon_once):
    script = "uname -n; cat /etc/hostname; echo $HOSTNAME; getent hosts box >/dev/null"
    assert cordon_once.output("--hostname", "box", "sh", "-c", script) == "box\n" * 3


def test_the_default_view(cordon_as_each_user):
    def names(path):
        return set(cordon_as_each_user.output("ls", "-A", path).split())

    system = {name for name in os.listdir("/") if re.fullmatch("usr|s?bin|lib(x?32|64)?", name)}
    assert names("/") - {"home", "root"} == system | set("dev etc proc run sys tmp var".split())
    assert names("/tmp") == set()
    etc = names("/etc")
    assert {"passwd", "hosts", "ld.so.cache", "alternatives"} <= etc
    assert not {"shadow", "machine-id", "fstab", "ssh", "apt", "pip.conf", "environment"} & etc
    assert cordon_as_each_user.run("test", "-e", "/etc/ssl/private").returncode == 1


def test_what_etc_has_of_the_host_can_be_replaced(cordon_as_each_user):
    script = """set -e
        ldconfig
        sed -i 's/^/#/' /etc/protocols; head -c 1 /etc/protocols
        mv /etc/ld.so.conf.d /tmp; ls /tmp/ld.so.conf.d | grep -c . >/dev/null
        grep -c /etc /proc/mounts || true
        rm -r /etc; test ! -e /etc
    """
    assert cordon_as_each_user.output("-u", "0", "sh", "-c", script) == "#0\n"


def test_a_workspace_is_copy_on_write(cordon_as_each_user):
    cordon = cordon_as_each_user
    cordon.own(write(cordon.scratch / "project/file", "old\n").parent)
    script = "pwd; echo new >file; cat file; stat -c %u file"
    lines = cordon.output("-u", "77", "--workspace", "project", "sh", "-c", script).split()
    assert lines == [str(cordon.scratch / "project"), "new", "77"]
    assert (cordon.scratch / "project/file").read_text() == "old\n"
    assert cordon.output("--workspace=project", "-w", "a/../b", "pwd").endswith("/project/b\n")


def test_volumes(cordon_as_each_user):
    cordon = cordon_as_each_user
    for name in ["outer/a", "inner/b", "single"]:
        write(cordon.scratch / name, name + "\n")
    cordon.own(cordon.scratch)
    mounts = ["-v", "inner:/v/in:ro", "-v", "./outer:/v", "-v", "single:/etc/hosts", "-v", "single"]
    script = f"cat /v/a /v/in/b /etc/hosts {cordon.scratch}/single; touch /v/new; touch /v/in/new"
    result = cordon.run("-q", *mounts, "sh", "-c", script)
    assert result.stdout.split() == ["outer/a", "inner/b", "single", "single"]
    assert result.stderr == "touch: cannot touch '/v/in/new': Read-only file system\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a file of another user's")
def test_root_can_read_all_that_it_shares(cordon_once):
    os.chown(write(cordon_once.scratch / "theirs", "text", 0o600), 4321, 4321)
    assert cordon_once.output("--workspace", ".", "cat", "theirs") == "text"


def test_read_only_leaves_mounts_writable(cordon_once):
    places = "/ /usr /etc /tmp /root /dev/shm /scratch /v"
    script = f"for d in {places}; do touch $d/x 2>/dev/null && echo $d; done; true"
    options = ["-u", "0", "--read-only", "--tmpfs", "/scratch", "-v", ".:/v"]
    assert cordon_once.output(*options, "sh", "-c", script) == "/dev/shm\n/scratch\n/v\n"


def test_another_root(cordon_as_each_user):
    cordon = cordon_as_each_user
    root = cordon.scratch / "root"
    write(root / "etc/accounts", "app:x:500:600::/srv:/bin/sh\n")
    (root / "etc/passwd").symlink_to("/etc/accounts")
    (root / "bin").mkdir()
    shutil.copy(shutil.which("busybox"), root / "bin/sh")
    script = "echo $HOME /*; grep -c . /etc/hostname; id -g"
    lines = cordon.output("--rootfs", cordon.own(root), "-u", "app", "sh", "-c", script).split()
    assert lines == ["/srv", "/bin", "/dev", "/etc", "/proc", "/sys", "/tmp", "1", "600"]
    assert sorted(os.listdir(root)) == ["bin", "etc"]


def test_a_program_from_elsewhere_is_shared_alone(cordon_as_each_user):
    cordon = cordon_as_each_user
    tools = cordon.scratch / "tools"
    write(tools / "mine", '#!/bin/sh\nls "${0%/*}"\n', 0o755)
    write(tools / "neighbour", "")
    (cordon.scratch / "link").symlink_to("tools/mine")
    for name in ["tools/mine", tools / "mine", "./link"]:
        assert cordon.output(name) == "mine\n"
    assert cordon.output("mine", env={"PATH": str(tools)}) == "mine\n"


def test_a_link_in_the_workspace_shares_nothing_more(cordon_once):
    write(cordon_once.scratch / "outside", "#!/bin/sh\n", 0o755)
    (cordon_once.scratch / "project").mkdir()
    (cordon_once.scratch / "project/run").symlink_to("../outside")
    result = cordon_once.run("--workspace", ".", "./run", cwd=cordon_once.scratch / "project")
    assert result.returncode == 127


def test_the_workspace_hint(cordon_once):
    write(cordon_once.scratch / "script.py", "")
    for args in [["python3", "script.py"], ["cat", cordon_once.scratch / "script.py"]]:
        assert "--workspace . would share it" in cordon_once.run(*args).stderr
    for args in [["cat", "absent"], ["-q", "cat", "script.py"], ["ls", "/script.py"],
                 ["-v", f"{cordon_once.scratch}:/v", "cat", "script.py"]]:
        assert "cordon:" not in cordon_once.run(*args).stderr


def test_closed_streams_stay_closed_and_others_are_not_passed(cordon_once):
    script = "for n in 0 1 2 9; do test -e /proc/$$/fd/$n && echo $n; done; true"
    shell = ["sh", "-c", 'exec "$@" <&- 2>&- 9</dev/null', "sh"]
    argv = shell + cordon_once.run_argv("sh", "-c", script)
    assert subprocess.run(argv, stdout=subprocess.PIPE, timeout=60).stdout == b"1\n"


def test_doctor_tells_what_is_missing(cordon_as_each_user):
    result = cordon_as_each_user.command("doctor")
    assert result.returncode == 0, result.stdout
    assert re.search(r"^wall 2 +yes$", result.stdout, re.MULTILINE)
    if cordon_as_each_user.unprivileged:
        assert re.search(r"^namespaces +no +\w", result.stdout, re.MULTILINE)
