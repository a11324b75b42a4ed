"""The approval prompt on a real terminal, and what a guest can and cannot do to it."""

import os
import re
import shlex
import signal
import time
from pathlib import Path

from harness.servers import tcp_server

QUESTION = "Allow? [y] once, [a] always, [N] no:"
ASK = "box --ask-exec expr -w /tmp"


def answer(terminal, subject, word):
    terminal.wait(lambda lines: lines[-2:] == [f"  {subject}", QUESTION])
    terminal.line(word)


def expr(words):
    return f"/usr/bin/expr {words} (in /tmp)"


def run_guest(terminal, code):
    (terminal.cordon.scratch / "guest.py").write_text(
        "import os, select, subprocess, sys, termios, time, tty\n" + code)
    terminal.line(f"{ASK} -v ./guest.py:/guest.py python3 -S /guest.py; echo status $?")


def test_once_always_and_no(any_users_terminal):
    terminal = any_users_terminal
    terminal.line(f"{ASK} sh -c 'for n in 1 1 1 2; do expr $n + 10; done' </dev/null >out; cat out")
    answer(terminal, expr("1 + 10"), "y")
    terminal.wait(lambda lines: len([line for line in lines if QUESTION in line]) == 2)
    answer(terminal, expr("1 + 10"), "a")
    answer(terminal, expr("2 + 10"), "")
    terminal.prompt()
    assert terminal.lines()[-6:-1] == ["cordon: refused to run expr 2 + 10: you said no",
                                       "sh: 1: expr: Permission denied", "11", "11", "11"]


def test_a_connection_is_asked_about(terminal):
    with tcp_server(lambda peer: peer.sendall(b"hello\n")) as server:
        terminal.line("box --ask-net --add-host good.test:127.0.0.1 "
                      f"bash -c 'cat </dev/tcp/good.test/{server.port}'")
        answer(terminal, f"good.test:{server.port}", "yes")
        terminal.expect("hello")


def test_the_guest_neither_reads_the_answer_nor_writes_over_the_prompt(terminal):
    run_guest(terminal, r"""
tty.setraw(0)
os.write(1, b"\x1b[8m\x1b(0\x1b[1;2r\x1b[?7l\x1b]2;unfinished")
asker = subprocess.Popen(["sh", "-c", "expr 6 \* 7 > result"])
heard = b""
while asker.poll() is None:
    tty.setraw(0)
    os.write(1, b"\x1b[2J\x1b[Hforged")
    if select.select([0], [], [], 0.005)[0]:
        heard += os.read(0, 100)
print("\x1b[r\r\nheard", heard, "result", open("result").read().strip(), end="\r\n")
print("raw", not termios.tcgetattr(0)[3] & termios.ECHO, end="\r\n")
""")
    terminal.prompt(QUESTION)
    drawn = terminal.tmux("capture-pane", "-pe")
    assert "forged" not in drawn  # that is on the other screen
    assert "the sandbox asks to run" in drawn and "\x0e" not in drawn
    assert not re.search(r"\x1b\[8m[^\n]*asks", drawn)
    terminal.keys("y")
    terminal.prompt(QUESTION + " y")
    answer_line = terminal.lines()[-2]
    terminal.keys("Enter")
    terminal.expect("status 0")
    assert answer_line == "  " + expr("6 '*' 7")
    assert terminal.lines()[-5:-3] == ["heard b'' result 42", "raw True"]


def test_neither_the_guest_nor_earlier_keys_answer(terminal):
    """The terminal's replies to the guest's queries arrive as if they had been typed."""
    run_guest(terminal, r"""
import fcntl
print("started", flush=True)
select.select([0], [], [])
for key in b"y\n":
    try:
        fcntl.ioctl(0, termios.TIOCSTI, bytes([key]))
    except OSError:
        pass
os.write(1, b"y\n\x1b[5n" * 5)
os.execvp("expr", ["expr", "7"])
""")
    terminal.expect("started")
    terminal.line("y\ry")
    answer(terminal, expr("7"), "what")
    terminal.wait(lambda lines: len([line for line in lines if QUESTION in line]) == 2)
    answer(terminal, expr("7"), "n")
    terminal.expect("status 1")
    assert "7" not in terminal.lines()


def test_arguments_cannot_draw_or_push_the_prompt_off_the_screen(terminal):
    run_guest(terminal, r'os.execvp("expr", ["expr", "\x1b[2J\r\nls\u202e", "x" * 100000])')
    terminal.prompt(QUESTION)
    lines = terminal.lines()
    start = lines.index("cordon: the sandbox asks to run")
    assert lines[start + 1].startswith(r"  /usr/bin/expr $'\x1b[2J\x0d\nls\xe2\x80\xae' xxx")
    assert re.fullmatch(r"and 98\d\d\d more characters, which do not fit", lines[-2])


def test_a_question_cannot_be_swapped_under_the_users_finger(terminal):
    run_guest(terminal, r"""
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
harmless = os.fork() or os.execvp("expr", ["expr", "1"])
signal.sigwait([signal.SIGUSR1])
os.kill(harmless, signal.SIGKILL)
os.execvp("expr", ["expr", "2"])
""")
    terminal.prompt(QUESTION)
    shell = terminal.tmux("display-message", "-p", "#{pane_pid}").strip()
    swapped = time.monotonic()
    os.kill(int(Path(f"/proc/{shell}/task/{shell}/children").read_text()), signal.SIGUSR1)
    terminal.expect(QUESTION + " (withdrawn)")
    terminal.line("y")
    terminal.wait(lambda lines: lines[-2:] == [f"  {expr('2')}", QUESTION])
    assert time.monotonic() - swapped >= 2


def test_suspending_puts_the_question_again_and_interrupting_refuses(terminal):
    terminal.line(f"{ASK} sh -c 'trap : INT; expr 7; echo after $?'")
    terminal.prompt(QUESTION)
    terminal.keys("C-z")
    terminal.expect("[1]+  Stopped")
    terminal.line("clear; fg")
    terminal.wait(lambda lines: lines[-1] == QUESTION and "Stopped" not in "".join(lines))
    terminal.keys("C-c")
    terminal.expect("after 1")
    terminal.prompt()
    assert "7" not in terminal.lines()


def test_a_job_in_the_background_stops_to_ask(terminal):
    terminal.line(f"set -b; {ASK} expr 7 &")
    terminal.wait(lambda lines: any("Stopped" in line for line in lines))
    terminal.line("fg")
    answer(terminal, expr("7"), "y")
    terminal.expect("7")


def test_exec_prompts_for_a_live_sandbox(terminal, start_box):
    box = start_box("--ask-exec=expr", "-w", "/tmp")
    run = shlex.join(terminal.cordon.argv("exec", box))
    noisy = "while sleep 0.01; do printf \"\\r\"; done & expr 7; expr 8; kill $!; read a; echo $a."
    terminal.line(f"{run} sh -c '{noisy}'")
    answer(terminal, expr("7"), "y")
    answer(terminal, expr("8"), "n")
    terminal.expect("cordon: refused to run expr 8: you said no")
    terminal.expect("7")
    terminal.line("word")
    terminal.expect("word.")

    terminal.line(f"clear; {run} expr 9 | {run} cat; echo status $PIPESTATUS")
    terminal.wait(lambda lines: lines[-2:] == [f"  {expr('9')}", QUESTION])
    assert terminal.lines().count(QUESTION) == 1
    terminal.keys("C-c")
    terminal.prompt()
    assert "9" not in terminal.lines()
