/* The shares whose changes the sentry tracks. Private to this folder. */
#pragma once

#include "base/loop.h"
#include "helpers/commit/review.h"
#include "warden/plan/view.h"

/* The most that is kept of a volume with no mode. */
#define KEEP_IF_SMALL_BYTES (100 * MIB)
#define KEEP_IF_SMALL_TEXT  "100 MiB"

/* What the sentry has said of a share's changes at the end of the run. */
enum share_end {
    END_AWAITED,
    END_SENT,
    END_NONE,
    END_DROPPED,
};

struct share {
    struct list link;
    uint32_t number;
    enum keeping keeping;
    enum share_role role;
    const char *prefix; /* of its paths, when they are shown */
    struct site site;
    bool has_site; /* it is open. The root's never is */

    /* The set that is arriving. */
    struct watch pipe;
    struct spool spool;
    enum changes_step step; /* CHANGES_RECEIPTS if there is none */
    int error;
    uint64_t size_limit;

    /* The one that is wanted now, from a live sandbox. Return true if the host was written to. */
    bool (*asker)(struct share *share, struct change_set *set, int error);
    bool flush_due;

    /* The last. */
    enum share_end end;
    struct change_set last;
    bool commits, saves;
    struct kept journal; /* while it is committed, or because it is not */
    int keep_error;
};

extern struct list shares;

#define shares_for_each(share) list_for_each(share, &shares, struct share, link)

/* For one whose site was not needed at the start. On failure, says why and returns -errno. */
MUST_CHECK int share_open_site(struct share *share);

/* The first that has it, or NULL. */
struct share *share_in_role(enum share_role role);

/* Has the sentry send the share's changes, and then calls `asker`, with them judged. */
MUST_CHECK int share_ask(struct share *share,
                         bool (*asker)(struct share *share, struct change_set *set, int error));

/* For the end of the run; at its start. On failure, says why and returns -errno. */
MUST_CHECK int ending_prepare(const struct options *given);
