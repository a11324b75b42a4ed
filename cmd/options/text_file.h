/* Small files that people write by hand, on any system. */
#pragma once

#include "base/compiler.h"

/*
 * Reads up to 1 MiB, and yields it as UTF-8 with no byte-order mark and with LF line ends. On
 * failure, says why, naming `option`, and returns -errno.
 */
MUST_CHECK int text_file_read(const char *option, const char *path, char **out);
