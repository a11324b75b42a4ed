"""The conformance runner's judgement: nothing that Linux passes can go missing unnoticed."""

import pytest

from conformance.comparison import compare, parse_expected
from conformance.suites import parse_go, parse_junit, parse_stress


def test_only_native_passes_count_and_anything_less_is_a_failure():
    native = dict.fromkeys("abcde", "pass") | {"f": "skip", "g": "fail"}
    inside = {"a": "pass", "b": "skip", "c": "fail", "e": "fail", "f": "fail", "g": "fail"}
    comparison = compare("m", native, inside, parse_expected("# note\r\n\r\nm:e  a reason\r\n"))
    assert comparison.passed == ["m:a"]
    assert comparison.failed == {"m:b": "skip", "m:c": "fail", "m:d": "missing"}
    assert comparison.expected == ["m:e"]


def test_an_expected_difference_needs_a_reason():
    with pytest.raises(ValueError, match="no reason for m:a"):
        parse_expected("m:a\n")


def test_junit_verdicts():
    report = """<testsuites><testsuite>
        <testcase name="test.m.a"><system-out/></testcase>
        <testcase name="test.m.b"><skipped/></testcase>
        <testcase name="test.m.c (n=1)"><failure/></testcase><testcase name="test.m.c"/>
    </testsuite></testsuites>"""
    assert parse_junit(report) == {"m.a": "pass", "m.b": "skip", "m.c": "fail"}
    assert parse_junit(report[:80]) == {}


def test_go_verdicts():
    output = "=== RUN   TestA\n--- FAIL: TestA (0s)\n    --- SKIP: TestA/b (0s)\n=== RUN   TestC\n"
    assert parse_go(output) == {"TestA": "fail", "TestA/b": "skip"}


@pytest.mark.parametrize("output, verdict", [
    ("successful run completed\nstatus 0\n", "pass"),
    ("x stressor will be skipped\nstatus 0\n", "skip"),
    ("status 3\n", "skip"),
    ("status 2\n", "fail"),
    ("stress-ng: fail:  [5] x: it failed\nstatus 0\n", "fail"),
    ("", "fail"),
])
def test_stress_verdicts(output, verdict):
    assert parse_stress(output) == {"verify": verdict}
