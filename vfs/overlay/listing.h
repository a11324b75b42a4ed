/* The order of a directory's entries, for the files that implement directory.h. */
#pragma once

#include "vfs/overlay/directory.h"

RB_PROTOTYPE(entry_tree, dentry, by_position, compare_positions)

static inline struct directory *directory_of(const struct dentry *dir)
{
    return &container_of(dir->inode, struct node, inode)->directory;
}

/* Otherwise it is a whiteout, or remembers that the host lacks the name. Those come first. */
static inline bool entry_exists(const struct dentry *entry)
{
    return entry->inode || entry->listed_type;
}

/* Puts it in its parent. A `position` of 0 gives it one that no listing under way will meet. */
void entry_attach(struct dentry *entry, off_t position);
/* The host has just listed it. */
void entry_move_to_end(struct dentry *entry);
/* Frees the entry, unless the caller has a reference to it. */
void entry_detach(struct dentry *entry);
/* Lets one that was held for a listing be idle again, and so be pruned in its turn. */
void entry_unspare(struct dentry *entry);
