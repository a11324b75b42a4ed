/* The steps between the sentry's entry and the guest's first instruction. */
#pragma once

#include <limits.h>

#include "abi/warden/launch.h"
#include "sentry/control/kernel.h"

/* Finds the first program, or ends the run. `spawn` is borrowed until that is released. */
void boot_hold_program(const struct launch *launch, struct spawn *spawn);
/* A container's first process waits for this. -EALREADY if none is waiting. */
MUST_CHECK int boot_release_program(void);

/* Runs each --setup command as a copy of `caller`, then `then` as that. Ends the run if one fails.
 */
void boot_set_up(const struct launch *launch, void (*then)(const struct launch *launch));
/* From now on, the signals that come to the warden are for this process. */
void boot_pass_signals(pid_t pid);

/* As execvp searches: the first that can be executed, else EACCES if any was refused. */
MUST_CHECK int boot_find_program(const char *name, const char *search_path, char path[PATH_MAX]);

/* Needs `caller` to be NULL. Ends the run if it fails. */
void boot_build_tree(const struct launch *launch);

/* Tells the warden of misses that sharing the caller's directory might have prevented. */
void boot_watch_misses(const struct launch *launch);
/* And of the latest others, for a program that has failed. */
void boot_tell_last_misses(void);

/* If `error` is negative, ends the run with a message that the sandbox could not do `step`. */
void boot_check(long error, const char *step, const char *object);
/* Likewise if `block` is NULL. Returns it. */
void *boot_allocated(void *block);
struct text boot_copy_list(const struct launch *launch, struct launch_list list);
