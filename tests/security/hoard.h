/* Ways to hold the host's memory where a limit might not count it. */
#pragma once

#include <stdbool.h>

/* Tries to take 64 to 192 MiB by the named route, and keeps it. False if that was refused. */
bool hoard_by(const char *route);
