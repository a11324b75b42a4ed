"""The help, the man page, the completions and the docs agree with the table of options."""

import re
import shlex
import subprocess

import pytest

from harness.driver import ROOT

OPTIONS = {f"--{name}" for name in
           re.findall(r'(?m)^OPTION\("([\w-]+)"', (ROOT / "abi/plan/options.def").read_text())}


def options_in(text):
    return set(re.findall(r"--[a-z][a-z-]*", text))


def commands_of(cordon):
    return set(re.findall(r"(?m)^  (\w+)", cordon.command("--help").stdout))


def test_the_help_has_each_option_and_examples_that_parse(cordon_once):
    text = cordon_once.output("--help")
    examples = re.findall(r"(?m)^  cordon run (.*)", text)
    assert options_in(text) >= OPTIONS and examples
    assert options_in(" ".join(examples)) <= OPTIONS


def test_the_man_page_renders_cleanly_with_each_option_and_command(cordon_once):
    page = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou"], capture_output=True,
                          input=cordon_once.command("manual").stdout, text=True, check=True)
    assert page.stderr == ""
    assert options_in(page.stdout) == OPTIONS | {"--prune"}
    assert set(re.findall(r"(?m)^ {7}(\w+)", page.stdout)) >= commands_of(cordon_once) > {"run"}


def test_the_docs_name_each_option_and_command(cordon_once):
    docs = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert OPTIONS - options_in(docs) == set()
    assert {name for name in commands_of(cordon_once)
            if not re.search(rf"(`|cordon ){name}\b", docs)} == set()


def test_the_docs_give_each_levels_flags(cordon_once):
    page = cordon_once.command("manual").stdout.replace("\\-", "-").replace("\\&", "")
    levels = re.findall(r"\\fB(\w+)\\fR\n(.*)", page.partition("LEVELS")[2].partition(".SH")[0])
    assert len(levels) == 4
    for name, flags in levels:
        assert f"| `{name}` | `{flags}` |" in (ROOT / "docs/policy.md").read_text()


def complete_in_bash(line):
    words = shlex.join(re.findall(r"=|[^ =]+|(?<= )$", line))
    return ["bash", "-c", f"source ./script; COMP_WORDS=({words}); "
            "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _cordon; printf '%s\\n' \"${COMPREPLY[@]}\""]


def complete_in_fish(line):
    return ["fish", "--no-config", "-c", f"source ./script; complete -C {shlex.quote(line)}"]


@pytest.mark.parametrize("shell, complete",
                         [("bash", complete_in_bash), ("fish", complete_in_fish)])
def test_completion(cordon_once, shell, complete):
    def offers(line):
        path = {"PATH": f"{cordon_once.stage.directory}:{cordon_once.env['PATH']}"}
        result = cordon_once.native(*complete(line), env=path)
        assert result.stderr == ""
        return {row.split("\t")[0].rpartition("=")[2].rstrip("/")
                for row in result.stdout.splitlines()}

    (cordon_once.scratch / "script").write_text(cordon_once.command("completion", shell).stdout)
    (cordon_once.scratch / "source").mkdir()
    assert offers("cordon ") == commands_of(cordon_once)
    assert offers("cordon run -m 1g --") == OPTIONS
    assert offers("cordon run --level st") == offers("cordon start --level=st") == {"strict",
                                                                                    "standard"}
    assert offers("cordon run --workspace s") == {"source"}
    assert offers("cordon run --policy s") == {"script", "source"}


def test_completion_in_zsh(terminal):
    cordon = terminal.cordon
    (cordon.scratch / "_cordon").write_text(cordon.command("completion", "zsh").stdout)
    terminal.line("PS1='z$ ' zsh -f")
    terminal.prompt("z$")
    terminal.line("fpath=($PWD ${(M)fpath:#*/Completion(|/Base|/Unix|/Zsh)}); autoload compinit; "
                  "compinit -uD; clear")
    terminal.wait(lambda lines: lines == ["z$"])
    terminal.keys("-l", "cordon ru\t--lev\tstr\t--ask-n\t")
    terminal.prompt("z$ cordon run --level=strict --ask-net")
