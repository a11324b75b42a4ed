/* The sentry's entry. The warden has raised all of wall 2 but the filter before this runs. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/account.h"
#include "base/loop.h"
#include "netstack-shim/netstack.h"
#include "sentry/control/boot/boot.h"
#include "sentry/control/kernel.h"
#include "sentry/exec/oversight.h"
#include "sentry/filter/filter.h"
#include "sentry/start.h"
#include "sentry/task/oom.h"
#include "vfs/core/pace.h"
#include "vfs/data/quota.h"
#include "vfs/data/slabs.h"
#include "vfs/data/spill.h"
#include "vfs/dev/stdio.h"

/* Descriptors that no guest can use up: lanes, shares, and those held for the length of a call. */
#define RESERVED_FDS 256

static const struct launch *read_launch(void)
{
    struct stat st;
    if (fstat(SENTRY_FD_LAUNCH, &st) || (size_t)st.st_size < sizeof(struct launch))
        return NULL;

    struct launch *launch = malloc(st.st_size);
    if (!launch || pread(SENTRY_FD_LAUNCH, launch, st.st_size, 0) != st.st_size) {
        free(launch);
        return NULL;
    }
    close(SENTRY_FD_LAUNCH);
    return launch;
}

static void set_limit(enum account account, uint64_t limit)
{
    if (limit)
        account_set_limit(account, limit);
}

/* A disk that is nearly full never leaves files less than they would have without it. */
static void limit_files(const struct launch *launch)
{
    spill_settings = (struct spill_settings){launch->spill_room, launch->spill_can_execute};
    slabs_init();
    quota_disk_is_given = launch->disk;
    set_limit(ACCOUNT_DISK, launch->disk
                                ?: launch->spill_room > launch->memory ? launch->spill_room
                                                                       : 0);
    limit_names = (struct limit_names){
        .memory = launch_text(launch, launch->memory_name),
        .disk = launch_text(launch, launch->disk_name),
        .spill_path = launch_text(launch, launch->spill_path),
        .spill_obstacle = launch_text(launch, launch->spill_obstacle),
    };
}

static void apply_settings(const struct launch *launch)
{
    settings.fast_paths = launch->fast_paths;
    settings.rewrite = launch->rewrite;
    settings.trace = launch->trace;
    settings.stats = launch->stats;
    struct sysinfo host;
    settings.host_swaps = sysinfo(&host) || host.totalswap;
    settings.real_init = launch->container.len;
    settings.cpus = launch->cpus;
    snprintf(settings.hostname, sizeof settings.hostname, "%s",
             launch_text(launch, launch->hostname));

    set_limit(ACCOUNT_MEMORY, launch->memory);
    limit_files(launch);
    set_limit(ACCOUNT_THREADS, launch->threads);
    pace_set_rate(launch->io_rate);

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        set_limit(ACCOUNT_HOST_FDS, files.rlim_cur - MIN(RESERVED_FDS, files.rlim_cur / 2));
}

int main(void)
{
    static const char misuse[] = "cordon-sentry is run by cordon, and not by hand\n";
    const struct launch *launch = read_launch();
    if (!launch)
        return write(STDERR_FILENO, misuse, sizeof misuse - 1) < 0 ? 2 : 1;

    loop_lock();
    apply_settings(launch);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    boot_check(close_range(SENTRY_FD_REQUESTS, ~0U, CLOSE_RANGE_CLOEXEC) ? -errno : 0,
               "keep its descriptors from the guest", "");

    /* The zygote starts on another core while the rest of this runs. */
    boot_check(kernel_init(SENTRY_FD_STUB), "start its first host process", "");
    oom_init();
    stdio_prepare();
    boot_check(filter_confine_sentry(), "install the sentry's seccomp filter", "");
    boot_check(warden_link_init(), "listen to the warden", "");
    netstack_init(launch->network);
    oversight_start(launch_text(launch, launch->command_rules.first), launch->command_rules.count,
                    launch->audit);

    sandbox_start(launch);
    loop_run();
}
