/* The signals that come to the warden: passed to the guest, or acted on for job control. */
#pragma once

#include "base/compiler.h"

/*
 * Call it before the launch, so that none is lost. `child_ended` may be called needlessly.
 * `end_urged` returns true if it has dealt with a signal, which otherwise goes to the guest.
 */
MUST_CHECK int signals_start(void (*child_ended)(void), bool (*end_urged)(int signal));
bool signal_urges_end(int signal);
/* Such a one is waiting for the event loop. */
bool signals_urge_end(void);
