/*
 * Between the warden and `cordon-commit serve`, whose stdin is a channel (abi/warden/channel.h).
 *
 * The warden sends a job, and no other until it hears COMMIT_DONE, whose status is 0 or -errno. A
 * job's `id` is the number of the share that it is about. Descriptors go only to the helper: the
 * warden makes each pipe and each file for an answer, so a broken helper can pass the sentry none.
 */
#pragma once

#include "abi/stored/changes.h"
#include "abi/warden/channel.h"

#define COMMIT_PROGRAM "cordon-commit"
/* The few of the caller's variables that it is run with, up to a NULL. */
const char **commit_environment(void);

enum commit_job {
    /*
     * A file of fields. First the run's: `diff`, `commit`, `review`, `container` and `live`, each 0
     * or 1; `save`, a path; and any number of `hide`, `show`, `release`, `own` and `shared`. Then a
     * record for each `share`, by number: `keeping`, `role`, `guarded`, `path`, `guest_path`,
     * `git_directory`, for a home `turn`, and any number of `covered`.
     */
    COMMIT_SETUP,
    COMMIT_ROOT,    /* from open_share_root. The status is its error, or 1 for a single file */
    COMMIT_CONFINE, /* with a file, which grows, of the hash of each path that the sentry hid */

    COMMIT_BEGIN, /* with a pipe, down which a set comes; the payload is its limit, a uint64_t */
    /* One of these follows. Each fills its file with receipts, or is -ENODATA if it wrote nothing.
     */
    COMMIT_THROUGH,
    COMMIT_DIFF,
    COMMIT_PREVIEW, /* a linked worktree's set, by which to commit its repository's */
    COMMIT_WRITE,
    COMMIT_LAST,  /* it is for the end of the run. There is no file */
    COMMIT_EMPTY, /* the same, where the sentry had none to send */

    COMMIT_SYNC,    /* the payload is a path; or there is none, for the whole file system */
    COMMIT_LOCK,    /* see abi/warden/home.h. The status is the action, for the warden's own use */
    COMMIT_REQUEST, /* with a file of a client's fields, for the DIFFs or WRITEs that follow */
    COMMIT_ANSWER,  /* with a file to fill with the reply to that */

    /* The end of the run, in this order. */
    COMMIT_SECURE, /* the payload is a `struct commit_ending` */
    COMMIT_SAVE,   /* with a file for the layer. -ENODATA if none is to be saved */
    COMMIT_FINISH, /* the status is why the layer was not saved, or 0 */
    /* Only with --review. */
    COMMIT_SHOW,   /* with a file to fill with the `enum review_text` that is its status */
    COMMIT_DECIDE, /* the status is an `enum review_verdict` */
};

/* Each is lines for the user, or -ENODATA. With no summary, there is nothing to ask about. */
enum review_text {
    REVIEW_SUMMARY,
    REVIEW_LIST,
    REVIEW_PATCH,
    REVIEW_MORE,   /* of the last of those two */
    REVIEW_UNKEPT, /* tries again to keep what has no copy on disk, and says why it cannot */
};

#define REVIEW_TEXT_MAX GIB

enum review_verdict {
    REVIEW_KEEP,
    REVIEW_WRITE,
    REVIEW_DISCARD,
};

/*
 * The status of a THROUGH or a WRITE whose helper died. Until there are receipts, the job's file
 * has a copy of the set, unless that is large.
 */
#define COMMIT_AGAIN 1

struct commit_ending {
    bool exited, succeeded, never_started, layer_exists;
};

/* From the helper. The payload of the three that tell the user something is text. */
enum commit_word {
    COMMIT_DONE = JOB_DONE,
    COMMIT_COMPLAINT,
    COMMIT_NOTICE,
    COMMIT_LINES,
    COMMIT_RECEIVED, /* `id` more bytes of sets have come */
    COMMIT_DROPPED,  /* the share's changes are thrown away */
};

/* The most that is kept of a volume with no mode. */
#define KEEP_IF_SMALL_BYTES (100 * MIB)
#define KEEP_IF_SMALL_TEXT  "100 MiB"

/* The directory at an absolute path, or if that is a file's, the one that it is in. Or -errno. */
MUST_CHECK int open_share_root(const char *path, bool *is_file);

/* For a tree of tsearch's. Adding returns false if it was there already. */
int compare_path_hashes(const void *a, const void *b);
bool path_hashes_add(void **tree, uint64_t hash);
