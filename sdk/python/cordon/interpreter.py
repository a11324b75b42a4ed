"""Runs cells of Python inside a sandbox, for `run_code` and for `cordon mcp`. It is never imported.

A `python3 -c` opens stdin as `cells`, and reads this source from it. Each later line is a cell:
{"code", "envs"}. What that prints goes to stdout and stderr. Descriptor 3 gets a line of JSON for
each "result" and "error", and then "done", by when all output is in the pipes. SIGINT interrupts.

It runs on whatever Python the sandbox has, from 3.8, and imports little, to start quickly.
"""

from __future__ import annotations

import ast
import binascii
import builtins
import io
import json
import linecache
import os
import signal
import sys
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

RICH_FORMATS = ("html", "markdown", "svg", "png", "jpeg", "pdf", "latex", "json")
CO_COROUTINE = 0x80
TABLE_CELLS_MAX = 100_000

cells = globals()["cells"]
events = open(os.dup(3), "wb")
main = types.ModuleType("__main__")
own_pid = os.getpid()
in_cell = writing = interrupted = False
loop: Any = None


def emit(kind: str, **fields: object) -> None:
    global writing, interrupted
    for stream in sys.stdout, sys.stderr:
        attempt(stream, "flush")
    if os.getpid() != own_pid:
        return
    text = json.dumps({"type": kind, **fields}, ensure_ascii=False)
    writing, interrupted = True, False  # half an event would spoil the next
    events.write(text.encode(errors="replace") + b"\n")
    events.flush()
    writing = False
    if interrupted:
        raise KeyboardInterrupt


def attempt(value: object, method: str) -> Any:
    try:
        return getattr(value, method)()
    except Exception:
        return None


def as_json(value: object) -> str | None:
    """As text, so that a number or a depth that the client cannot parse spoils nothing else."""
    try:
        return None if value is None else json.dumps(value, default=str)
    except (TypeError, ValueError, RecursionError):
        return None


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def formats_of(value: Any) -> dict[str, object]:
    formats: dict[str, object] = {"text": repr(value)}
    for name in () if isinstance(value, type) else RICH_FORMATS:
        shown = attempt(value, f"_repr_{name}_")
        if isinstance(shown, tuple) and shown:  # with metadata
            shown = shown[0]
        if name == "json" or isinstance(shown, (str, bytes)):
            formats[name] = as_json(shown) if name == "json" else shown
    if isinstance(value, (dict, list)) and len(value) <= TABLE_CELLS_MAX:
        formats["json"] = as_json(value)
    if is_a(value, "pandas", "DataFrame") and value.size <= TABLE_CELLS_MAX:
        formats["data"] = as_json({str(name): list(column) for name, column in value.items()})
    if is_a(value, "matplotlib.figure", "Figure"):
        image = io.BytesIO()
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close(value)
        value.savefig(image, format="png", bbox_inches="tight")
        formats["png"] = image.getvalue()
    return {name: binascii.b2a_base64(shown, newline=False).decode()
            if isinstance(shown, bytes) else shown
            for name, shown in formats.items() if shown is not None}


def display(*values: object) -> None:
    for value in values:
        emit("result", **formats_of(value))


def show_figures(*arguments: object, **options: object) -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot:
        display(*map(pyplot.figure, pyplot.get_fignums()))


class InlineCharts:
    """Gives pyplot our backend as it is imported. MPLBACKEND would reach other programs too."""

    def find_spec(self, name: str, *where: object) -> None:
        if name == "matplotlib.pyplot":
            backend = sys.modules["cordon_charts"] = types.ModuleType("cordon_charts")
            agg = __import__("matplotlib.backends.backend_agg", fromlist=["FigureCanvasAgg"])
            vars(backend).update(FigureCanvas=agg.FigureCanvasAgg, show=show_figures)
            sys.modules["matplotlib"].rcParams["backend"] = "module://cordon_charts"


def expand_shell_lines(code: str) -> str:
    """The tokenizer says where statements begin: not in strings, brackets or continued lines."""
    import tokenize
    source, lines = io.StringIO(code, newline=None), []
    at_statement, depth = True, 0

    def next_line() -> str:
        nonlocal at_statement
        line = source.readline()
        indent, mark, command = line.partition("!")
        if at_statement and mark and not indent.strip():
            while command.endswith("\\\n") and (more := source.readline()):
                command += more
            line = f"{indent}(__import__('subprocess').call({command!r}, shell=True), None)[1]\n"
            lines.append(line + "\n" * command.count("\\\n"))  # later lines keep their numbers
        else:
            lines.append(line)
        at_statement = False
        return line

    try:
        for token in tokenize.generate_tokens(next_line):
            if token.type == tokenize.OP:
                depth += (token.string in "([{") - (token.string in ")]}")
            elif token.type in (tokenize.NEWLINE, tokenize.NL):
                at_statement = not depth
    except (tokenize.TokenError, SyntaxError):
        pass  # the parser will say it better
    return "".join(lines) + source.read()


def parse(code: str, name: str) -> ast.Module:
    """As in a notebook, a statement that begins with ! is a shell command."""
    try:
        return ast.parse(code, name)
    except SyntaxError:
        if "!" not in code:
            raise
    return ast.parse(expand_shell_lines(code), name)


def evaluate(tree: Any, name: str, mode: str) -> object:
    global loop
    compiled = compile(tree, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    value = eval(compiled, vars(main))
    if not compiled.co_flags & CO_COROUTINE:
        return value
    import asyncio
    loop = loop or asyncio.new_event_loop()
    task = loop.create_task(value)
    try:
        return loop.run_until_complete(task)
    finally:
        task.cancel()


def execute(code: str, name: str) -> None:
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    tree = parse(code, name)
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.Expr):
        tree.body.pop()
    evaluate(tree, name, "exec")
    if isinstance(last, ast.Expr):
        value = evaluate(ast.Expression(last.value), name, "eval")
        if value is not None and not code.rstrip().endswith(";"):
            emit("result", is_main_result=True, **formats_of(value))
    show_figures()


def report(error: BaseException) -> None:
    """The traceback begins in a cell, and has none of our frames."""
    import traceback
    trace = traceback.TracebackException.from_exception(error)
    while trace.stack and not trace.stack[0].filename.startswith("<cell "):
        del trace.stack[0]
    if trace.stack and trace.stack[-1].name == interrupt.__name__:
        del trace.stack[-1]
    emit("error", name=type(error).__name__, value=attempt(error, "__str__") or "",
         traceback="".join(trace.format()))


def interrupt(number: int, frame: types.FrameType | None) -> None:
    global interrupted
    interrupted = in_cell
    if in_cell and not writing:
        raise KeyboardInterrupt


def run_cell(code: str, envs: dict[str, str], count: int) -> None:
    global in_cell
    before = {name: os.environ.get(name) for name in envs}
    try:
        try:
            in_cell = True
            os.environ.update(envs)
            execute(code, f"<cell {count}>")
        finally:
            in_cell = False
            if os.getpid() != own_pid:  # a fork must not become a second interpreter
                attempt(sys.stdout, "flush")
                os._exit(0)
    except BaseException as error:
        report(error)
    for name, value in before.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    emit("done", count=count)


def serve() -> None:
    os.close(3)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdin = open(0)
    for stream in sys.stdout, sys.stderr:
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    signal.signal(signal.SIGINT, interrupt)
    vars(builtins)["display"] = display
    sys.meta_path.insert(0, InlineCharts())
    sys.modules["__main__"] = main
    sys.path.insert(0, "")
    del sys.argv[1:]
    for count, line in enumerate(cells, 1):
        cell = json.loads(line)
        run_cell(cell["code"], cell.get("envs") or {}, count)


serve()
