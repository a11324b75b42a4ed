"""Whom `user=` stands for. In E2B the default user is called "user", and is not root."""

import errno

from .errors import tolerating
from .protocol import Link

E2B_USER = "user"
E2B_HOME = "/home/user"
E2B_IDS = "1000:1000"


async def account(link: Link, user: str | None, timeout: float | None) -> str | None:
    """For "user": that account; or else the sandbox's own; or if that is root, E2B's ids."""
    if user != E2B_USER:
        return user
    with tolerating(errno.EINVAL):
        await link.ask("stat", {"path": "/", "user": user}, timeout)
        return user
    info = await link.ask("info", {}, timeout)
    if info.text("uid") not in ("0", None):
        return None
    if link.made_home:  # it is root's, and meant for this user
        await link.ask("change", {"path": E2B_HOME, "mode": 0o777}, timeout)
    return E2B_IDS
