/* Writes a change set to cordon-commit's pipe, and lets the sandbox go on while that is full. */
#pragma once

#include <semaphore.h>

#include "base/loop.h"
#include "vfs/writeback/export.h"

/* Zero it, and set `done`. */
struct exporter {
    struct export export;
    void (*done)(struct exporter *exporter, int error);

    /* Private to exporter.c. */
    struct watch pipe;
    sem_t resumed, paused;
    bool has_thread, is_writing, may_pause;
    int error;
};

/* The share is frozen, and `export` is ready. Takes over the non-blocking `pipe`. */
void exporter_start(struct exporter *exporter, int pipe, bool may_pause);
/* For the end of the run: sleeps until the set, if there is one, has been written. */
void exporter_finish(struct exporter *exporter);
