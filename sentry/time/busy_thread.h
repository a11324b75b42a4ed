/* Linux sends a CPU timer's signal to the thread that is running, which profilers count on. */
#pragma once

#include "sentry/task/task.h"

/* One process's. It starts as zeroes. */
struct busy_thread {
    pid_t tid;
    nanos chosen_at;
    size_t next; /* where in the list of threads the next survey begins */
};

/* A thread that has run lately, or 0. Over time, each is named in proportion to its CPU time. */
pid_t busy_thread_choose(struct busy_thread *busy, const struct process *process);
