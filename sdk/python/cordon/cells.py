"""`run_code`: the outer end of interpreter.py, whose events may be hostile."""

from __future__ import annotations

import dataclasses
import errno
import json
import pkgutil
import signal
import time
from contextlib import suppress
from typing import Any

from .commands import Decoder
from .errors import FileNotFoundException, SandboxException, TimeoutException, tolerating
from .process import Allowance, Process, send_signal
from .protocol import Link
from .results import Context, Execution, ExecutionError, OutputMessage, Result
from .waiting import Handler, Mutex, call_back, deadline_in

# The source comes by stdin, to keep it out of the audit log and away from --deny-exec.
BOOTSTRAP = ("import os, sys; del sys.path[0]; cells = open(os.dup(0), 'rb'); "
             "exec(cells.read(int(sys.argv[1])))")
INTERRUPT_PATIENCE = 1.0


def parse(text: str | bytearray | None) -> Any:
    """None unless it is JSON. NaN and the infinities are None too."""
    try:
        return json.loads(text or "null", parse_constant=lambda name: None)
    except (ValueError, RecursionError):
        return None


@dataclasses.dataclass
class Cell:
    """Gathers what one cell produces."""

    allowance: Allowance
    on_stdout: Handler[OutputMessage] | None = None
    on_stderr: Handler[OutputMessage] | None = None
    on_result: Handler[Result] | None = None
    on_error: Handler[ExecutionError] | None = None
    execution: Execution = dataclasses.field(default_factory=Execution)

    async def log(self, text: str, error: bool) -> None:
        logs = self.execution.logs
        (logs.stderr if error else logs.stdout).append(text)
        await call_back(self.on_stderr if error else self.on_stdout,
                        OutputMessage(text, time.time_ns(), error))

    async def fail(self, error: ExecutionError) -> None:
        self.execution.error = error
        await call_back(self.on_error, error)

    async def take(self, event: dict[str, Any]) -> None:
        texts = {key: value for key, value in event.items() if isinstance(value, str)}
        if event.get("type") == "result":
            result = Result(is_main_result=event.get("is_main_result") is True)
            vars(result).update({name: texts[name] for name in vars(result)
                                 if name in texts and name != "is_main_result"})
            result.json, result.data = parse(result.json), parse(result.data)
            self.execution.results.append(result)
            await call_back(self.on_result, result)
        elif event.get("type") == "error":
            await self.fail(ExecutionError(*(texts.get(key, "")
                                             for key in ("name", "value", "traceback"))))


class Interpreter:
    """One context. Its process starts with the first cell, and again after it has died."""

    def __init__(self, link: Link, context: Context) -> None:
        self.context = context
        self._link = link
        self._turn = Mutex(link.scheduler)
        self._process: Process | None = None
        self._busy = False

    async def _start(self, request_timeout: float | None) -> Process:
        source = pkgutil.get_data(__name__, "interpreter.py") or b""
        argv = ["python3", "-c", BOOTSTRAP, str(len(source))]
        try:
            self._process = await Process.start(
                self._link, {"arg": argv, "cwd": self.context.cwd},
                ("stdin", "stdout", "stderr", "channel"), request_timeout)
        except FileNotFoundException:
            raise FileNotFoundException("run_code needs python3 in the sandbox") from None
        self._count = 0
        self._partial = bytearray()
        self._decoders = {"stdout": Decoder("replace"), "stderr": Decoder("replace")}
        await self._send(self._process, source)
        return self._process

    async def _send(self, process: Process, data: bytes) -> None:
        try:
            await process.write(data)
        except BaseException as failure:
            if type(failure) is not SandboxException:  # it has died, and reading will tell how
                await self.stop()  # half a message cannot be taken back
                raise

    async def stop(self) -> None:
        process, self._process, self._busy = self._process, None, False
        if process:
            await process.close()

    async def restart(self) -> None:
        """Kills a cell that is running, too."""
        if self._process:
            with suppress(SandboxException):
                await send_signal(self._link, self._process.pid, signal.SIGKILL, None)
        async with self._turn.held():
            await self.stop()

    async def release(self) -> None:
        """The sandbox is gone. A running cell will find that out, and its callback may be us."""
        if not self._turn.is_held():
            async with self._turn.held():
                await self.stop()

    def _events(self, data: bytes) -> list[dict[str, Any]]:
        self._partial += data
        if b"\n" not in data:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        return [event for event in map(parse, lines) if isinstance(event, dict)]

    async def _gather(self, process: Process, cell: Cell, deadline: float) -> bool:
        """Until the cell is done or the process has died. False past the deadline."""
        while self._busy and process.status is None:
            chunks = await process.read(deadline)
            if chunks is None:
                return False
            events = [event for stream, data in chunks if stream == "channel"
                      for event in self._events(data)]
            if any(event.get("type") == "done" for event in events):
                self._busy = False
                chunks += process.pending()
            for stream, data in chunks:
                cell.allowance.take(len(data))
                if stream != "channel" and (text := self._decoders[stream].decode(data)):
                    await cell.log(text, error=stream == "stderr")
            for event in events:
                cell.allowance.take(0)
                await cell.take(event)
        return True

    async def _interrupt(self, process: Process, limit: int) -> None:
        """Ends a cell that nobody waits for any more; failing that, the process.

        In a sandbox that is paused it stays busy, and this is done before the next cell.
        """
        paused = False
        try:
            await send_signal(self._link, process.pid, signal.SIGINT, INTERRUPT_PATIENCE)
            await self._gather(process, Cell(Allowance(limit)), deadline_in(INTERRUPT_PATIENCE))
        except SandboxException as failure:
            paused = failure.errno == errno.EBUSY
        finally:
            if self._busy and not paused:
                await self.stop()

    async def _refuse_if_paused(self, request_timeout: float | None) -> None:
        """As the sandbox does for a command. If it has ended, the process will tell how."""
        with tolerating(errno.ESHUTDOWN):
            if (await self._link.ask("info", {}, request_timeout)).text("state") == "paused":
                failure = SandboxException("the sandbox is paused; connect() resumes it")
                failure.errno = errno.EBUSY
                raise failure

    async def _ready(self, limit: int, request_timeout: float | None) -> Process:
        if self._process:
            await self._refuse_if_paused(request_timeout)
        if self._process and self._busy:
            await self._interrupt(self._process, limit)
        return self._process or await self._start(request_timeout)

    async def run(self, request: dict[str, object], cell: Cell, timeout: float | None,
                  request_timeout: float | None) -> Execution:
        async with self._turn.held():
            process = await self._ready(cell.allowance.limit, request_timeout)
            self._busy = True
            self._count += 1
            cell.execution.execution_count = self._count
            try:
                await self._send(process, json.dumps(request).encode() + b"\n")
                finished = await self._gather(process, cell, deadline_in(timeout))
            finally:
                if process.status is not None:
                    await self.stop()
                elif self._busy:
                    await self._interrupt(process, cell.allowance.limit)
            if not finished:
                fate = "interrupted" if self._process else "killed, and its variables lost,"
                raise TimeoutException(f"the cell was {fate} after {timeout:g} s; "
                                       "timeout=0 sets no limit")
            if process.status is not None:
                await cell.fail(ExecutionError("InterpreterDied", (
                    f"Python ended with {process.ending()[1]}; its variables are lost"), ""))
            return cell.execution
