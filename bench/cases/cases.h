/*
 * The syscall cases. Each prepares what it needs in the current directory, which is empty, and then
 * repeats one operation `while (stopwatch_running(watch))`. Every result is checked, so a sandbox
 * cannot look fast by failing.
 */
#pragma once

#include "bench/common/require.h"
#include "bench/common/stopwatch.h"

#define CASE(function, name, title) void case_##function(struct stopwatch *watch);
#include "bench/cases/cases.def"
#undef CASE

/* The file cases in turn: the load for the scaling benchmarks. */
void case_mixed(struct stopwatch *watch);

/* These need `outside_peer`, which is HOST:PORT. */
extern char *outside_peer;
void case_download(struct stopwatch *watch);
void case_upload(struct stopwatch *watch);

/* Waits for a child, which must exit with status 0. */
void await_success(int pid);
