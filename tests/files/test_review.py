"""--review on a real terminal: what it shows, what answers it, and that nothing loses the work."""

import os
import re
import resource
import shlex
import shutil
import signal
from pathlib import Path

import pytest

QUESTION = "[w] write, [k] keep for later, [d] discard, [p] show the patch, [l] list all:"
ARE_YOU_SURE = 'They would be lost for good. Type "discard" to throw them away:'
LINES = "".join(f"{number}\n" for number in range(1, 21))
IDENTITY = "[user]\nname = a\nemail = a@example.com\n"


class Review:
    """A workspace with the files `a` and `b`, and a terminal on which to review changes to it."""

    def __init__(self, terminal):
        self.terminal, self.cordon = terminal, terminal.cordon
        self.work = self.cordon.scratch / "work"
        self.state = self.cordon.scratch / "state"
        self.work.mkdir()
        for name in "ab":
            (self.work / name).write_text(LINES)
        self.cordon.own(self.work)
        terminal.resize(100, 40)
        terminal.line(f"export XDG_STATE_HOME={self.state} TMPDIR=; clear")

    def git(self, *args, cwd=None):
        result = self.cordon.native("git", *args, cwd=cwd or self.work)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def make_repository(self):
        self.git("init", "-qb", "main")
        with open(self.work / ".git/config", "a") as config:
            config.write(IDENTITY)
        self.git("add", ".")
        self.git("commit", "-qm", "first")

    def start(self, script, options="", after="; echo status $?", workspace="work"):
        self.terminal.line(f"box --workspace {workspace} --review {options} "
                           f"sh -c {shlex.quote(script)} {after}")

    def asked(self, question=QUESTION):
        """Waits for it, and returns the screen with runs of spaces as one."""
        self.terminal.prompt(question)
        return [" ".join(line.split()) for line in self.terminal.lines()]

    def answer(self, word, question=QUESTION):
        self.asked(question)
        self.terminal.line(word)
        self.terminal.expect(f"{question} {word}".strip())

    def ends(self, status=0):
        self.terminal.expect(f"status {status}")

    def kept(self):
        listed = self.cordon.command("kept", env={"XDG_STATE_HOME": str(self.state)}).stdout
        return re.findall(rf"cordon apply ({self.state}\S*) (\S*)", listed)

    def apply_kept(self):
        self.terminal.wait(lambda lines: self.kept())
        [operands] = self.kept()
        assert self.cordon.command("apply", *operands).returncode == 0

    def warden(self):
        return int(self.children(self.terminal.tmux("display-message", "-p", "#{pane_pid}"))[0])

    @staticmethod
    def children(pid):
        return Path("/proc/{0}/task/{0}/children".format(int(pid))).read_text().split()

    def names(self):
        return sorted(os.listdir(self.work))


@pytest.fixture
def review(terminal):
    return Review(terminal)


def test_a_summary_the_patch_and_then_a_write(any_users_terminal):
    review = Review(any_users_terminal)
    review.make_repository()
    review.start("sed -i s/^5$/five/ a; rm b; seq 3 > c; git add -A; git commit -qm 'Do it'; "
                 "echo x > .envrc; echo all done", after="</dev/null >out 2>&1; echo status $?")
    screen = review.asked()
    assert re.fullmatch("[0-9a-f]{7} Do it", screen.pop(-7))
    assert screen[-13:-1] == [
        "cordon: the sandbox has made these changes", "A .envrc +1", "C a +1 -1", "D b -20",
        "A c +3", "4 files, 5 lines added, 21 removed", "1 new commit:",
        "changed in the repository:", ".git/index", ".git/refs/heads/main",
        "would be held back, since the host could run or follow it:", ".envrc"]
    assert review.names() == [".git", "a", "b"]
    review.answer("p")
    review.terminal.expect("+five")
    review.terminal.keys("q")
    review.answer("W")
    review.ends()
    review.terminal.expect("cordon: .envrc: held back")
    assert review.names() == [".git", "a", "c"] and len(review.kept()) == 1
    assert review.git("log", "--format=%s") == "Do it\nfirst\n"
    assert review.git("status", "--short") == ""


def test_edits_made_while_reading_are_merged_or_conflict(review):
    review.start("sed -i s/^2$/two/ a b")
    assert not any("would" in line for line in review.asked())
    (review.work / "a").write_text(LINES.replace("19", "mine"))
    (review.work / "b").write_text(LINES.replace("2\n", "mine\n", 1))
    review.answer("w")
    review.ends(125)
    assert (review.work / "a").read_text() == LINES.replace("19", "mine").replace("2\n", "two\n", 1)
    assert "two" not in (review.work / "b").read_text() and len(review.kept()) == 1


def test_the_summary_foresees_them(review):
    review.start("sed -i s/^2$/two/ a b; echo ready; read x")
    review.terminal.expect("ready")
    (review.work / "a").write_text(LINES.replace("19", "mine"))
    (review.work / "b").write_text(LINES.replace("2\n", "mine\n", 1))
    review.terminal.line("")
    assert review.asked()[-5:-1] == [
        "would be merged with your edits:", "a",
        "would be kept and not written, since you have changed it too:", "b"]


def test_a_link_made_while_reading_holds_its_target_back(review):
    review.start("echo run > script")
    review.asked()
    (review.work / ".envrc").symlink_to("script")
    review.answer("w")
    review.terminal.expect("cordon: script: held back")


def test_the_runs_own_options_are_honoured(review):
    (review.cordon.scratch / "volume").mkdir()
    review.start("touch .npmrc .envrc new.key /v/f; echo forged > report",
                 "--release .npmrc --hide '*.key' --report work/report -v ./volume:/v:rw --commit "
                 "--diff --save-changes layer")
    assert "A new.key" in review.asked()
    assert (review.cordon.scratch / "volume/f").exists()
    assert (review.cordon.scratch / "layer").exists() and ".npmrc" not in review.names()
    review.answer("write")
    review.terminal.expect("cordon: .envrc, new.key, report: held back")
    assert review.names() == [".npmrc", "a", "b", "report"]


def test_a_linked_worktree(review):
    review.make_repository()
    review.git("worktree", "add", "-q", "../linked")
    review.start("echo 21 >> a; git commit -qam More", workspace="linked")
    assert {"C a +1", "1 new commit:"} <= set(review.asked())
    review.answer("w")
    review.ends()
    assert review.git("log", "--format=%s", "linked") == "More\nfirst\n"
    assert review.git("status", "--short", cwd=review.cordon.scratch / "linked") == ""
    assert review.kept() == []


def test_the_commits_of_a_new_repository_are_counted(review):
    review.start("git init -q; for n in a b; do git add $n; "
                 "git -c user.name=a -c user.email=a@example.com commit -qm $n; done")
    assert "2 new commits:" in review.asked()


@pytest.mark.parametrize("how", ["k", "C-c", "C-d", "hang-up", "SIGTERM", "SIGKILL", "helper"])
def test_the_work_outlasts_any_end_of_the_question(review, how):
    review.start("echo work > new")
    review.asked()
    warden = review.warden()
    if how == "k":
        review.answer("k")
    elif how == "hang-up":
        review.terminal.tmux("respawn-pane", "-k", "cat")
    elif how == "helper":
        left = {Path(f"/proc/{pid}/exe").resolve().name: pid for pid in review.children(warden)}
        assert sorted(left) == ["cordon-commit", "cordon-terminal"]  # no guest, and no sentry
        os.kill(int(left["cordon-commit"]), signal.SIGKILL)
        review.answer("w")
        review.terminal.expect("cordon: nothing was written")
    elif how.startswith("SIG"):
        os.kill(warden, signal.Signals[how])
    else:
        review.terminal.keys(how)
    if how in ("k", "C-c", "C-d", "SIGTERM"):
        review.terminal.expect("cordon: the changes were not written, and are kept: cordon apply")
        review.ends()
    review.terminal.wait(lambda lines: not os.path.exists(f"/proc/{warden}/fd/0"))
    assert review.names() == ["a", "b"]
    review.apply_kept()
    assert (review.work / "new").read_text() == "work\n"


def test_to_discard_takes_a_whole_word(review):
    review.start("echo work > new")
    review.answer("")
    review.terminal.wait(lambda lines: lines.count(QUESTION) == 2)
    review.answer("d")
    review.answer("d", ARE_YOU_SURE)
    review.answer("discard")
    review.terminal.wait(lambda lines: lines[-2:] == [f"{QUESTION} discard", ARE_YOU_SURE])
    assert len(os.listdir(review.state / "cordon")) == 1
    review.answer("discard", ARE_YOU_SURE)
    review.ends()
    assert review.names() == ["a", "b"] and os.listdir(review.state / "cordon") == []


def test_what_came_before_the_question_does_not_answer_it(review):
    review.start(r"touch new; printf 'ready\n\033[c\033[6n\033[5n'; exec sleep 60")
    review.terminal.expect("ready")
    review.terminal.keys("w", "Enter", "C-c")
    review.terminal.keys("w", "Enter", "C-c", "w", "Enter", "w")
    review.answer("k")
    review.ends(130)
    assert review.names() == ["a", "b"]


@pytest.mark.parametrize("ending, options, status", [
    ("exit 3", "", 3), ("kill -9 $$", "", 137), ("sleep 60", "--timeout 1", 124)])
def test_it_asks_however_the_program_ended(review, ending, options, status):
    review.start(f"touch new; {ending}", options)
    review.answer("w")
    review.ends(status)
    assert "new" in review.names() and review.kept() == []


@pytest.mark.parametrize("script", ["cat a", "touch new; rm new", "git status"])
def test_no_changes_mean_no_question(review, script):
    review.make_repository()
    os.utime(review.work / "a", (1, 1))  # so that git writes its index
    review.start(script)
    review.ends()
    assert not any(line.startswith("cordon") for line in review.terminal.lines())
    assert review.kept() == []


def test_a_job_in_the_background_asks_after_fg(review):
    review.terminal.line("set -b")
    review.start("touch new", after="&")
    review.terminal.wait(lambda lines: any("Stopped" in line for line in lines))
    review.terminal.line("fg")
    review.asked()
    review.terminal.keys("C-z")
    review.terminal.prompt()
    review.terminal.line("clear; fg; echo status $?")
    review.answer("w")
    review.ends()
    assert "new" in review.names()


def test_a_full_screen_program_that_dies_leaves_it_the_screen(review):
    review.start(r"touch new; stty raw -echo; printf '\033[?1049h\033[?25l\033[?1003h\033[8m'; "
                 "uname; kill -9 $$", "--deny-exec uname")
    assert any(line.startswith("cordon: refused to run uname") for line in review.asked())
    modes = "#{alternate_on} #{cursor_flag} #{mouse_any_flag}"
    assert review.terminal.tmux("display-message", "-p", modes) == "0 1 0\n"
    review.answer("w")
    review.ends(137)


def test_the_guests_text_stays_text(review):
    review.start(r"printf 'x\033[2J\033]2;t\007\r\302\233y\n' > $(printf 'n\033[8m')")
    assert r'A "n\033[8m" +1' in review.asked()
    review.answer("p")
    review.terminal.expect(r"+x\x1b[2J\x1b]2;t\x07\x0d\xc2\x9by")


def paged(review, word):
    """What the pager gets, on a screen too small for it."""
    review.asked()
    review.terminal.resize(100, 4)
    review.answer(word)
    review.asked()
    review.terminal.line("k")
    review.terminal.prompt()
    return (review.cordon.scratch / "paged").read_text().splitlines()


@pytest.fixture
def paging(review):
    review.terminal.line("export PAGER='cat > paged' NO_COLOR=1")
    return review


def test_no_text_hides_itself(paging):
    paging.start(r"head -c99 /dev/zero >>a; printf '\nrun\n' >>a; printf '#\000\nrun\n' >script; "
                 r"printf 'x\342\200\213\363\240\201\201\n' >c; echo '* -diff' >.gitattributes; "
                 "cp /bin/true program")
    patch = paged(paging, "p")
    assert patch.count("+run") == 2
    assert {r"+#\x00", r"+x\xe2\x80\x8b\xf3\xa0\x81\x81",
            "Binary files /dev/null and b/program differ"} <= set(patch)


def test_nor_does_a_directory_that_looks_like_a_repository(paging):
    paging.start("mkdir -p s/objects s/refs s/lfs/objects; echo ref: refs/heads/x > s/HEAD; "
                 "echo run > s/lfs/objects/conftest.py")
    assert "A s/lfs/objects/conftest.py +1" in paging.asked()
    assert "+run" in paged(paging, "p")


def test_the_list_leaves_nothing_out(paging):
    paging.make_repository()
    paging.start("for n in 1 2 3 4 5 6; do git commit -q --allow-empty -m c$n; git tag t$n; done")
    listed = {line.split()[-1] for line in paged(paging, "l")}
    assert {f"{kind}{n}" for kind in ("c", ".git/refs/tags/t") for n in range(1, 7)} <= listed


def test_the_patch_marks_what_would_not_be_written(paging):
    paging.start("echo theirs > a; echo run > .envrc")
    paging.asked()
    (paging.work / "a").write_text("mine\n")
    marks = [line for line in paged(paging, "p") if line.startswith("#")]
    assert marks[0] == "# .envrc would not be written: it is held back"
    assert marks[1].startswith("# a would not be written: conflict")


def test_a_large_tree_comes_last_among_many_rows_too(paging):
    paging.start("touch $(seq 20); mkdir deps; echo mine > z; cd deps; seq 300 | split -l1")
    patch = paged(paging, "p")
    assert patch.index("+mine") < patch.index("+1")


def test_keep_means_keep_though_the_copy_has_been_removed(review):
    review.start("echo work > new")
    review.asked()
    shutil.rmtree(review.state)
    review.answer("k")
    review.ends()
    assert len(review.kept()) == 1
    review.apply_kept()
    assert "new" in review.names()


def test_a_full_disk_is_no_reason_to_lose_them(review):
    """It is full, as far as cordon-commit can tell, for as long as it has this limit on files."""
    review.start("seq 9999 > new")
    review.asked()
    [helper] = [int(pid) for pid in review.children(review.warden())
                if Path(f"/proc/{pid}/exe").resolve().name == "cordon-commit"]
    limits = resource.prlimit(helper, resource.RLIMIT_FSIZE)
    resource.prlimit(helper, resource.RLIMIT_FSIZE, (1000, limits[1]))
    shutil.rmtree(review.state)
    review.answer("k")
    review.terminal.expect("  there is no copy of them on disk")
    review.asked()
    review.terminal.keys("C-c", "C-d")
    review.terminal.wait(lambda lines: lines[-2:] == [f"{QUESTION} ^C", QUESTION])
    resource.prlimit(helper, resource.RLIMIT_FSIZE, limits)
    review.terminal.line("k")
    review.ends()
    review.apply_kept()
    assert "new" in review.names()


def test_other_commands_while_it_asks(review):
    review.start("echo work > new")
    review.asked()
    cordon, [kept] = review.cordon, (review.state / "cordon").iterdir()
    assert cordon.command("kept", "--prune", env={"XDG_STATE_HOME": str(review.state)}).stdout == ""
    assert cordon.command("diff", kept, review.work).stdout == "A new\n"
    apply = cordon.spawn(cordon.argv("apply", kept, review.work))
    assert "waiting for" in apply.stderr.readline()
    review.answer("d")
    review.answer("discard", ARE_YOU_SURE)
    assert apply.wait(30) == 125 and review.names() == ["a", "b"]


def test_a_pager_that_is_killed_leaves_the_terminal_as_it_was(review):
    pager = r"stty -echo <&1; printf '\033[?1049h'; kill -9 $$"
    (review.cordon.scratch / "pager").write_text(pager)
    review.terminal.line("export PAGER='sh pager'")
    review.start("seq 99 > new", after="; stty -a | grep -c ' echo '")
    review.asked()
    review.terminal.line("p")
    review.terminal.wait(lambda lines: sum(line.startswith(QUESTION) for line in lines) == 2)
    assert review.terminal.tmux("display-message", "-p", "#{alternate_on}") == "0\n"
    review.answer("k")
    review.terminal.wait(lambda lines: lines[-2:] == ["1", "out$"])


@pytest.mark.usefixtures("paging")
def test_a_flood_of_files_hides_no_other(review):
    review.start("mkdir -p deps/x src; echo mine > src/z; cd deps/x; "
                 "seq 1000000 | split -l 1000; seq 700000 > ../big")
    assert review.asked()[-5:-1] == [
        "A deps/big +700000", "deps/x/ (1000 files) +1000000", "A src/z +1",
        "1002 files, 1700001 lines added, 0 removed"]
    review.answer("p")
    review.answer("k")
    patch = (review.cordon.scratch / "paged").read_text()
    assert patch.index("+mine") < patch.index("deps/x/")
    assert (patch.count("\ndiff --git"), patch.count("\n+")) == (1001, 1700001 + 1002)


def test_with_no_terminal_they_are_kept(cordon_as_each_user):
    cordon = cordon_as_each_user
    result = cordon.run("--workspace", ".", "--review", "touch", "new", start_new_session=True)
    assert result.returncode == 0 and os.listdir(cordon.scratch) == []
    command = result.stderr.split("the changes were not written, and are kept: cordon ")[1]
    assert cordon.command(*shlex.split(command)).returncode == 0
    assert os.listdir(cordon.scratch) == ["new"]


def test_where_it_cannot_be_used(cordon_once):
    assert "--review needs --workspace" in cordon_once.run("--review", "true").stderr
    for command in "start", "mcp":
        result = cordon_once.command(command, "--workspace", ".", "--review")
        assert result.returncode == 125 and "--review is for run" in result.stderr
    result = cordon_once.run("--workspace", ".", "--review", "--review=false", "touch", "new")
    assert "threw away the changes" in result.stderr
