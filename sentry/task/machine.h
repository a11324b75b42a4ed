/* The machine that the guest sees: the sandbox's own limits and use, and never the host's. */
#pragma once

#include "arch/cpu.h"
#include "sentry/task/task.h"

#define KERNEL_TYPE    "Linux"
#define KERNEL_RELEASE "6.1.0-cordon"
#define KERNEL_VERSION "#1 SMP cordon"

#define DESCRIPTORS_MAX     1048576 /* fs.nr_open */
#define CPUS_MAX            1024
#define DEFAULT_TIMER_SLACK (50 * MICROSECOND)

extern char domain_name[65];

#define FILESYSTEM_TYPE_COUNT 6
extern const char *const filesystem_types[FILESYSTEM_TYPE_COUNT];

/*
 * As process_find, but INIT_PID gives a stand-in for the kernel itself, which has no threads and
 * no capabilities. Tools take it for granted that process 1 can be looked at.
 */
struct process *process_find_or_init(pid_t pid);

unsigned machine_cpus(void);
uint64_t machine_threads_max(void);
/* The host's, since it must agree with the CLOCK_BOOTTIME that the vDSO shows. */
nanos machine_uptime(void);

/* In bytes. */
struct memory_use {
    uint64_t total, free;
    uint64_t anonymous, files, kernel;
};

/* Measuring asks the warden about every process, so the answer may be `tolerance` old, or more. */
struct memory_use machine_memory(nanos tolerance);

struct cpu_use {
    nanos user, system, idle; /* summed over the CPUs; none ever falls */
};

struct cpu_use machine_cpu_use(void);

/* The CPUs that the sandbox kept busy over 1, 5 and 15 minutes, in units of 1 / LOAD_ONE. */
#define LOAD_ONE 65536
void machine_load(uint64_t load[3]);
