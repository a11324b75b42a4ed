/* Running out of memory: which guest is killed, and telling the user. */
#pragma once

#include "warden/services/link.h"

/*
 * Kills guests, the largest first, until the sandbox is within its limit. They stay frozen
 * meanwhile. Then calls `done`: with false if no kill can bring that about.
 */
void oom_reclaim(void (*done)(bool within_limit));
/* Gives that up, if it is under way, without calling `done`. */
void oom_cancel(void);

extern struct oom_toll {
    uint64_t kills;
    bool ended_run; /* the first program was among them */
} oom_toll;
/* The host has killed something in the sandbox's cgroup that the sentry has not reported. */
bool oom_kill_unclaimed(void);

void serve_oom_killed(struct request *request);
void serve_oom_released(struct request *request);
void serve_oom_scores(struct request *request);
void serve_oom_spare(struct request *request);
