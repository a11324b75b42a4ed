"""The outside suites: how to run each module, and how to read its verdicts."""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

# Each case's name, with "pass", "skip" or "fail". A case that never ran is absent.
Verdicts = dict[str, str]


@dataclass(frozen=True)
class Module:
    name: str  # "suite/module"
    script: str  # for sh, in an empty /tmp
    parse: Callable[[str], Verdicts]  # of the script's stdout
    seconds: int  # the time limit
    # If not None, it runs under -m 512m in a directory of the host's, which this script has filled.
    host_setup: str | None = None


PYTHON_MODULES = """
    os posix io fileio shutil tempfile glob pathlib stat fcntl ioctl mmap select selectors poll
    epoll signal subprocess threading thread fork1 wait3 wait4 pty openpty resource time socket
    socketserver httpservers eintr asyncio multiprocessing_fork faulthandler
""".split()

GO_PACKAGES = ["os", "os/exec", "os/signal", "syscall", "net", "runtime"]

# Left out: stressors that need privilege or a device, that act on the whole host, or whose aim is
# to use up its memory or processes.
STRESSORS = """
    access chdir chmod chown copy-file dentry dir dirdeep dirmany dnotify dup eventfd fallocate
    fcntl file-ioctl filename flock fpunch fsize fstat getdent hdd inotify iomix lease link locka
    lockf lockofd mknod open rename symlink sync-file touch utime xattr

    fifo pipe pipeherd ring-pipe sendfile splice tee vm-splice

    alarm bad-altstack itimer kill pidfd sigabrt sigchld sigfd sigfpe sigio signal signest
    sigpending sigpipe sigq sigrt sigsegv sigsuspend sigtrap timer timerfd

    affinity clone close daemon exec exit-group fault fork futex hrtimers mq msg mutex nanosleep
    nice poll pthread resched schedpolicy sem sem-sysv session sleep spawn switch vfork wait yield
    zombie

    context env full madvise malloc membarrier memfd mincore mmap mmapaddr mmapfixed mprotect
    mremap msync munmap null pagemove remap shm shm-sysv stackmmap vm vm-rw zero

    epoll netdev sock sockabuse sockfd sockmany sockpair udp udp-flood

    aio aiol cap chattr clock dynlib get getrandom inode-flags ioprio kcmp loadavg mcontend
    misaligned msyncmany personality prctl ptrace pty race-sched readahead revio rlimit rmap seal
    seek sysinfo tlb-shootdown urandom vdso vm-addr vm-segv

    atomic bigheap brk bsearch cyclic dccp fanotify fiemap forkheavy handle heapsort hsearch judy
    list lockbus lsearch matrix matrix-3d memcpy memrate memthrash mergesort mlock mmapmany
    netlink-proc netlink-task numa prefetch qsort radixsort randlist sctp shellsort skiplist
    sockdiag sparsematrix stack str stream tree tsearch verity vforkmany wcs zlib
""".split()

STRESS_BOUNDS = {
    "bigheap": "--bigheap-ops 1000",
    "brk": "--brk-ops 10000",
    "clone": "--clone-max 64",
    "exec": "--exec-max 16",
    "forkheavy": "--forkheavy-procs 16 --forkheavy-allocs 16",
    "hdd": "--hdd-bytes 64m",
    "iomix": "--iomix-bytes 64m",
    "loadavg": "--loadavg-max 64",
    "malloc": "--malloc-max 1024",
    "memrate": "--memrate-bytes 16m",
    "mlock": "--mlock-ops 1000",
    "mmapmany": "--mmapmany-ops 10000",
    "pthread": "--pthread-max 64",
    "readahead": "--readahead-bytes 64m",
    "revio": "--revio-bytes 64m",
    "seek": "--seek-size 64m",
    "sleep": "--sleep-max 64",
    "stack": "--stack-ops 1",
    "stream": "--stream-l3-size 4m",
    "vforkmany": "--vforkmany-ops 64",
    "zombie": "--zombie-max 256",
}


def parse_junit(output: str) -> Verdicts:
    try:
        cases = list(ElementTree.fromstring(output).iter("testcase"))
    except ElementTree.ParseError:
        return {}
    verdicts = {}
    for case in cases:
        tags = {child.tag for child in case}
        verdict = "fail" if tags & {"error", "failure"} else "skip" if "skipped" in tags else "pass"
        # A case with subtests appears once for each, and passes only if all of them do.
        name = case.get("name", "unnamed").split()[0].removeprefix("test.")
        if verdict != "pass" or name not in verdicts:
            verdicts[name] = verdict
    return verdicts


def python_module(name: str) -> Module:
    # The "network" resource only unlocks loopback tests. UDPLITE cases break the XML writer.
    command = (f"python3 -m test -v -u network -i '*UDPLITE*' -i '*VSOCK*' --timeout 500 "
               f"--junit-xml /tmp/results.xml test_{name}")
    if name == "ioctl":
        command = f'script -qec "{command}" /dev/null'
    return Module(f"python/test_{name}", f"{command} >&2; cat /tmp/results.xml", parse_junit, 600)


def parse_go(output: str) -> Verdicts:
    found = re.findall(r"^\s*--- (PASS|SKIP|FAIL): (\S+)", output, re.MULTILINE)
    return {name: verdict.lower() for verdict, name in found}


def go_module(package: str) -> Module:
    command = f"go test -short -v -vet=off -timeout 800s {package}"
    return Module(f"go/{package}", command, parse_go, 900)


def parse_status(output: str) -> Verdicts:
    return {"verify": "pass" if output.endswith("status 0\n") else "fail"}


def parse_stress(output: str) -> Verdicts:
    skips = r"^status [34]$|will be skipped|skipping stressor|No stress workers"
    if re.search(skips, output, re.MULTILINE):
        return {"verify": "skip"}
    # Some stressors report a failure, and still exit with 0.
    return {"verify": "fail"} if "stress-ng: fail:" in output else parse_status(output)


def stress_module(name: str) -> Module:
    bound = STRESS_BOUNDS.get(name, "")
    command = f"stress-ng --{name} 1 {bound} --verify --timeout 1 --no-oom-adjust"
    if name in ("exec", "spawn") and os.geteuid() == 0:  # they refuse to run as root
        command = f"chmod 777 . && setpriv --reuid=65534 --regid=65534 --clear-groups {command}"
    return Module(f"stress-ng/{name}", f'{command} 2>&1; echo "status $?"', parse_stress, 60)


def script_module(script: Path) -> Module:
    command = f"bash -exc {shlex.quote(script.read_text())}"
    name = f"{script.parent.name}/{script.stem}"
    setup = "\n".join(re.findall(r"^# On the host: (.*)", script.read_text(), re.MULTILINE))
    return Module(name, f'{command} 2>&1; echo "status $?"', parse_status, 900,
                  setup if script.parent.name == "scale" else None)


MODULES = [
    *map(python_module, PYTHON_MODULES),
    *map(go_module, GO_PACKAGES),
    *map(stress_module, STRESSORS),
    *map(script_module, sorted(Path(__file__).parent.glob("*/*.sh"))),
]

QUICK = [
    "python/test_fileio", "python/test_glob", "python/test_posix", "python/test_stat",
    "python/test_tempfile", "go/os/exec", "stress-ng/dentry", "stress-ng/pipe", "stress-ng/sigq",
]
