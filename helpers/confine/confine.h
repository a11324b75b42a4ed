/*
 * How a helper confines itself, before it hands a stranger's bytes to a library. It is left some
 * memory and the descriptors that it has, and cannot make a socket or a process, execute or
 * signal. A refused call fails with ENOSYS. Each function returns 0 or -errno.
 */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

/* It gets no descriptor but from its parent, and can make no file grow past `file_bytes`. */
MUST_CHECK int confine_to_descriptors(uint64_t file_bytes);

/* The same, with an event loop over the sockets that it is sent. It has no capability. */
MUST_CHECK int confine_to_streams(void);

/*
 * It may also look up, list and read files. Where the host has Landlock, those are only the files
 * and trees in `paths`, up to a NULL; any may be missing. It is killed after `cpu_seconds`.
 */
MUST_CHECK int confine_to_reading(const char *const *paths, unsigned cpu_seconds);

/* A directory, with all that is below it. `fd` may be negative, for none. */
struct grant {
    int fd;
    bool writes;
};

/*
 * It may look up and list any file, and read and change files. Where the host has a Landlock that
 * lets files move between directories, those are only the ones that `grants` give it.
 */
MUST_CHECK int confine_to_writing(const struct grant *grants, size_t count);

/*
 * The same in two steps, with a fork between. It cannot change a file's mode, owner or times, and
 * it may kill `child`.
 */
MUST_CHECK int confine_paths(const struct grant *grant, size_t count);
MUST_CHECK int confine_to_contents(pid_t child);

/*
 * The exception: it keeps TCP and UDP, and threads. It has no capability but, if it `may_bind`, to
 * bind a container's low ports. Landlock allows it no file, abstract socket or signal to another
 * process, and each openat raises SIGSYS.
 */
MUST_CHECK int confine_to_network(bool may_bind);
