"""Only arch/ knows the processor, so that a port is an addition."""

import re
from pathlib import Path

import pytest

from harness.driver import ROOT

PORTABLE = "abi base cmd helpers loader netstack-shim sentry vfs warden".split()

PARTICULAR = re.compile(r"""
    \b(__)?asm(__)?\b\s*(volatile|goto|\()                 # inline assembly
  | __builtin_ia32_ | \b_mm\d*_ | intrin\.h | cpuid | rdtsc  # intrinsics
  | \b([re]([abcd]x|[sd]i|[sbi]p)|r([89]|1[0-5])|orig_rax|eflags|[fg]s_base)\b
  | X86_64 | x86_64                                         # names, and a port's own headers
""", re.VERBOSE)
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)


def particulars(source: str) -> list[str]:
    return [match[0] for match in PARTICULAR.finditer(COMMENT.sub("", source))]


def files(*suffixes: str) -> list[Path]:
    return [path for top in PORTABLE for path in (ROOT / top).rglob("*") if path.suffix in suffixes]


def test_nothing_outside_arch_is_particular_to_x86() -> None:
    found = {path: particulars(path.read_text()) for path in files(".c", ".h", ".def", ".ld")}
    assert found and {path: words for path, words in found.items() if words} == {}
    assert files(".S", ".s") == []


@pytest.mark.parametrize("line", [
    '__asm__ volatile("nop");', "__builtin_ia32_pause();", "#include <immintrin.h>", "regs->r10",
    "case EM_X86_64:", '#include "arch/x86_64/layout.h"'])
def test_each_kind_would_be_noticed(line: str) -> None:
    assert particulars(line)
