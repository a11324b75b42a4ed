"""The tables in the documentation and in `cordon syscalls` are those of the code."""

import shutil
import subprocess
import sys

from harness.driver import ROOT, build


def check(docs):
    command = [sys.executable, docs / "update.py", build("docs/tables"), "--check"]
    return subprocess.run(command, capture_output=True, text=True)


def test_generated_tables_are_current():
    result = check(ROOT / "docs")
    assert result.returncode == 0, result.stderr


def test_a_stale_table_is_noticed(tmp_path):
    docs = shutil.copytree(ROOT / "docs", tmp_path / "docs")
    page = docs / "security.md"
    page.write_text(page.read_text().replace("| `munmap` |", "| `execve` |"))
    assert "docs/security.md is stale" in check(docs).stderr


def test_cordon_syscalls_lists_both_walls_and_each_calls_support(cordon_once):
    result = cordon_once.command("syscalls")
    assert result.returncode == 0
    assert result.stdout == subprocess.check_output([build("docs/tables"), "text"], text=True)
    rows = [line.split()[:2] for line in result.stdout.splitlines()]
    assert ["The", "sentry"] in rows and ["getppid", "the"] in rows and ["read", "full"] in rows
