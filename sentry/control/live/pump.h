/* Moves bytes between a file of the sandbox and a client's pipe, as each is ready. */
#pragma once

#include "vfs/core/file.h"

struct pump;

struct pump_setup {
    struct file *file;
    int fd;        /* taken over */
    bool outward;  /* from the file to the pipe */
    bool terminal; /* the file is a master: its output has no end, and counts as output */
    /* Called from the event loop at the end of the source, or at an error. May free the pump. */
    void (*ended)(void *context, int error, uint64_t moved);
    void *context;
};

/* NULL without memory. */
MUST_CHECK struct pump *pump_new(struct pump_setup setup);
void pump_free(struct pump *pump); /* accepts NULL */

/* From now on, a source that has nothing to give has ended. */
void pump_run_dry(struct pump *pump);
