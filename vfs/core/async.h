/* Signal-driven I/O: whom a file signals, and with what, when it has O_ASYNC. */
#pragma once

#include <fcntl.h>

#include "vfs/core/file.h"

struct async_owner {
    struct f_owner_ex who; /* a pid of 0 is nobody */
    int signal;            /* 0 for a plain SIGIO */
    int fd;                /* what si_fd reports */
};

/* Pipes, sockets, terminals and inotify can signal. Regular files, eventfd and its kin cannot. */
bool async_possible(const struct file *file);
struct async_owner async_owner(struct file *file);
MUST_CHECK int async_set_owner(struct file *file, struct async_owner owner);
/* Makes the caller the owner, unless there is one, and `fd` what its signals report. */
MUST_CHECK int async_claim(struct file *file, int fd);

/* Signals the owner, with or without O_ASYNC. `code` is POLL_IN or the like. */
void async_signal(struct file *file, int code);
void async_signal_urgent(struct file *file); /* likewise, with SIGURG */
