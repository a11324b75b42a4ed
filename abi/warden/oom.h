/* REQUEST_OOM: what the sentry tells the warden, and asks it, about running out of memory. */
#pragma once

#include "abi/warden/link.h"

#define OOM_SCORE_MAX 1000

/* Every payload begins with one of these, as a uint32_t. */
enum oom_step {
    OOM_SCORES,   /* struct oom_scores, cut short; it replaces the last. No reply */
    OOM_KILLED,   /* struct oom_killed. Fails with -ESRCH unless that was for want of memory */
    OOM_RELEASED, /* what the sentry held for that process, or for none, is freed. No reply */
    OOM_SPARE,    /* replies with a uint64_t: the bytes that files may still take */
};

/* Host ids are as the sentry sees them. */
struct oom_score {
    pid_t host_pid;
    int32_t adjustment; /* as in oom_score_adj */
};

struct oom_scores {
    uint32_t step;
    struct oom_score scores[MESSAGE_PAYLOAD_MAX / sizeof(struct oom_score) - 1];
};

/* A host process has died of SIGKILL. */
struct oom_killed {
    uint32_t step;
    pid_t host_pid;
    pid_t pid;      /* the guest's; 0 if it was running none */
    uint32_t first; /* the run ends with it */
    char name[16];
};
