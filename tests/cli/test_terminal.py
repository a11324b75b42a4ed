"""cordon on a terminal, driven through tmux as a person would drive it."""

import os
import pty
import signal

import pytest

from harness.walls import children, read_proc


def test_bash_controls_jobs(any_users_terminal):
    terminal = any_users_terminal
    terminal.line("box -e 'PS1=in$ ' bash --norc; echo status $?")
    terminal.prompt("in$")
    terminal.line("tty; sh -c 'echo started; exec cat'")
    terminal.expect("/dev/pts/0")
    terminal.expect("started")
    terminal.keys("C-z")
    terminal.expect("[1]+  Stopped")
    terminal.line("fg")
    terminal.expect("sh -c")
    terminal.keys("abx", "BSpace", "c", "Enter")
    terminal.wait(lambda lines: lines.count("abc") == 2)
    terminal.keys("C-c")
    terminal.prompt("in$")
    terminal.line("exit")
    terminal.expect("status 130")


def test_interrupt_at_the_first_prompt_spares_the_callers_script(terminal):
    terminal.script(f"{terminal.box} -e 'PS1=in$ ' bash --norc; tty")
    terminal.prompt("in$")
    terminal.keys("C-c")
    terminal.wait(lambda lines: lines[-2:] == ["in$ ^C", "in$"])
    terminal.line("exit")
    terminal.expect("/dev/pts/")


def test_a_reply_from_the_terminal_signals_nobody(terminal):
    ask = r"""stty -icanon -echo intr ^[; printf "\033[c"; head -c1 > /dev/null; echo"""
    terminal.script(f"{terminal.box} sh -c '{ask}'; echo spared $?")
    terminal.expect("spared 0")


def test_interrupt_reaches_the_whole_job(terminal):
    terminal.line("""box sh -c 'trap : INT; sh -c "echo started; exec sleep 99"; echo status $?'""")
    terminal.expect("started")
    terminal.keys("C-c")
    terminal.expect("^Cstatus 130")


def test_suspended_run_goes_on_in_the_foreground(terminal):
    terminal.line("box sh -c 'stty -echo; echo started; read word; echo got $word; stty echo'")
    terminal.expect("started")
    terminal.keys("C-z")
    terminal.expect("[1]+  Stopped")
    terminal.line("clear; fg")
    terminal.wait(lambda lines: "started" not in lines and not terminal.echoes())
    terminal.line("secret")
    terminal.expect("got secret")
    assert "secret" not in terminal.lines()


def test_typed_ahead_input_stays_with_the_caller(any_users_terminal):
    any_users_terminal.line("box sh -c 'echo started; read word; echo got $word'")
    any_users_terminal.expect("started")
    any_users_terminal.line("first\recho $((6 * 7))")
    any_users_terminal.expect("got first")
    any_users_terminal.expect("42")


def test_background_run_writes_and_stops_to_read(terminal):
    terminal.line("set -b; box sh -c 'echo; echo started; read word; echo got $word' &")
    terminal.expect("started")
    terminal.wait(lambda lines: any("Stopped" in line for line in lines))
    terminal.line("clear; fg")
    terminal.wait(lambda lines: "started" not in lines)
    terminal.line("word")
    terminal.expect("got word")


def test_pager_outside_keeps_the_terminal(terminal):
    terminal.line("box seq 1000 | less; echo status $?")
    terminal.prompt(":")
    terminal.keys("G")
    terminal.expect("1000")
    terminal.keys("q")
    terminal.expect("status 0")


@pytest.mark.parametrize("ending", ["exit", "kill -9 $$", "sleep 99"])
def test_modes_are_restored(terminal, ending):
    script = f"stty raw -echo; echo started; {ending}"
    compare = '[ "$a" = "$(stty -g)" ] && printf "\\nrestored\\n"'
    terminal.script(f"a=$(stty -g); {terminal.box} --timeout 1 sh -c '{script}'; {compare}")
    terminal.expect("started")
    terminal.expect("restored")


def test_vim_edits_and_follows_a_resize(terminal):
    terminal.line("box sh -c 'vim -u NONE -N /tmp/note; cat /tmp/note'")
    terminal.expect('"/tmp/note"')
    terminal.resize(60, 15)
    terminal.wait(lambda lines: len(lines) <= 15 and lines[13] == "~")
    terminal.keys("i", "size ", "C-r", "=&columns", "Enter", "Escape", ":wq", "Enter")
    terminal.prompt()
    terminal.expect("size 60")


def test_less_pages(terminal):
    terminal.line("box sh -c 'seq 1000 | less'")
    terminal.prompt(":")
    terminal.keys("Space")
    terminal.expect("46")
    terminal.resize(80, 30)
    terminal.wait(lambda lines: len(lines) == 30 and lines[-1] == ":" and lines[-2].isdigit())
    terminal.keys("q")
    terminal.prompt()


def test_top_draws_and_quits(terminal):
    terminal.line("box top; echo status $?")
    terminal.expect("Tasks:")
    terminal.keys("q")
    terminal.expect("status 0")


def test_python_prompt(terminal):
    terminal.line("box /usr/bin/python3 -q; echo status $?")
    terminal.prompt(">>>")
    terminal.keys("6 * 8", "BSpace", "7", "Enter")
    terminal.expect("42")
    terminal.line("import time; print('asleep'); time.sleep(99)")
    terminal.expect("asleep")
    terminal.keys("C-c")
    terminal.expect("KeyboardInterrupt")
    terminal.line("'awake'")
    terminal.expect("'awake'")
    terminal.prompt(">>>")
    terminal.keys("C-d")
    terminal.expect("status 0")


def test_tty_option_makes_a_terminal_of_pipes(cordon_as_each_user):
    script = "tty; stty size; cat >/tmp/typed; wc -c </tmp/typed"
    shown = cordon_as_each_user.output("-t", "sh", "-c", script, input=b"ab\x7fc", text=False)
    assert shown.replace(b"ab\b \bc", b"") == b"/dev/pts/0\r\n24 80\r\n2\r\n"


@pytest.mark.parametrize("rest", ["true", "exec sleep 99"])
def test_the_death_of_the_filter_fails_the_run(terminal, rest):
    script = f"stty raw -echo; echo started; head -c1; echo lost; {rest}"
    terminal.line(f"box sh -c '{script}'; echo status $?")
    terminal.expect("started")
    family = [int(terminal.tmux("display-message", "-p", "#{pane_pid}"))]
    for pid in family:
        family += children(pid)
    (helper,) = [pid for pid in family if read_proc(f"/proc/{pid}/comm") == "cordon-terminal\n"]
    os.kill(helper, signal.SIGKILL)
    terminal.keys("x")
    terminal.wait(lambda lines: "status 125" in map(str.strip, lines))
    assert any("cordon-terminal failed" in line for line in terminal.lines())


POLLER = """import os, select
watcher = select.epoll()
watcher.register(1, select.EPOLLIN)
poller = select.poll()
poller.register(1, select.POLLIN)
asks = dict(select=lambda: select.select([1], [], [], 0)[0], poll=lambda: poller.poll(0),
            epoll=lambda: watcher.poll(0))
while how := os.read(0, 9).decode():
    os.write(2, b"%d\\n" % len(select.select([1], [], [])[0] if how == "wait" else asks[how]()))"""


@pytest.mark.parametrize("how", ["select", "poll", "epoll"])
@pytest.mark.parametrize("native", [True, False], ids=["native", "cordon"])
def test_input_that_another_reader_took_is_not_reported(cordon_once, native, how):
    master, slave = pty.openpty()
    with open(master, "wb", 0) as keyboard, open(slave, "rb", 0) as rival:
        argv = ["/usr/bin/python3", "-ISc", POLLER]
        run = cordon_once.spawn(argv if native else cordon_once.run_argv(*argv), stdout=slave)

        def ask(word):
            os.write(run.stdin.fileno(), word.encode())
            return run.stderr.readline()

        keyboard.write(b"typed\n")
        assert (ask("wait"), ask(how)) == ("1\n", "1\n")
        assert rival.read(9) == b"typed\n"
        assert ask(how) == "0\n"
