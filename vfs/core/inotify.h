/* inotify: what the guest does to files. A file system may report what the host does. */
#pragma once

#include "vfs/core/dentry.h"

MUST_CHECK int inotify_open(int flags, struct file **out);
bool file_is_inotify(const struct file *file);
/* Returns the watch descriptor. */
MUST_CHECK int inotify_watch(struct file *file, struct dentry *dentry, uint32_t mask);
MUST_CHECK int inotify_unwatch(struct file *file, int wd);

/* Tells the watchers of a file, and those of its directory. */
void inotify_report(const struct dentry *dentry, uint32_t event);
/* Tells only the first, or only the second. With no `name`, the two are the same. */
void inotify_report_self(struct inode *inode, uint32_t event);
void inotify_report_name(struct inode *dir, const char *name, mode_t type, uint32_t event,
                         uint32_t cookie);
/* Ends the watches of an inode, if it has neither a name nor an open file left. */
void inotify_report_if_gone(struct inode *inode);
/* Would using this file be reported to anyone? */
bool inotify_watching(const struct dentry *dentry);
