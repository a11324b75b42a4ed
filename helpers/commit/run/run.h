/* `cordon-commit serve`: the helper's end of abi/helpers/commit.h. */
#pragma once

#include "abi/helpers/commit.h"
#include "helpers/commit/output/review.h"

/* Serves the warden on stdin, and returns the exit status. */
int run_serve(void);

/* The rest is private to this folder. */

/* A share, and the sets that come for it. */
struct intake {
    uint32_t number;
    enum keeping keeping;
    enum share_role role;
    const char *prefix; /* of its paths, when they are shown */
    struct share share; /* not open unless its `root` is a descriptor. The root's never is */

    /* The set that is arriving. */
    int pipe;
    struct spool spool;
    uint64_t size_limit;
    int error;

    struct kept left; /* by a client's last commit, unless the run's end will take that up */

    /* The last. */
    bool has_last, commits, saves;
    bool reviews; /* it waits for the user's verdict, and its spool with it */
    struct change_set last;
    struct kept journal; /* while it is committed, or because it is not */
    int keep_error;
};

extern struct run {
    bool diff, commit, review, is_live, is_container;
    const char *save_changes; /* or NULL */
    struct intake *intakes;
    size_t count;
    struct words release; /* the run's globs, and then those of a client's request */
    size_t standing;      /* how many are the run's */
    int hidden;           /* see COMMIT_CONFINE */
} run;

#define intakes_for_each(at)                                                                       \
    for (struct intake *at = run.intakes; (at) && (at) < run.intakes + run.count; (at)++)

/* setup.c */
MUST_CHECK int setup_read(int fd);
MUST_CHECK int setup_confine(void);
struct intake *intake_in_role(enum share_role role); /* the first, or NULL */

/* turns.c */
MUST_CHECK int turns_open(const char *path); /* before the wall is up */
void turns_close(void);
MUST_CHECK int turns_serve(uint32_t action);
/* 0 if this run may take locks. -EBUSY while another has reserved them; -EAGAIN if that lasts. */
MUST_CHECK int turns_admit_locker(void);

/* locks.c */
void locks_end(void); /* and the turns */
MUST_CHECK int locks_serve(struct share *share, const char *payload, size_t len,
                           struct text *reply);

/* serve.c */
void run_tell(enum commit_word word, uint64_t id, const char *text, size_t len);
/* guard_judge, with all that the sentry has hidden so far, and perhaps what a client releases. */
void run_judge(struct intake *intake, struct change_set *set, bool for_client);

/* live.c, review.c and ending.c: each does the job of its name, and returns that job's status. */
int live_request(int fd);
int live_diff(struct intake *intake, struct change_set *set);
int live_preview(struct change_set *set);
int live_write(struct intake *intake, struct change_set *set);
int live_answer(int fd);
int ending_secure(const struct commit_ending *ending);
int ending_save(int fd);
int ending_finish(int save_error);
int review_show(enum review_text what, int fd);
int review_decide(enum review_verdict verdict);
/* Is it under review with no copy on disk? There was no room, or the user has removed that. */
bool ending_lacks_copy(const struct intake *intake);
void ending_keep_again(struct intake *intake); /* if so. Its set must be as it was judged */
/* Finishes with the sets that were reviewed. */
int ending_resume(enum review_verdict verdict);
/* For when memory has run out: keeps each last set that is still only in its spool. */
void ending_keep_unjudged(void);
