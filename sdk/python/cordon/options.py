"""What the keywords of `Sandbox.create` mean beside a level or a policy, over which they win."""

from collections.abc import Mapping

from .accounts import E2B_HOME
from .warden import Option

DEFAULT_TIMEOUT = 300
TIMES = ("timeout", "cpu_time")
SAY_WHERE = ("workspace", "workdir", "image", "rootfs", "read_only", "home")
OPEN_NETWORK = ("allow", "secret", "publish", "ask_net")


def without_zero_times(settings: Mapping[str, Option]) -> dict[str, Option]:
    """A time of 0 is no limit, which is the same as False."""
    return {name: False if name in TIMES and value == 0 else value
            for name, value in settings.items()}


def implied_options(settings: Mapping[str, Option], template: str | None, timeout: float | None,
                    internet: bool | None) -> dict[str, Option]:
    """The options that E2B's keywords, and those that are False, stand for."""
    presets = settings.get("level") or settings.get("policy")
    implied: dict[str, Option] = {
        "timeout": DEFAULT_TIMEOUT if timeout is None and not presets else timeout or None,
        "image": template,
        "allow": "*" if internet else None,
    }
    if not (template or presets or any(map(settings.get, SAY_WHERE))):
        implied["workdir"] = E2B_HOME
    if presets:
        given = without_zero_times({**settings, "timeout": timeout})
        implied["unset"] = [name.replace("_", "-") for name, value in given.items()
                            if value is False and name not in ("network", "policy")]
        if settings.get("network") is False or (internet is False and
                                                not any(map(settings.get, OPEN_NETWORK))):
            implied["network"] = "none"
    return implied
