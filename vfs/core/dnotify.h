/* F_NOTIFY, which came before inotify: a signal when something happens in an open directory. */
#pragma once

#include "vfs/core/inode.h"

/* Adds the DN_* events to those that the file waits for; with none, it waits no longer. */
MUST_CHECK int dnotify_set(struct file *file, int fd, unsigned events);
void dnotify_report(const struct inode *dir, unsigned event);
