#include "sentry/control/boot/ending.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "abi/guest/mailbox.h"
#include "abi/warden/client.h"
#include "sentry/control/boot/boot.h"
#include "sentry/task/syscall_table.h"
#include "sentry/task/trace.h"
#include "sentry/writeback/changes.h"
#include "vfs/dev/stdio.h"

static enum run_stage stage;

void run_reached(enum run_stage reached)
{
    if (stage == STAGE_BOOTING)
        warden_tell(REQUEST_RUNNING, 0, NULL, 0);
    stage = reached;
}

static void send_unsupported(unsigned nr)
{
    const struct syscall *call = syscall_find(nr);
    struct unsupported_request request = {.count = syscalls_unsupported[nr]};

    if (!request.count)
        return;
    if (call || nr == SYSCALL_LIMIT)
        snprintf(request.name, sizeof request.name, "%s", call ? call->name : "(others)");
    else
        snprintf(request.name, sizeof request.name, "%u", nr);
    warden_tell(REQUEST_UNSUPPORTED, 0, &request, sizeof request);
}

void end_run(enum exit_cause cause, int value, const char *step)
{
    bool started = stage == STAGE_STARTED && cause != EXIT_CANNOT_EXEC && cause != EXIT_CANNOT_BOOT;
    struct exit_request request = {.cause = cause, .value = value, .started = started};

    if (stage != STAGE_BOOTING) {
        if (value && (cause == EXIT_ENDED || cause == EXIT_CANNOT_EXEC))
            boot_tell_last_misses();
        changes_send_last(); /* first, since whoever reads the output may never make room for it */
        warden_tell(REQUEST_ENDING, 0, NULL, 0);
        if (cause != EXIT_FINISHED)
            stdio_flush();
        trace_flush();
        for (unsigned nr = 0; nr <= SYSCALL_LIMIT; nr++)
            send_unsupported(nr);
    }
    snprintf(request.step, sizeof request.step, "%s", step);
    warden_tell(REQUEST_EXIT, 0, &request, sizeof request);

    /* The warden may still want to measure the sandbox. A hang-up means that it has died. */
    struct pollfd warden = {.fd = SENTRY_FD_REQUESTS};
    while (ppoll(&warden, 1, NULL, NULL) < 0)
        continue;
    _exit(0);
}
