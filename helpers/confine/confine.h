/*
 * How a helper confines itself, before it hands a stranger's bytes to a library. It is left some
 * memory and the descriptors that it has, and cannot make a socket or a process, signal, or open a
 * file to write. A refused call fails with ENOSYS. Each function returns 0 or -errno.
 */
#pragma once

#include "base/compiler.h"

/* It gets no descriptor but from its parent, and can make no file grow past `file_bytes`. */
MUST_CHECK int confine_to_descriptors(uint64_t file_bytes);

/*
 * It may also look up, list and read files. Where the host has Landlock, those are only the files
 * and trees in `paths`, of which any may be missing. It is killed after `cpu_seconds`.
 */
MUST_CHECK int confine_to_reading(const char *const *paths, size_t count, unsigned cpu_seconds);
