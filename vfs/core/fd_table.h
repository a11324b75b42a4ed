/* Descriptor tables. */
#pragma once

#include "vfs/core/file.h"

struct fd_entry {
    struct file *file;
    bool cloexec;
};

/* Its address also names the owner of POSIX record locks. */
struct fd_table {
    unsigned refs;
    int size;
    int first_free; /* no lower descriptor is free */
    struct fd_entry *entries;

    /* Kept by lease.c. */
    struct shared_fds *shared;
};

MUST_CHECK struct fd_table *fd_table_new(void);
MUST_CHECK struct fd_table *fd_table_copy(const struct fd_table *table);
void fd_table_put(struct fd_table *table);
void fd_table_close_on_exec(struct fd_table *table);

/* Borrowed; NULL if `fd` is not open. fd_lookup also refuses O_PATH files, as most calls must. */
struct file *fd_lookup(const struct fd_table *table, int fd);
struct file *fd_lookup_any(const struct fd_table *table, int fd);

#define FD_LIMIT_MAX (1 << 20)

/* The caller's RLIMIT_NOFILE. */
int fd_limit(void);

/* The lowest free descriptor from `min`, with room made for it; -EMFILE or -ENOMEM. */
MUST_CHECK int fd_find_free(struct fd_table *table, int min);
/* Installs a new reference to `file` at the lowest free descriptor, and returns that. */
MUST_CHECK int fd_install(struct fd_table *table, struct file *file, bool cloexec);
/* The same at `fd`, closing what was there. */
MUST_CHECK int fd_install_at(struct fd_table *table, int fd, struct file *file, bool cloexec);
int fd_close(struct fd_table *table, int fd);
