/* What stat says of a file, and how far that can stand for its bytes in a cache. */
#pragma once

#include <time.h>

#include "base/timer.h"

/* It has no padding. */
struct file_identity {
    uint64_t file_system; /* statfs's id, since device numbers are reused */
    uint64_t device, inode, size;
    struct timespec modified, changed;
};

/* For how long two files with one identity have the same bytes. */
enum identity_span {
    IDENTITY_NEVER,         /* a server, a process or the user sets the times */
    IDENTITY_WHILE_MOUNTED, /* the next mount may show another file with the same numbers */
    IDENTITY_ALWAYS,
};

/* Of a regular file that has a name. Returns its identity_span, or -errno: -EINVAL for any other.
 */
MUST_CHECK int file_identify(int fd, struct file_identity *identity);
bool file_is_unchanged(int fd, const struct file_identity *identity);

/* The span holds only from this time on. Until its clock has ticked, a change may not show. */
nanos identity_settles_at(const struct file_identity *identity);

/* A number that no other mount has had, in this boot or another. False before Linux 6.8. */
MUST_CHECK bool mount_instance(int fd, uint64_t *instance);

/* May another machine, or a process that serves it, change it without this kernel's knowing? */
bool is_remote_file(int fd);
/* Files in procfs and its kin stand for the host kernel's state, and a read can act on it. */
bool is_kernel_file(int fd);
