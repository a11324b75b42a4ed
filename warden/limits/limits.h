/* The limits that the warden enforces from outside: time, processors and memory. */
#pragma once

#include "warden/limits/outcome.h"
#include "warden/services/link.h"

/* Watches the launched sandbox, and calls `exceeded` once, if it must end. */
void limits_start(void (*exceeded)(enum outcome outcome));
nanos limits_deadline(void); /* or NEVER */
/* Replaces the time limit with one that runs from now; 0 is none. */
void limits_set_timeout(nanos timeout);

void limits_fail(void); /* ends the run, for a reason that has been told */

void serve_spill_open(struct request *request);
void serve_spill_reserve(struct request *request);

/* Stops watching, and fills in the times and the peak. Call it while the sandbox still exists. */
void limits_finish(struct ending *ending);
