"""What reaches the caller's terminal, and what that is left to type into the caller's shell."""

import os
import re
import shlex
import shutil
import signal
import termios
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness.driver import Cordon
from harness.mock_terminal import MockTerminal
from harness.walls import with_programs

Start = Callable[[str], MockTerminal]

CLIPBOARD = r"\033]52;c;ZGVjb3k=\007"
# The shell's next line of input, whatever of it is in the terminal already.
READ_ON = r"""; echo SHELL; IFS= read -r line; printf 'READ<%q>END\n' "$line" """


@pytest.fixture
def start(cordon_once: Cordon) -> Iterator[Start]:
    started: list[MockTerminal] = []

    def run(script: str) -> MockTerminal:
        started.append(MockTerminal(cordon_once, script))
        return started[-1]

    yield run
    for terminal in started:
        terminal.close()


@pytest.fixture(params=["run", "exec", "exec -t"])
def box(request: pytest.FixtureRequest, start_box: Callable[[], Path]) -> str:
    """A command that runs its arguments in a sandbox."""
    return "cordon run" if request.param == "run" else f"cordon {request.param} {start_box()}"


def guest(script: str) -> str:
    return f"bash -c {shlex.quote(script)}"


def left_for_shell(terminal: MockTerminal) -> bytes:
    terminal.expect(b"SHELL")
    terminal.answer()
    terminal.type(b".\n")
    terminal.expect(b">END")
    return re.findall(rb"READ<(.*)>END", terminal.seen)[0]


@pytest.mark.parametrize("outside, inside", [
    ("", ""), ("", ">&2"), ("</dev/null", ""), ("</dev/null 2>&1 >/dev/null", ">&2"),
    ("</dev/null >/dev/null", ">&2"), ("2>/dev/tty", ">&2"), ("</dev/null & wait", "")])
def test_no_route_carries_a_clipboard_write(start: Start, box: str, outside: str,
                                            inside: str) -> None:
    if box.startswith("cordon exec -t") and ">/dev/null" in outside:
        pytest.skip("all its output goes to stdout")
    writer = guest(f"printf 'a{CLIPBOARD}b' {inside}")
    terminal = start(f"{box} {writer} {outside}; echo END")
    terminal.expect(b"END")
    assert b"ab" in terminal.seen and b"\x1b" not in terminal.seen


def test_nor_does_a_terminal_that_is_only_the_input(start: Start) -> None:
    writer = guest(f"printf 'a{CLIPBOARD}' >/dev/tty; printf '{CLIPBOARD}b' >&0")
    terminal = start(f"cordon run {writer} >/dev/null 2>&1; echo END")
    terminal.expect(b"END")
    assert terminal.seen.startswith(b"abEND")


def test_nor_does_the_setup_of_a_live_sandbox(start: Start) -> None:
    setup = shlex.quote(rf"printf 'a{CLIPBOARD}\033[6nb'; false")
    terminal = start(f"cordon start --socket ./box --foreground --setup {setup}; echo END")
    terminal.expect(b"END")
    assert b"setup: a" in terminal.seen
    assert b"\x1b" not in terminal.seen


def test_a_second_terminal_is_filtered_and_asked_nothing(start: Start, box: str) -> None:
    other = start("read")
    writer = guest(rf"printf 'a{CLIPBOARD}\033[6n\033[?1000h\033[1mb'")
    start(f"{box} {writer} >{os.ttyname(other.slave)}")
    other.expect(b"b")
    assert other.seen == b"a\x1b[1mb"


def test_output_reaches_a_terminal_that_cannot_be_reopened(
        cordon_once: Cordon, start_box: Callable[[], Path]) -> None:
    master, slave = os.openpty()
    with open(master, "wb") as out, open(slave, "rb") as shown:
        for words in (["run"], ["exec", start_box()]):
            assert cordon_once.command(*words, "printf", rf"a{CLIPBOARD}b\n",
                                       stdout=out).returncode == 0
            assert shown.readline() == b"ab\n"


def test_a_sequence_cannot_be_put_together_from_parts(start: Start, box: str) -> None:
    writer = guest(r"printf 'a\033'; printf ']5' >&2; printf '2;c;eA==\007b\033'")
    terminal = start(f"{box} {writer}; echo ']52;c;END'")
    terminal.expect(b"END")
    assert terminal.seen.startswith(b"ab]52;c;END")


def test_a_trace_is_text_and_follows_what_was_written(start: Start) -> None:
    terminal = start(f"cordon run --trace printf '{CLIPBOARD}%s\\033' shown; echo END")
    terminal.expect(b"END")
    assert b"\x1b" not in terminal.seen and b"exit_group" in terminal.seen.rpartition(b"shown")[2]


def test_files_and_pipes_get_every_byte(start: Start, box: str, cordon_once: Cordon) -> None:
    terminal = start(rf"{box} printf '{CLIPBOARD}\235' >file; "
                     rf"{box} printf '{CLIPBOARD}\235' | cat >>file; echo END")
    terminal.expect(b"END")
    assert (cordon_once.scratch / "file").read_bytes() == b"\x1b]52;c;ZGVjb3k=\a\x9d" * 2


def test_much_output_arrives_whole_with_the_modes_it_was_written_in(start: Start, box: str) -> None:
    terminal = start(f"{box} {guest('seq 50000; stty -opost; echo raw')}; echo END")
    terminal.expect(b"END")
    assert terminal.seen.startswith(b"".join(b"%d\r\n" % (n + 1) for n in range(50000)) + b"raw\n")


def test_a_guest_hears_its_reply_and_then_nothing_more_is_asked(start: Start, box: str) -> None:
    asker = guest(r'stty raw -echo; printf "\033[c"; read -rd c reply; echo "heard ${reply:1}"')
    terminal = start(f"{box} {asker}{READ_ON}")
    assert left_for_shell(terminal) == b"."
    assert b"heard [?62;4" in terminal.seen and terminal.seen.count(b"\x1b") == 1


@pytest.mark.parametrize("script", [
    r"printf '\033[6n'",
    r"printf '\033[c\033]11;?\007'; kill -9 $$",
    r"stty raw; printf '\033[c'; head -c1 >/dev/null",
    r"stty start '^[' kill ';' -echoctl; printf '\033[6n\033[c'",
    r"printf '\033[c%.0s' {1..300}"])
def test_no_reply_is_left_for_the_shell(start: Start, box: str, script: str) -> None:
    terminal = start(f"{box} {guest(script)}{READ_ON}")
    assert left_for_shell(terminal) == b"."
    assert b"[12;34R" not in terminal.seen.replace(b"^[[12;34R", b"")
    assert termios.tcgetattr(terminal.slave) == terminal.modes


def test_nor_is_one_left_when_the_input_is_a_file(start: Start, box: str) -> None:
    assert left_for_shell(start(rf"{box} printf '\033[c' </dev/null{READ_ON}")) == b"."


def test_a_limit_undoes_switches_and_takes_replies_that_come_after_it(start: Start) -> None:
    asker = guest(r"printf '\033[?1003;1004;2004h\033[>1u\033[c'; sleep 99")
    terminal = start(f"cordon run --timeout 1 {asker}{READ_ON}")
    terminal.expect(b"\x1b[?1003l\x1b[?1004l\x1b[?2004l\x1b[<u\x1b[6n", answering=False)
    terminal.type(b"\x1b[M#ab\x1b[O")
    assert left_for_shell(terminal) == b"."


def test_a_terminal_that_never_answers_holds_nothing_up(start: Start) -> None:
    terminal = start(r"cordon run printf '\033[c'; echo END")
    terminal.expect(b"END", answering=False)


def test_what_is_typed_ahead_stays(start: Start) -> None:
    terminal = start(rf"cordon run printf '\033[c'{READ_ON}")
    terminal.expect(b"\x1b[6n", answering=False)
    terminal.type(b"before\x1b[?62c-between\x1b[1;1R-after")
    terminal.expect(b"SHELL", answering=False)
    terminal.answered = len(terminal.seen)
    dropped = b"is dropped" in terminal.seen
    assert not (dropped and os.geteuid() == 0 and may_put_back())
    assert left_for_shell(terminal) == (b"-after." if dropped else b"before-between-after.")


def may_put_back() -> bool:
    """Has this process CAP_SYS_ADMIN, which TIOCSTI may need?"""
    effective = re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[0]
    return bool(int(effective, 16) >> 21 & 1)


def test_a_job_in_the_background_asks_nothing(start: Start, box: str) -> None:
    terminal = start(rf"{box} printf 'a\033[6n\033[?1000hb' </dev/null & wait; echo END")
    terminal.expect(b"END")
    assert b"ab" in terminal.seen and b"\x1b" not in terminal.seen


def test_a_stopped_job_leaves_nothing_and_gets_its_reply_later(start: Start) -> None:
    asker = guest(r'stty -icanon -echo; printf "\033[?1000h\033[c"; read -rd c a; echo got ${a:1}')
    terminal = start(f"cordon run {asker}{READ_ON}; fg >/dev/null; read")
    terminal.expect(b"\x1b[c", answering=False)
    terminal.type(b"\x1a")
    terminal.expect(b"\x1b[?1000l", answering=False)
    assert left_for_shell(terminal) == b"."
    terminal.expect(b"got [?62;4")
    assert b"\x1b[?1000h" in terminal.seen.partition(b">END")[2]


def test_a_stopped_exec_leaves_nothing(start: Start, start_box: Callable[[], Path]) -> None:
    asker = guest(r'printf "\033[?1000h\033[c"; read -rd c a; echo "got ${a:1}"')
    terminal = start(f"cordon exec {start_box()} {asker}{READ_ON}; fg >/dev/null; read")
    terminal.expect(b"\x1b[c", answering=False)
    os.killpg(os.tcgetpgrp(terminal.master), signal.SIGTSTP)
    terminal.expect(b"\x1b[?1000l", answering=False)
    assert left_for_shell(terminal) == b"."
    terminal.expect(b"got [?62;4")


@pytest.mark.parametrize("stand_in", ["false", "yes", "tail"])  # it dies, babbles or never answers
def test_nothing_passes_once_the_filter_has_failed(start: Start, cordon_once: Cordon,
                                                   stand_in: str) -> None:
    program = shutil.copy(f"/usr/bin/{stand_in}", cordon_once.scratch)
    altered = with_programs(cordon_once, cordon_terminal=program).stage.cordon
    terminal = start(f"'{altered}' run --timeout=3 echo raw; echo END")
    terminal.expect(b"END")
    assert b"raw" not in terminal.seen
    assert b"cordon-terminal failed" in terminal.seen
