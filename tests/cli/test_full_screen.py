"""Notices and questions leave a full-screen program's picture as it was, and none is lost."""

import shlex

import pytest

QUESTION = "Allow? [y] once, [a] always, [N] no:"
RULES = ["--deny-exec=uname", "--ask-exec=expr", "-w/tmp"]
REFUSED = "cordon: refused to run uname: --deny-exec 'uname' forbids it"
ALLOWED = "cordon: you let the sandbox run /usr/bin/expr 7 (in /tmp) (once)"
MODES = ("#{alternate_on} #{cursor_flag} #{cursor_x},#{cursor_y} #{mouse_any_flag} "
         "#{mouse_sgr_flag} #{keypad_cursor_flag} #{wrap_flag} "
         "#{scroll_region_upper}-#{scroll_region_lower}")
# As Ink does, it rubs out its last frame line by line. On the alternate screen it draws, as most
# libraries do, only what has changed, unless the size has.
PROGRAM = r"""
import os, signal, subprocess, sys, termios, tty
alternate, count, size, modes = sys.argv[1] == "alternate", 0, None, termios.tcgetattr(0)
def put(text):
    os.write(1, text.encode())
def draw(*_):
    global size
    if alternate and size != (size := os.get_terminal_size()):
        put(f"\033[2J\033[Hwidth {size.columns}\033[2;20r")
    if alternate:
        put(f"\033[3H| done {count}")
    elif not _:
        put("\033[2K\033[A\033[2K\033[A" * bool(count) + f"\r+------\r\n| done {count}\r\n")
def run(*argv):
    try:
        subprocess.run(argv, capture_output=True)
    except OSError:
        pass
tty.setraw(0)
put("\033[?1049h" * alternate + "\033[?25l\033[?7l\033[?1;1000;1006;2004h\033[>1u")
signal.signal(signal.SIGWINCH, draw)
draw()
while (key := os.read(0, 1)) != b"q":
    {b"n": lambda: run("uname"), b"a": lambda: run("expr", "7"),
     b"k": lambda: os.kill(os.getpid(), 9)}[key]()
    count += 1
    draw()
put("\033[<u\033[?1;1000;1006;2004l\033[?7;25h" + "\033[r\033[?1049l" * alternate)
termios.tcsetattr(0, termios.TCSANOW, modes)
print("left")
input()
"""


@pytest.fixture(params=["run", "exec"])
def start(request, terminal, start_box):
    """Starts a command under RULES, with a terminal."""
    (terminal.cordon.scratch / "program.py").write_text(PROGRAM)
    options = [*RULES, "-v", "./program.py:/program.py:ro"]
    prefix = (terminal.cordon.run_argv(*options) if request.param == "run" else
              terminal.cordon.argv("exec", "-it", start_box(*options)))
    (terminal.cordon.scratch / "inside").write_text(f'exec {shlex.join(prefix)} "$@"')
    return lambda command: terminal.line(f"clear; sh inside {command}; echo status $?")


def picture(terminal):
    return terminal.lines(), terminal.tmux("display-message", "-p", MODES).strip()


def comes_to(terminal, wanted):
    terminal.wait(lambda lines: picture(terminal) == wanted)


def after(before, count):
    return [line.replace("done 0", f"done {count}") for line in before[0]], before[1]


@pytest.mark.parametrize("kind", ["inline", "alternate"])
def test_the_picture_outlasts_a_notice_and_a_question(terminal, start, kind):
    start(f"python3 -S /program.py {kind}")
    terminal.expect("| done 0")
    before = picture(terminal)
    terminal.keys("n")
    comes_to(terminal, after(before, 1))
    terminal.keys("a")
    terminal.prompt(QUESTION)
    alternate, cursor, _, *others = picture(terminal)[1].split()
    assert (alternate, cursor, others) == (str(int(kind == "inline")), "1", [*"0001", "0-23"])
    terminal.line("y")
    comes_to(terminal, after(before, 2))
    terminal.keys("q")
    terminal.expect(ALLOWED)
    lines = terminal.lines()
    assert lines.count(REFUSED) == 1 and lines.index(REFUSED) < lines.index(ALLOWED)
    assert not any(line.startswith("status") for line in lines)


@pytest.mark.parametrize("kind", ["inline", "alternate"])
def test_notices_outlast_a_program_that_is_killed(terminal, start, kind):
    start(f"python3 -S /program.py {kind}")
    terminal.expect("| done 0")
    terminal.keys("n", "k")
    terminal.expect("status 137")
    assert REFUSED in terminal.lines()
    alternate, cursor, _, *others = picture(terminal)[1].split()
    assert (alternate, cursor, others) == ("0", "1", [*"0001", "0-23"])


def test_vim(terminal, start):
    start("vim -u NONE -N -c 'call setline(1, range(100, 200))'")
    terminal.expect("100")
    terminal.line(":call system('uname') | call system('expr 7') | echo 'done'")
    terminal.prompt(QUESTION)
    terminal.line("y")
    terminal.wait(lambda lines: lines == [*map(str, range(100, 123)), "done"][:len(lines)] and
                  len(lines) >= 23)
    terminal.line(":q!")
    terminal.expect("status 0")
    assert terminal.lines()[-4:-2] == [REFUSED, ALLOWED]


def test_a_shell_hears_at_once(terminal, start):
    start("env PS1=in: bash --norc")
    terminal.prompt("in:")
    terminal.line("seq 99 | less; uname")
    terminal.prompt(":")
    terminal.keys("q")
    terminal.wait(lambda lines: any(REFUSED in line for line in lines))


def test_less_is_drawn_again_after_fg(terminal):
    terminal.line("clear; box sh -c 'seq 99 | less'")
    terminal.prompt(":")
    before = picture(terminal)
    terminal.keys("C-z")
    terminal.wait(lambda lines: any("Stopped" in line for line in lines))
    assert picture(terminal)[1].startswith("0 1")
    terminal.line("fg")
    comes_to(terminal, before)


SUSPENDS = """
import os, signal, termios, tty
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
modes = termios.tcgetattr(0)
for turn in range(2):
    tty.setraw(0)
    print("turn", turn, end="\\r\\n", flush=True)
    os.read(0, 99)
    termios.tcsetattr(0, termios.TCSANOW, modes)
    os.kill(0, signal.SIGTSTP)
    signal.sigwait([signal.SIGCONT])
"""


@pytest.mark.parametrize("key", ["\x1a", "\033[122;5u", "\033[27;5;122~"])
def test_a_program_that_reads_ctrl_z_and_stops_itself_stops_the_job(terminal, key):
    """As agents and editors do. It cannot do so unasked, and is then continued."""
    (terminal.cordon.scratch / "program.py").write_text(SUSPENDS)
    terminal.line("clear; box -v ./program.py:/p:ro sh -c 'python3 -S /p; echo over'")
    terminal.expect("turn 0")
    terminal.keys("-H", *key.encode().hex(" ").split())
    terminal.expect("[1]+  Stopped")
    assert "turn 1" not in terminal.lines()
    terminal.line("clear; fg; echo status $?")
    terminal.expect("turn 1")
    terminal.keys("z")
    terminal.expect("status 0")
    assert "over" in terminal.lines()


def test_a_program_on_the_main_screen_is_told_that_the_shell_has_written_there(terminal):
    terminal.line("""clear; box sh -c 'trap "echo again; exit" WINCH; stty -icanon; echo drawn; """
                  "sleep 60 & wait'")
    terminal.expect("drawn")
    terminal.keys("C-z")
    terminal.wait(lambda lines: any("Stopped" in line for line in lines))
    terminal.line("fg")
    terminal.expect("again")
    terminal.prompt()
