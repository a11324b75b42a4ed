"""Fixtures for driving the built cordon as a user would.

    def test_exit_status(cordon):
        assert cordon.run("sh", "-c", "exit 3").returncode == 3

`cordon` runs a test four times: with fast paths on and off, as the calling user and as an
unprivileged one under Docker's seccomp refusals. The other `cordon_*` fixtures are for tests
where less of that matters. All are instances of harness.driver.Cordon.
"""

import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness.driver import Cordon, Stage, machine_proxies
from harness.island import Island, is_granted
from harness.terminal import Terminal

USERS = ["caller", "unprivileged"]
MODES = [f"{user}-{paths}" for user in USERS for paths in ("fast", "slow")]


def pytest_configure():
    """What the tests start must inherit no proxy, nor the signals that `&` and nohup ignore."""
    for name in "http_proxy", "https_proxy", "all_proxy", "no_proxy":
        machine_proxies.update((key, os.environ.pop(key)) for key in (name, name.upper())
                               if key in os.environ)
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


@pytest.fixture(scope="session")
def stage():
    """The built programs, copied to where any user can run them."""
    with tempfile.TemporaryDirectory(prefix="cordon-test-") as directory:
        os.chmod(directory, 0o755)
        yield Stage(Path(directory))


def cordon_in_mode(stage, mode):
    user, paths = mode.split("-")
    cordon = Cordon(stage, unprivileged=user == "unprivileged", fast_paths=paths == "fast")
    yield cordon
    cordon.stop_started()
    shutil.rmtree(cordon.scratch, ignore_errors=True)


@pytest.fixture(params=MODES)
def cordon(stage, request):
    yield from cordon_in_mode(stage, request.param)


@pytest.fixture(params=USERS)
def cordon_as_each_user(stage, request):
    yield from cordon_in_mode(stage, f"{request.param}-fast")


@pytest.fixture
def cordon_unprivileged(stage):
    yield from cordon_in_mode(stage, "unprivileged-fast")


@pytest.fixture
def cordon_once(stage):
    yield from cordon_in_mode(stage, "caller-fast")


@pytest.fixture
def island(cordon_once):
    """Namespaces with a name server, in which `cordon_once` then runs all that it starts."""
    if not is_granted():
        pytest.skip("this host grants no namespaces")
    with contextlib.closing(Island(cordon_once.scratch)) as made:
        cordon_once.prefix = made.enter
        yield made


def terminal_of(cordon):
    terminal = Terminal(cordon)
    yield terminal
    terminal.tmux("kill-server")


@pytest.fixture
def terminal(cordon_once):
    yield from terminal_of(cordon_once)


@pytest.fixture
def any_users_terminal(cordon_as_each_user):
    yield from terminal_of(cordon_as_each_user)


@pytest.fixture
def start_box(cordon_once):
    """Starts a live sandbox with these options, and returns the path of its socket."""
    path = cordon_once.scratch / "box"

    def start(*options):
        result = cordon_once.command("start", "--socket", path, "--die-with", os.getpid(), *options)
        assert result.returncode == 0, result.stderr
        return path

    yield start
    cordon_once.command("stop", path)
