/*
 * Which host file a node stands for, while the host and the guest both change names.
 *
 * The model is one file system that both use. A name that the guest has left alone means whatever
 * the host has there now. But a file that is in use, or that the guest has given a name of its own,
 * is one inode for good. And once the guest has taken a name away, what the host does under that
 * name would on Linux reach some other file, so the guest's is frozen.
 */
#pragma once

#include "vfs/overlay/node.h"

/* Bracket each use that outlasts a call: an open file, a mapping, a program, a working directory.
 */
void identity_hold(struct node *node);
void identity_unhold(struct node *node);
/* Makes `host` the node's place, and takes over the reference to it. */
void identity_set_host(struct node *node, struct host_file *host);
/* The node is about to be freed. */
void identity_release(struct node *node);

/* Each comes after the guest has done so to `entry`. */
void identity_on_link(struct dentry *entry);
void identity_on_unlink(struct dentry *entry);
void identity_on_move(struct dentry *entry);
/* The host has `entry` as the guest does. If it has the directories above too, follows it again. */
void identity_settle(struct dentry *entry);

/* Is its path the host's own name for it? */
bool identity_is_in_place(const struct dentry *entry);
/* Does the entry stay, though the host no longer has its file under that name? */
bool identity_outlives_name(const struct dentry *entry);
/* Is it where the host has its file? */
bool identity_is_at_origin(const struct dentry *entry);
