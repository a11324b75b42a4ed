/* A part of the warden that must hear when a run starts, stops and ends. See warden/services.c. */
#pragma once

#include "warden/plan/options.h"
#include "warden/services/link.h"

/* What a service may change of how the sentry starts. */
struct service_setup {
    const struct options *options; /* good for the whole run */
    int stdio[3];                  /* what the sentry gets as 0, 1 and 2; they stay the warden's */
};

/* Any function may be NULL. */
struct service {
    /* Before the launch, and so on the start-up path. On failure, says why and returns -errno. */
    int (*start)(struct service_setup *setup);
    /* Before the warden stops for job control, and after it continues. */
    void (*suspend)(void);
    void (*resume)(void);
    /* A signal has come to the warden. True if that is the end of it; else the guest gets it. */
    bool (*signal)(int signal);
    /* The run is over, however it ended. Called only if `start` succeeded. */
    void (*finish)(void);
};
