/*
 * The bytes of a regular file, wherever they are: on the host, in blocks, or in a memfd. Nothing
 * else changes a file's bytes or its size, and only placement.h moves them.
 *
 * Seals, limits and times are the caller's business.
 */
#pragma once

#include "vfs/overlay/node.h"

/* Of a file that is not copied: the user may be writing it at this moment. */
bool contents_are_live(const struct node *node);
/* At open: makes sure that the host's file can be read, and catches up with it. */
MUST_CHECK int contents_open(struct node *node);
/* Takes the size and times from what was last seen of the host's file. */
void contents_follow_host(struct node *node);
/* Copies up to `keep` bytes of the host's file. It must come before any change. */
MUST_CHECK int contents_copy_up(struct node *node, off_t keep);
/* The host has all of the file, and supplies its bytes from now on. */
void contents_shed(struct node *node);

MUST_CHECK long contents_read(struct node *node, struct io *to, off_t offset);
MUST_CHECK long contents_write(struct node *node, struct io *from, off_t offset, size_t len);
MUST_CHECK int contents_resize(struct node *node, off_t size);
/* Neither of these changes the size. */
MUST_CHECK int contents_reserve(struct node *node, off_t start, off_t end);
MUST_CHECK int contents_punch(struct node *node, off_t start, off_t end);
/* `whence` is SEEK_DATA or SEEK_HOLE. */
MUST_CHECK off_t contents_seek(struct node *node, off_t offset, int whence);
blkcnt_t contents_sectors(const struct node *node);

MUST_CHECK int contents_backing(struct node *node, struct backing *out);
MUST_CHECK int contents_seal(struct node *node, unsigned seals);

void contents_count_mapping(struct node *node, int delta);
void contents_release(struct node *node);
