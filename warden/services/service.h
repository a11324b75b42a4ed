/* The parts of the warden that work for a running sandbox. services.c lists them. */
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
    enum request_type type;
    void (*serve)(struct request *request);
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

MUST_CHECK int services_start(struct service_setup *setup);
void services_serve(struct request *request);
void services_suspend(void);
void services_resume(void);
bool services_signal(int signal);
void services_finish(void);
