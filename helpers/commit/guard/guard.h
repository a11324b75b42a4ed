/*
 * What a commit leaves alone: hidden files, other mounts, and files that the host would later act
 * on by itself. A set has the final path of everything, so the route by which it came there is
 * moot.
 */
#pragma once

#include "helpers/commit/share/share.h"

/* Gives each such change FATE_HIDDEN or FATE_HELD; and see sources_strand. */
void guard_judge(struct share *share, struct change_set *set);

/* For asking about paths that are not in the set, such as those of an index. */
MUST_CHECK struct guard *guard_new(struct share *share, const struct change_set *set);
void guard_free(struct guard *guard);

/*
 * FATE_OPEN, FATE_HELD or FATE_HIDDEN: what would become of a change that put a file of this mode
 * at `path`, or with 0 removed what is there. `target` is that of a link; if it is NULL, a link is
 * judged by its name alone. The path may be hostile. It is quickest to ask in sorted order.
 */
enum fate guard_fate_of(struct guard *guard, const char *path, mode_t mode, const char *target);
