/*
 * Which of the host's files the guest may not read, and what it reads in their place.
 *
 * A directory is judged by its name, when it is looked up. So is a file whose name gives cause; any
 * other when the guest first asks to read or write it, and again whenever the host has changed it.
 * Then one of three things is true of a file:
 *
 * - It is shown.
 * - It is secret: withheld under whatever name, and left out of listings, so that programs which
 *   walk a tree do not trip over it. It stays so.
 * - It has a stand-in, which is what git has committed there, or git's configuration without its
 *   tokens. That lies in memory as a copy would, yet is no change.
 *
 * The warden is told of each file that the guest does not see as it is, and writes nothing there.
 * Whatever fails, for want of memory or otherwise, leaves a file unread.
 */
#pragma once

#include "vfs/overlay/hooks.h"

/* An overlay is given these before it makes the top of a share that has secrets. */
extern const struct hiding_ops secrecy_ops;

/* `top` is about to be mounted or grafted, and has `mount->secrets`. 0 or -ENOMEM. */
MUST_CHECK int secrecy_mount(struct node *top, const struct host_mount *mount);
/* All are in place, so --hide can reach from one share to the top of another. */
void secrecy_settle(void);
