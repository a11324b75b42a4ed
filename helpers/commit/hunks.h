/* The difference between two texts, by Myers's algorithm. */
#pragma once

#include <stdio.h>

#include "base/compiler.h"

/* Writes the hunks of a unified diff. Past a bound on the work, they are right but not the least.
 */
MUST_CHECK int hunks_write(FILE *out, const char *old, const char *new);
