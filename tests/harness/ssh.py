"""An SSH agent of a test's own."""

import contextlib
import subprocess


@contextlib.contextmanager
def agent_at(path, uid):
    """Yields the variable that names it."""
    with subprocess.Popen(["ssh-agent", "-D", "-a", path], user=uid, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, env={"PATH": "/usr/bin"}) as agent:
        try:
            assert agent.stdout.readline()
            yield {"SSH_AUTH_SOCK": str(path)}
        finally:
            agent.terminate()
