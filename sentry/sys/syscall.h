/* The handlers that syscalls.def names, and what they share. */
#pragma once

#include "sentry/task/syscall_table.h"

#define SYSCALL(name, support, args, note, ...) syscall_handler sys_##name;
#define DIRECT(name, support, note)
#define REFUSED(name, error, note)
#include "sentry/sys/syscalls.def"
#undef SYSCALL
#undef DIRECT
#undef REFUSED

#define CLONE_NAMESPACES                                                                           \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |  \
     CLONE_NEWNET | CLONE_NEWTIME)

/* The stub's own calls. */
syscall_handler stub_signals, stub_fault, stub_bad_frame, stub_clone_failed, stub_vfork_wait;

extern const struct syscall_table linux_syscalls;

/* ---- schedule.c ---- */

/* Applies SCHED_RESET_ON_FORK to a new thread's copy of its creator's schedule. */
void schedule_on_fork(struct schedule *schedule);

/* ---- pipes.c ---- */

/* Installs both or neither, and stores their numbers at `at`. Takes over the references. */
MUST_CHECK int install_pair(struct task *t, struct file *ends[2], bool cloexec, guest_ptr at);

/* ---- aio.c ---- */

extern const struct lifecycle_ops aio_lifecycle;

/* ---- capability.c ---- */

/* The prctl options that concern capabilities; -EINVAL for any other. */
MUST_CHECK long capability_prctl(struct task *t, const union arg *a);
