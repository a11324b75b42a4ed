/* The shares whose changes the sentry tracks, and their helper. Private to this folder. */
#pragma once

#include "abi/helpers/commit.h"
#include "abi/plan/view.h"
#include "base/host/descriptor.h"
#include "warden/services/worker.h"

/* What the sentry has said of a share's changes at the end of the run. */
enum share_end {
    END_AWAITED,
    END_SENT,
    END_NONE,
    END_DROPPED,
};

/* Hears how a job went: 0 or -errno. */
struct share;
typedef void share_listener(struct share *share, int error);

struct share {
    struct list link;
    uint32_t number; /* of its entry in the view */
    enum keeping keeping;
    enum share_role role;
    const char *path;
    int root; /* see open_share_root; negative until it is open. The root's never is */
    bool is_file;
    bool took_locks, lost_locks; /* they go with a helper that dies, and then nothing is written */

    /* The set that is arriving, or is with the helper. */
    enum {
        SET_NONE,
        SET_ARRIVING,
        SET_TAKEN
    } set;
    enum changes_step step;
    int error; /* that kept it from the helper */

    /* The one that is wanted now, from a live sandbox, and what for. */
    share_listener *asker;
    enum commit_job purpose;
    bool flush_due;

    enum share_end end;
};

extern struct list shares;

#define shares_for_each(share) list_for_each(share, &shares, struct share, link)

/* service.c */
struct share *share_in_role(enum share_role role); /* the first, or NULL */
/* Has the sentry send the share's changes and the helper do `purpose`, and then calls `asker`. */
MUST_CHECK int share_ask(struct share *share, enum commit_job purpose, share_listener *asker);
void changes_add_credit(uint64_t bytes);

struct share *share_numbered(uint64_t number); /* or NULL */

/* helper.c */
extern struct worker committer;
/* Starts the helper if need be. A job's `id` is its share's number. */
void job_submit(struct job job);
/* For when the sandbox is gone: the same, but waits until all are done, and returns its status. */
int job_run(struct job job);

/* hidden.c: the file for COMMIT_CONFINE, which is not the caller's to close; or -errno. */
int hidden_list(void);

/* flush.c */
void flush_note_turn(bool has);

/* ending.c */
void ending_tell_dropped(const struct share *share);
