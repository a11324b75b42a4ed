/* Small files that people write by hand, on any system. */
#pragma once

#include "base/compiler.h"

/*
 * Reads a file of limited size, and yields it as UTF-8 with no byte-order mark and with LF line
 * ends. On failure, says why, naming `option`, and returns -errno.
 */
MUST_CHECK int text_file_read(const char *option, const char *path, unsigned mebibytes, char **out);
