/* Telling the warden that the run is over. */
#pragma once

#include "abi/warden/link.h"

enum run_stage {
    STAGE_BOOTING,
    STAGE_SETTING_UP, /* a guest may have changed something */
    STAGE_STARTED,
};

void run_reached(enum run_stage reached);

/* Sends what is left to report, and then the cause. Serves nobody until the warden kills it. */
_Noreturn void end_run(enum exit_cause cause, int value, const char *step);
