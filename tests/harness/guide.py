"""Runs the examples of a page of the documentation, in order, as its reader would.

| a fenced block of | is |
|---|---|
| `console` | `$ COMMAND` lines, each with its output. `...` in that stands for any text |
| `python` | a program of its own, which must succeed and print the `text` block after it, if any |
| anything, after `<!-- file: NAME -->` | saved under that name |

Other blocks are left alone. A command must succeed, unless the next is `echo $?`. One whose output
has a line that ends in ⏎ runs on a terminal, where that line's last word is typed when it is due.
"""

import re
import shlex
from pathlib import Path
from typing import Any, Iterator, NamedTuple

BLOCK = re.compile(
    r"(?:^<!-- file: (?P<file>\S+) -->\n+)?^```(?P<language>\w*)\n(?P<body>.*?)^```\n"
    r"(?:\n*^```text\n(?P<printed>.*?)^```\n)?", re.M | re.S)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
TYPED = re.compile(r"^(.* )(\S+)⏎$", re.M)
TYPIST = Path(__file__).with_name("typist.py").read_text()
SEPARATOR = "\x1e"


class Step(NamedTuple):
    command: str
    output: str


def feeding(command: str, text: str) -> str:
    return f"printf %s {shlex.quote(text)} | {command}"


def console_step(command: str, output: str) -> Step:
    answers = [word for pair in TYPED.findall(output) for word in pair]
    if answers:
        command = shlex.join(["typist", command, *answers])
    return Step(command, output.replace("⏎", ""))


def steps_of(page: str) -> Iterator[Step]:
    for block in BLOCK.finditer(page):
        if block["file"]:
            yield Step(feeding(f"cat > {block['file']}", block["body"]), "")
        elif block["language"] == "python":
            yield Step(feeding("/usr/bin/python3 -", block["body"]), block["printed"] or "...")
        elif block["language"] == "console":
            yield from (console_step(*step) for step in COMMAND.findall(block["body"]))


def shows(expected: str, output: str) -> bool:
    parts = re.split(r"(?m)^\.\.\.\n|\.\.\.", expected.expandtabs())
    return bool(re.fullmatch(".*".join(map(re.escape, parts)), output.expandtabs(), re.S))


def follow(page: Path, cordon: Any, env: dict[str, str] | None = None, start: str = ".") -> None:
    """Runs every step in one bash, with no terminal. Its home is `cordon.scratch`."""
    steps = list(steps_of(page.read_text()))
    assert steps, f"{page} has no examples"
    mark = f'status=$?; printf "{SEPARATOR}$status{SEPARATOR}"; (exit $status)'
    script = f'exec 2>&1; typist() {{ /usr/bin/python3 -c {shlex.quote(TYPIST)} "$@"; }}\n'
    script += "".join(f"{step.command}\n{mark}\n" for step in steps)
    own = {"PATH": f"{cordon.stage.directory}:{cordon.env['PATH']}", "HOME": str(cordon.scratch),
           "CORDON_RUNTIME_DIR": str(cordon.scratch / ".run")}
    result = cordon.native("bash", "-c", script, env={**own, **(env or {})}, start_new_session=True,
                           cwd=cordon.scratch / start)
    parts = result.stdout.split(SEPARATOR)

    assert len(parts) == 2 * len(steps) + 1, result.stdout
    for step, after, output, status in zip(steps, [*steps[1:], None], parts[::2], parts[1::2]):
        assert shows(step.output, output), f"$ {step.command}\n{output}\nis not\n{step.output}"
        excused = after and after.command == "echo $?"
        assert status == "0" or excused, f"$ {step.command}\n{output}\nexited with {status}"
