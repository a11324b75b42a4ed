/* From options to the description that the sentry boots from. */
#pragma once

#include "base/text.h"
#include "warden/limits/limits.h"
#include "warden/plan/view.h"

/* A sandbox as the options, the defaults and the host have settled it. */
struct plan {
    const struct options *options; /* the user's, completed from the image */
    const char *hostname;
    bool closed_stdio[3];
    struct user user;
    struct words env;
    struct view view;
    struct limits limits;
    struct text container; /* see abi/warden/container.h */
};

/* Fills in a zeroed plan, but for `closed_stdio`. Opens what is shared. On failure, says why and
 * returns -errno. */
MUST_CHECK int plan_make(struct plan *plan, const struct options *given);

/* A memfd for SENTRY_FD_LAUNCH, or -errno. */
MUST_CHECK int plan_describe(const struct plan *plan);
