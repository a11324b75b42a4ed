"""`cordon bench` runs and reports. How fast anything is does not matter here."""

import json
from xml.etree import ElementTree

import pytest

BRIEFLY = ["--seconds", "0.002"]


def bench_json(cordon, *args):
    result = cordon.command("bench", "--json", *BRIEFLY, *args)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


def test_every_syscall_case_works_by_every_path(cordon_once):
    runners = ["native", "cordon", "rewritten", "trapped"]
    report = bench_json(cordon_once, "--runs=1", "--runners", ",".join(runners), "syscalls")
    cases = report["syscalls"]["benchmarks"]
    assert len(cases) == 18
    for case in cases.values():
        assert list(case["runners"]) == runners
        assert all(series["median"] > 0 for series in case["runners"].values())


def test_the_summary_follows_from_the_samples(cordon_once):
    report = bench_json(cordon_once, "--runs=3", "--runners=native,cordon", "getpid", "stat")
    product = 1
    for case in report["syscalls"]["benchmarks"].values():
        for series in case["runners"].values():
            assert [series["min"], series["median"], series["max"]] == sorted(series["samples"])
        ratio = case["runners"]["cordon"]["median"] / case["runners"]["native"]["median"]
        assert case["slowdown"] == pytest.approx(ratio, rel=1e-3)
        product *= ratio
    assert report["syscalls"]["slowdown"] == pytest.approx(product ** 0.5, rel=1e-3)


@pytest.mark.parametrize("group, name", [
    ("jobs", "sqlite"), ("start", "first"), ("idle", "pss"), ("scaling", "forks"),
    ("outbound", "download"), ("outbound", "upload"),
])
def test_the_other_kinds_of_benchmark_work(cordon_once, group, name):
    report = bench_json(cordon_once, "--runs=1", "--runners=cordon", name)
    assert report[group]["benchmarks"][name]["runners"]["cordon"]["median"] > 0


def test_the_table_and_the_chart_show_each_benchmark(cordon_once):
    result = cordon_once.command("bench", *BRIEFLY, "--runners=native", "--svg=chart.svg", "open-*")
    chart = "".join(ElementTree.parse(cordon_once.scratch / "chart.svg").getroot().itertext())
    for title in ["open a missing file", "open, fstat, read, close"]:
        assert title in result.stdout and title in chart


@pytest.mark.parametrize("script, complaint", [
    ("echo 'no \033[2J luck' >&2; exit 1", "no ?[2J luck"),
    ("printf 'wrong answer\\njob 1 ns 1 ops\\n'", "its output differs from the native run's"),
    ("true", "printed no result"),
])
def test_a_run_that_goes_wrong_gets_no_figure(cordon_once, script, complaint):
    peer = cordon_once.scratch / "proot"
    peer.write_text(f"#!/bin/sh\n{script}\n")
    peer.chmod(0o755)
    cordon_once.env["PATH"] = f"{cordon_once.scratch}:{cordon_once.env['PATH']}"
    report = bench_json(cordon_once, "--runners=proot", "sqlite")
    assert report["jobs"]["benchmarks"]["sqlite"]["runners"] == {"proot": {"error": complaint}}


@pytest.mark.parametrize("argument", ["nonesuch", "--runners=nonesuch", "--runs=0", "--seconds=x"])
def test_bad_arguments_are_refused(cordon_once, argument):
    result = cordon_once.command("bench", argument)
    assert result.returncode == 125 and result.stderr.startswith("cordon: ")
