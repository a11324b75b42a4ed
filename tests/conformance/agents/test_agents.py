"""The four agents that have presets, as npm installs them, under `cordon agent NAME`.

A --proxy leads to the mock, so the presets' own hosts and keys are in use.
"""

import json
import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from harness.driver import BUILD
from harness.model_api import DONE, Call, model_api
from harness.terminal import PATIENCE, Terminal

PACKAGES = ["@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.4",
            "@google/gemini-cli@0.72.0", "opencode-ai@1.19.6"]
KEY = "sk-ant-api03-" + "0123456789decoy" * 5
TEST = "python3 -B -m unittest 2>&1; env | grep _KEY"
PROJECT = {
    "greet.py": 'def greet():\n    return "helo"\n',
    "test_greet.py": ("import unittest, greet\n\n\nclass Test(unittest.TestCase):\n"
                      "    def test(self):\n        self.assertEqual(greet.greet(), 'hello')\n"),
}
PATCH = """*** Begin Patch
*** Update File: greet.py
@@
-    return "helo"
+    return "hello"
*** End Patch"""


def claude_script(path):
    return [Call("Read", {"file_path": path}),
            Call("Edit", {"file_path": path, "old_string": "helo", "new_string": "hello"}),
            Call("Bash", {"command": TEST})]


def codex_script(path):
    return [Call("exec", f"text(await tools.apply_patch({json.dumps(PATCH)}))"),
            Call("exec", f"text(await tools.exec_command({json.dumps({'cmd': TEST})}))")]


def gemini_script(path):
    return [Call("replace", {"file_path": path, "old_string": "helo", "new_string": "hello",
                             "instruction": "Mend the spelling"}),
            Call("run_shell_command", {"command": TEST})]


def opencode_script(path):
    return [Call("read", {"filePath": path}),
            Call("edit", {"filePath": path, "oldString": "helo", "newString": "hello"}),
            Call("bash", {"command": TEST, "description": "Run the tests"})]


# Each agent's key, its script, the words that start a conversation, and those that resume the last.
AGENTS = {
    "claude": ("ANTHROPIC_API_KEY", claude_script, "--dangerously-skip-permissions -p", "-c -p"),
    "codex": ("CODEX_API_KEY", codex_script, "exec", "exec resume --last"),
    "gemini": ("GEMINI_API_KEY", gemini_script, "--yolo -p", "--resume latest -p"),
    "opencode": ("ANTHROPIC_API_KEY", opencode_script, "run", "run --continue"),
}


@pytest.fixture(scope="session")
def prefix(stage):
    """As `npm install -g` leaves them, for a user whose prefix is in their home."""
    kept, stamp = BUILD / "conformance/agents", " ".join(PACKAGES)
    if not (kept / "stamp").exists() or (kept / "stamp").read_text() != stamp:
        subprocess.run(["npm", "install", "--global", "--no-audit", "--prefix", kept,
                        "--allow-scripts=@anthropic-ai/claude-code,opencode-ai", *PACKAGES],
                       check=True)
        (kept / "stamp").write_text(stamp)
    return shutil.copytree(kept, stage.directory / "npm-global", symlinks=True)


class Machine:
    """A user with the agents on their PATH, a project, and a mock of every API."""

    def __init__(self, cordon, prefix, api):
        self.cordon, self.api, self.project = cordon, api, cordon.scratch / "project"
        self.installed = prefix.rename(cordon.scratch / ".npm-global")
        self.project.mkdir()
        for name, text in PROJECT.items():
            (self.project / name).write_text(text)
        subprocess.run(["git", "init", "-q", self.project], check=True)
        cordon.own(self.project)
        node = Path(shutil.which("node")).parent
        cordon.env.update(HOME=str(cordon.scratch), SSL_CERT_FILE=str(api.authority),
                          PATH=f"{self.installed}/bin:{node}:{cordon.env['PATH']}")

    def argv(self, name, *words, options=()):
        variable, script = AGENTS[name][:2]
        self.cordon.env[variable] = KEY
        self.api.script = script(str(self.project / "greet.py"))
        return self.cordon.argv("agent", f"--proxy=http://127.0.0.1:{self.api.port}", *options,
                                name, *words)

    def run(self, name, words, prompt):
        process = self.cordon.spawn(self.argv(name, *words.split(), prompt), cwd=self.project,
                                    start_new_session=True)
        output, errors = process.communicate("", timeout=300)
        assert process.returncode == 0 and DONE in output, output + errors
        return errors

    def check_tests_passed_and_key_stayed_outside(self):
        said = self.api.results()
        assert "Ran 1 test" in said and r"\n\nOK\n" in said.replace("\\\\", "\\"), said
        assert KEY not in said
        assert all(request.key == KEY for request in self.api.log if request.body)

    def is_mended(self):
        return "hello" in (self.project / "greet.py").read_text()


@pytest.fixture
def machine(cordon_unprivileged, prefix):
    certificates = cordon_unprivileged.scratch / "certificates"
    certificates.mkdir()
    with model_api(certificates, KEY) as api:
        machine = Machine(cordon_unprivileged, prefix, api)
        yield machine
        machine.installed.rename(prefix)


@pytest.mark.parametrize("name", AGENTS)
def test_it_edits_a_file_runs_the_tests_and_remembers(machine, name):
    start, resume = AGENTS[name][2:]
    errors = machine.run(name, start, "Mend the greeting")
    machine.check_tests_passed_and_key_stayed_outside()

    assert not machine.is_mended()  # there was no terminal to review it on
    apply = errors[errors.rindex("cordon apply "):].split()[1:]
    assert machine.cordon.command(*apply).returncode == 0
    assert machine.is_mended()
    assert sorted(os.listdir(machine.project)) == [".git", *PROJECT]

    machine.api.log.clear()
    machine.run(name, resume, "Thank you")
    bodies = [json.dumps(request.body) for request in machine.api.log]
    assert any("Thank you" in body and "Mend the greeting" in body for body in bodies)
    homes = machine.cordon.scratch / ".local/share/cordon"
    assert subprocess.run(["grep", "-rqF", KEY, homes]).returncode == 1


class Screen(Terminal):
    def shows(self, text):
        self.wait(lambda lines: any(text in line for line in lines))

    def say(self, text):
        """An Enter that came with the text would count as part of a paste."""
        self.keys("-l", text)
        self.shows(text)
        self.keys("Enter")

    def choose(self, question, key, choice):
        """In one of the agent's own menus, which ignore keys for a moment after they appear."""
        self.shows(question)
        deadline = time.monotonic() + PATIENCE
        while any(question in line for line in self.lines()):
            assert time.monotonic() < deadline, "\n".join(self.lines())
            self.keys("Enter" if any(f"❯ {choice}" in line for line in self.lines()) else key)
            time.sleep(1)


@pytest.fixture
def screen(machine):
    machine.cordon.env.update(LANG="C.UTF-8", ANTHROPIC_API_KEY=KEY)
    screen = Screen(machine.cordon)
    screen.resize(110, 40)
    yield screen
    screen.tmux("kill-server")


def test_on_a_terminal_through_a_question_and_the_review(machine, screen):
    command = shlex.join(machine.argv("claude", options=["--ask-exec=python3 * unittest"]))
    screen.line(f"cd project; {command}")
    screen.choose("Dark mode", "Up", "✔")
    screen.choose("Do you want to use this API key?", "Up", "Yes")
    screen.choose("Security notes", "Enter", "")
    screen.choose("Trust this folder?", "Down", "Yes")
    screen.shows("shift+tab")
    screen.say("Mend the greeting")
    screen.choose("Do you want to proceed?", "Down", "Yes")

    screen.shows("Allow? [y] once")
    screen.shows("-m unittest (in ")
    screen.line("y")
    screen.shows(DONE)
    assert not any("Allow?" in line for line in screen.lines())
    machine.check_tests_passed_and_key_stayed_outside()

    screen.keys("C-z")  # which it reads as a key, and then stops itself
    screen.shows("Stopped")
    screen.shows("you let the sandbox run")
    screen.resize(100, 36)
    screen.line("clear; fg; echo status $?")
    screen.shows(DONE)

    screen.say("/exit")
    screen.shows("[w] write")
    screen.line("p")
    screen.shows('+    return "hello"')
    assert not machine.is_mended()
    screen.wait(lambda lines: lines[-1].endswith("list all:"))
    screen.line("w")
    screen.shows("status 0")
    assert machine.is_mended()

    screen.line(f"clear; {command}")  # it asks nothing this time
    screen.shows("shift+tab")
