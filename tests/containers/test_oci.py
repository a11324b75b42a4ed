"""cordon-oci's own command line, on bundles made by hand. test_containers.py has the engines."""

import errno
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.driver import TIMEOUT
from harness.engines import Machine, make_root, wait_until
from harness.mock_terminal import MockTerminal

IDLE = "sleep 100 & wait"


class Runtime:
    def __init__(self, cordon):
        self.cordon = cordon
        self.bundle = cordon.scratch
        cordon.own(make_root(self.bundle / "rootfs"))
        self.words = [cordon.stage.directory / "cordon-oci", "--root", self.bundle / "state"]

    def configure(self, script, **changes):
        """A key of `changes` is a path into config.json, with __ between its parts."""
        config = {
            "ociVersion": "1.0.2", "root": {"path": "rootfs"},
            "process": {"args": ["sh", "-c", script], "env": ["PATH=/bin"], "cwd": "/"},
            "linux": {"namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc")]}}
        for key, value in changes.items():
            *parents, last = key.split("__")
            place = config
            for parent in parents:
                place = place.setdefault(parent, {})
            place[last] = value
        (self.bundle / "config.json").write_text(json.dumps(config))

    def __call__(self, *words, **options):
        return self.cordon.native(*self.words, *words, **options)

    def output(self, *words):
        result = self(*words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def create(self, *words):
        """The container's streams are a file, since it would keep a pipe open."""
        with open(self.bundle / "out", "w") as out:
            return self(*words, "box", stdout=out, stderr=out).returncode

    def said(self):
        return (self.bundle / "out").read_text()

    def state(self):
        return json.loads(self.output("state", "box"))


def runtime_of(cordon):
    runtime = Runtime(cordon)
    yield runtime
    runtime.output("delete", "--force", "box")


@pytest.fixture
def oci(cordon_once):
    yield from runtime_of(cordon_once)


@pytest.fixture
def oci_as_each_user(cordon_as_each_user):
    yield from runtime_of(cordon_as_each_user)


def test_the_life_of_a_container(oci_as_each_user):
    oci = oci_as_each_user
    oci.configure(f"trap 'echo bye; exit' USR1; echo hi; {IDLE}", annotations={"a": "b"})
    assert oci.create("create", "--pid-file", "pid") == 0
    state = oci.state()
    assert (state["status"], state["annotations"], oci.said()) == ("created", {"a": "b"}, "")
    assert (state["pid"], state["bundle"]) == (int((oci.bundle / "pid").read_text()),
                                               str(oci.bundle))
    assert "already exists" in oci("create", "box").stderr
    assert "not running" in oci("exec", "box", "true").stderr

    oci.output("start", "box")
    wait_until(lambda: "sleep" in oci.output("ps", "box"), "the program has a child")
    assert "not created" in oci("start", "box").stderr
    assert "not stopped" in oci("delete", "box").stderr
    assert oci.output("exec", "-e", "A=1", "--cwd", "/etc", "-u", "1000", "box", "sh", "-c",
                      "echo $A $PWD $HOME") == "1 /etc /home/alice\n"
    assert oci("exec", "box", "absent").returncode == 127
    assert oci.output("list").split()[-3:] == ["box", str(state["pid"]), "running"]

    pids = json.loads(oci.output("ps", "--format", "json", "box"))
    assert pids[0] == state["pid"] and len(pids) > 3
    oci.output("kill", "box", "TERM")  # which init, having no handler, does not take
    oci.output("kill", "box", "SIGUSR1")
    wait_until(lambda: oci.state()["status"] == "stopped", "it stops")
    assert oci.said() == "hi\nbye\n"
    assert "not running" in oci("kill", "box").stderr
    oci.output("delete", "box")
    assert "does not exist" in oci("state", "box").stderr
    assert not any(Path(f"/proc/{pid}").exists() for pid in pids[1:])


@pytest.mark.parametrize("how, status", [
    ("plainly", 139), ("abort", 139), ("breakpoint", 133), ("illegal", 132), ("blocked", 139),
    ("ignored", 139), ("handled-once", 139), ("in-handler", 139), ("in-thread", 139),
    ("raised", 0)])
def test_init_dies_of_a_fault_but_not_of_a_signal_from_inside(oci, how, status):
    shutil.copy(oci.cordon.stage.program("tests/crash"), oci.bundle / "rootfs/bin")
    oci.configure(f"exec crash {how}")
    assert oci.create("run") == status


@pytest.mark.parametrize("score", [0, 900])
def test_a_container_that_is_full_of_files_loses_only_its_greedy_process(oci_as_each_user, score):
    oci = oci_as_each_user
    script = """dd if=/dev/zero of=/m/a bs=64k count=2000 2>&1 | grep -o 'No space'
        truncate -s 40M /m/a; cat /m/a /m/a >/dev/null
        dd if=/dev/zero of=/dev/null bs=100M count=9; echo $?; echo work >/tmp/result"""
    oci.configure(script, process__oomScoreAdj=score,
                  mounts=[{"destination": "/m", "type": "tmpfs", "source": "tmpfs"}],
                  linux__cgroupsPath=f"cordon-test-{os.getpid()}",
                  linux__resources={"memory": {"limit": 64 << 20}})
    result = oci("--log", oci.bundle / "log", "run", "box")
    assert (result.returncode, result.stdout) == (0, "No space\n137\n"), result.stderr
    assert (oci.bundle / "rootfs/tmp/result").read_text() == "work\n"
    assert (oci.bundle / "log").read_text().count("out of memory (--memory 64m): killed") == 1


def test_pause_stops_every_process(oci):
    oci.configure("while :; do echo; done")
    assert oci.create("run", "--detach") == 0
    wait_until(oci.said, "it prints")
    oci.output("pause", "box")
    pids = json.loads(oci.output("ps", "-f", "json", "box"))[1:]
    stats = [Path(f"/proc/{pid}/stat") for pid in pids]
    stats = [stat for stat in stats if re.search("cordon-(sentry|stub)", stat.read_text())]
    wait_until(lambda: len(stats) > 2 and all(") T " in stat.read_text() for stat in stats),
               "they have stopped")
    assert oci.state()["status"] == "paused"
    before = len(oci.said())
    oci.output("resume", "box")
    wait_until(lambda: len(oci.said()) > before, "it goes on")
    oci.output("pause", "box")
    oci.output("kill", "box", "KILL")
    assert oci.state()["status"] == "stopped"


def test_a_volume_takes_writes_without_privilege(oci_as_each_user):
    oci = oci_as_each_user
    (oci.bundle / "file").write_text("one\n")
    oci.cordon.own(oci.bundle / "file")
    oci.configure("echo two >>/etc/file; exit 3",
                  process__user={"uid": oci.cordon.uid, "gid": oci.cordon.gid},
                  mounts=[{"destination": "/etc/file", "source": "file", "options": ["bind"]}])
    assert oci("run", "box").returncode == 3
    assert (oci.bundle / "file").read_text() == "one\ntwo\n"


def test_a_rewritten_program_is_shared_by_its_bytes_alone(oci):
    cache, busybox = oci.bundle / "cache", oci.bundle / "rootfs/bin/busybox"
    oci.configure("busybox | head -c 7")

    def run_with(program):
        busybox.unlink()
        busybox.write_bytes(program)
        busybox.chmod(0o755)
        said = oci("run", "box", env={"XDG_CACHE_HOME": str(cache)}).stdout
        return said, {entry.read_bytes() for entry in cache.glob("cordon/*")}

    original = busybox.read_bytes()
    said, entries = run_with(original)
    assert (said, len(entries)) == ("BusyBox", 1) and run_with(original) == (said, entries)
    said, later = run_with(original.replace(b"BusyBox v", b"LazyBox v"))
    assert said == "LazyBox" and len(later - entries) == 1


def test_hooks_run_in_order_with_the_state(oci):
    stages = ["prestart", "createRuntime", "poststart", "poststop"]
    script = f"(echo $STAGE; cat; echo) >>{oci.bundle}/hooks"
    oci.configure("true", hooks={stage: [{"path": "/bin/sh", "args": ["sh", "-c", script],
                                          "env": [f"STAGE={stage}"]}] for stage in stages})
    oci.output("run", "box")
    lines = (oci.bundle / "hooks").read_text().splitlines()
    assert lines[::2] == stages
    assert [json.loads(line)["status"] for line in lines[1::2]] == [
        "creating", "creating", "running", "stopped"]


def hook(script, **more):
    return [{"path": "/bin/sh", "args": ["sh", "-c", script], **more}]


def refusing(call, action="SCMP_ACT_ERRNO"):
    return {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": [call], "action": action}]}


@pytest.mark.parametrize("changes, cause", [
    ({"ociVersion": "2.0"}, "ociVersion must be 1.x"),
    ({"novelty": {"x": [1]}}, "cannot honour novelty.x[0]: 1"),
    ({"hostname": 7}, "cannot honour hostname: 7"),
    ({"process__args": ["absent"]}, "executable file not found"),
    ({"process__cwd": "relative"}, "absolute cwd"),
    ({"process__terminal": True}, "needs --console-socket"),
    ({"process__selinuxLabel": "a_t"}, "cannot honour process.selinuxLabel"),
    ({"process__capabilities__bounding": ["CAP_NEW"]}, "no capability CAP_NEW"),
    ({"root__path": "absent"}, "cannot mount absent"),
    ({"mounts": [{"destination": "/m", "type": "nfs"}]}, "a mount of type nfs"),
    ({"mounts": [{"destination": "/m", "type": "bind", "source": "/dev/zero"}]}, "only ordinary"),
    ({"mounts": [{"destination": "/m", "type": "tmpfs", "options": ["rshared"]}]}, "'rshared'"),
    ({"linux__namespaces": []}, "sharing the host's pid namespace"),
    ({"linux__namespaces": [{"type": "user"}]}, "a namespace of type 'user'"),
    ({"linux__devices": [{"path": "/dev/fuse"}]}, "cannot honour linux.devices[0].path"),
    ({"linux__sysctl": {"kernel.shmmax": "1"}}, "cannot honour linux.sysctl.kernel.shmmax"),
    ({"linux__resources__blockIO__weight": 10}, "cannot honour linux.resources.blockIO.weight"),
    ({"linux__seccomp": refusing("futex")}, "restricts futex"),
    ({"linux__seccomp": refusing("bpf", "SCMP_ACT_TRACE")}, "action 'SCMP_ACT_TRACE'"),
    ({"hooks__startContainer": hook("true")}, "cannot honour hooks.startContainer"),
    ({"hooks__prestart": hook("echo no; exit 2")}, "exited with status 2: no"),
    ({"hooks__prestart": hook("exec sleep 60", timeout=1)}, "ran out of time"),
], ids=lambda value: "" if isinstance(value, str) else next(iter(value)))
def test_what_cannot_be_honoured_is_an_error_and_leaves_nothing(oci, changes, cause):
    oci.configure("echo ran", **changes)
    assert oci.create("--log", "log", "--log-format", "json", "create") != 0
    entry = json.loads((oci.bundle / "log").read_text())
    assert entry["level"] == "error" and cause in entry["msg"]
    assert oci.said().startswith("cordon: ") and "ran\n" not in oci.said()
    assert oci.output("list", "--quiet") == ""


def test_bad_input_is_named(oci):
    (oci.bundle / "config.json").write_text('{"ociVersion":\n[')
    for words, cause in [("create box", "config.json: line 2"), ("state ../x", "no container id"),
                         ("create --bundle absent box", "--bundle absent"), ("kill", "usage:"),
                         ("create --what box", "unknown option --what"), ("go", "no command 'go'")]:
        result = oci(*words.split())
        assert result.returncode == 1 and cause in result.stderr


def test_every_mount_option_among_the_features_is_taken(oci):
    options = json.loads(oci.output("features"))["mountOptions"]
    oci.configure("ls /m | wc -l", mounts=[
        {"destination": f"/m/{option}", "type": "tmpfs", "source": "rootfs", "options": [option]}
        for option in options])
    assert int(oci.output("run", "box")) == len(options) > 10


# A user's manager, with no units, stands in for the system's: it changes nothing on the host.
SYSTEMD = """mkdir -p /run/systemd/system /run/own /run/units
printf '[Unit]\\n' >/run/units/default.target
ln -s /run/own/systemd/private /run/systemd/private
export XDG_RUNTIME_DIR=/run/own SYSTEMD_UNIT_PATH=/run/units SYSTEMD_GENERATOR_PATH=/run/units/none
exec /lib/systemd/systemd --user"""


@pytest.mark.skipif(os.geteuid() != 0, reason="it makes cgroups")
@pytest.mark.parametrize("flags, path, directory", [
    ([], "/outer/box", "/outer/box"),
    (["--systemd-cgroup"], "a-b.slice:cri:box", "/a.slice/a-b.slice/cri-box.scope/container")])
def test_the_sandbox_is_in_the_cgroup_that_was_named(oci, tmp_path, flags, path, directory):
    oci.configure(IDLE, linux__cgroupsPath=path, linux__resources={
        "memory": {"limit": 64 << 20}, "cpu": {"quota": 50000, "period": 100000}})
    with Machine(tmp_path) as machine:
        if flags:
            machine.start("sh", "-c", SYSTEMD, stderr=subprocess.DEVNULL)
            wait_until(lambda: machine.run("test", "-e", "/run/systemd/private").returncode == 0,
                       "systemd listens")
        words = [oci.words[0], *flags]
        assert machine.start(*words, "run", "-d", "-b", oci.bundle, "box").wait(TIMEOUT) == 0

        def read(controller, *names):
            places = [f"/sys/fs/cgroup/{part}{directory}/{name}"
                      for part in (controller, "") for name in names]
            return machine.run("cat", *places).stdout.split()

        assert read("memory", "memory.limit_in_bytes", "memory.max") == [str(64 << 20)]
        assert read("cpu", "cpu.cfs_quota_us", "cpu.max")[0] == "50000"
        assert {str(pid) for pid in json.loads(machine.output(*words, "ps", "-f", "json", "box"))
                } <= set(read("memory", "cgroup.procs"))
        machine.output(*words, "delete", "--force", "box")
        assert read("memory", "memory.stat") == []


@pytest.mark.parametrize("has_terminal", [False, True])
@pytest.mark.parametrize("job, shown", [("", b"a\x1b[6nb"), ("<&0 & wait", b"ab")])
def test_run_filters_what_goes_to_a_terminal(oci, has_terminal, job, shown):
    oci.configure(r"printf 'a\033]52;c;eA==\007\033[6nb'", process__terminal=has_terminal)
    run = shlex.join(map(str, [*oci.words, "run", "box"]))
    terminal = MockTerminal(oci.cordon, f"{run} {job}; echo END; read a; echo \"<$a>.\"")
    terminal.expect(b"END")
    terminal.type(b"typed\n")
    terminal.expect(b">.")
    terminal.close()
    assert terminal.seen.startswith(shown) and b"<typed>" in terminal.seen


def test_a_process_needs_no_path(oci):
    oci.configure("", process__args=["/bin/sh", "-c", "echo ran"], process__env=[])
    assert (oci.create("run"), oci.said()) == (0, "ran\n")


ODD_CALLS = [{"index": 2, "op": "SCMP_CMP_EQ", "value": 1}]


@pytest.mark.parametrize("refused, args, size", [
    ([], [], 1500), (["pwrite64"], [], 1500), (["write"], ODD_CALLS, 1000),
    (["pwrite64", "pread64", "lseek", "stat", "geteuid"], ODD_CALLS, 1500)])
def test_a_profile_judges_each_call_once_whatever_answers_it(oci, refused, args, size):
    rule = {"names": refused, "action": "SCMP_ACT_ERRNO", "errnoRet": errno.EDOM, "args": args}
    program = oci.cordon.stage.program("tests/repeated_calls")
    libraries = [{"destination": path, "source": path, "options": ["rbind", "ro"]}
                 for path in ("/lib", "/lib64")]
    shutil.copy(program, oci.bundle / "rootfs/calls")
    oci.configure("/calls --helper count_refusals", mounts=[
        {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"}, *libraries],
        linux__seccomp={"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]})
    counts = dict(line.split() for line in oci.output("run", "box").splitlines())
    assert int(counts.pop("size")) == size
    assert {call: int(count) for call, count in counts.items() if count != "0"} == {
        call: 500 if args else 1000 for call in refused}


def test_writes_are_on_the_host_when_exec_or_pause_returns(oci):
    oci.configure("i=0; while :; do i=$((i + 1)); echo $i >> /count; echo $i; done")
    assert oci.create("run", "--detach") == 0
    wait_until(oci.said, "it prints")
    for turn in range(3):
        oci.output("exec", "box", "sh", "-c", f"echo {turn} > /note")
        assert (oci.bundle / "rootfs/note").read_text() == f"{turn}\n"
        oci.output("pause", "box")
        printed = oci.said().split()
        assert (oci.bundle / "rootfs/count").read_text().split()[:len(printed)] == printed
        oci.output("resume", "box")
    oci.output("pause", "box")
    oci.output("kill", "box", "KILL")
    assert oci.state()["status"] == "stopped"


def test_what_the_host_refuses_is_not_kept_on_the_node(oci):
    node = oci.bundle / "node"
    node.mkdir()
    oci.cordon.env.update(XDG_STATE_HOME=str(node / "state"), TMPDIR=str(node))
    oci.configure("exec 3> /etc/big; echo ready; read go; head -c 3000000 /dev/urandom >&3")
    container = oci.cordon.spawn([*oci.words, "run", "box"])
    assert container.stdout.readline() == "ready\n", container.stderr.read()
    (oci.bundle / "rootfs/etc").rename(oci.bundle / "etc")
    (oci.bundle / "rootfs/etc").write_text("in the way")
    assert f"not committed: {oci.bundle}/rootfs/etc/big" in container.communicate("\n")[1]
    assert not list(node.iterdir())
