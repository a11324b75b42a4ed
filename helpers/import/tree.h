/*
 * The tree that layers are applied to, in the parser's memory, and its index. Paths are resolved in
 * it alone, so no link can lead anywhere else. Any failure refuses the import.
 */
#pragma once

#include "abi/stored/pack.h"
#include "helpers/import/parser.h"

/* A whiteout removes only what was there before the latest call of this. */
void tree_begin_layer(void);
/* Nothing is to show from beneath the pack. */
void tree_hide_base(void);
void tree_add_setting(enum pack_setting setting, const char *value);

struct spot {
    const char *path; /* for messages */
    struct node *dir;
    char name[NAME_MAX + 1]; /* empty for the root itself */
};

/* Makes the parents that are missing. */
struct spot tree_locate(const char *path);

/* Replaces what is there, but keeps a directory's contents. Returns the inode's number. */
uint32_t tree_put(const struct spot *spot, const struct pack_inode *inode, const char *target);
void tree_link(const struct spot *spot, const char *first_path);
/* These act on the spot's directory. */
void tree_white_out(const struct spot *spot);
void tree_make_opaque(const struct spot *spot);

/* Sends the index, and drops the files that it no longer names. */
void tree_write_index(void);
