/* For a command that takes no options. */
#pragma once

#include "base/compiler.h"

/* Exits after --help, at any other option, or unless there are from `least` to `most` words. */
void usage_check(char **words, size_t least, size_t most, const char *synopsis, const char *help);
