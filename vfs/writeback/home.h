/*
 * What a home needs beyond any other share that is written through, since other runs keep their
 * databases in it too. sentry/writeback/arbiter.c has the theory.
 */
#pragma once

#include "vfs/writeback/writeback.h"

/* Comes before a name in `dir` changes, and `moved` with it unless that is NULL. 0 or a wait. */
MUST_CHECK int home_names_begin(struct dentry *dir, struct dentry *moved);
/* As writeback_differs, but it looks whether a mapped file has in fact been stored to. */
bool home_has_news(struct dentry *entry);

/* Has the host failed to take a change, for want of room or the like? */
bool home_is_behind(struct overlay *home);
/*
 * From now on the guest sees all that the host has, but in the files that it has changed since they
 * were last sent. While a set is being sent, mappings follow when that is done. 0 or -errno.
 */
MUST_CHECK int home_catch_up(struct overlay *home);
