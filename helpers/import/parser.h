/*
 * The parser's side of protocol.h. It lives for one import, so it frees little. It has no stderr,
 * and so a `refuse` of its own, which tells the keeper.
 */
#pragma once

#include <errno.h>

#include "helpers/archive/blob.h"
#include "helpers/import/protocol.h"

/* parser.c */
void parser_tell(enum import_message type, uint64_t number, const void *payload, size_t len);
void parser_write(uint64_t offset, const void *bytes, size_t len);
/* IMPORT_OPEN or IMPORT_SCRATCH. Yields a descriptor, or -errno. */
MUST_CHECK int parser_ask(enum import_message type, const char *path);
void parser_begin_step(const char *step);
/* stream_open, for one whose progress is shown. */
struct stream *parser_open_stream(const struct blob *blob);

/* image.c: finds the image in a `docker save` archive or an OCI layout, and applies it to the tree.
 */
void image_unpack(const struct import *import);

/* layer.c: applies one layer. `diff_id` is the digest of the uncompressed archive, or NULL. */
void layer_unpack(struct blob *blob, const struct digest *diff_id);

/* members.c */
void members_open(const struct import *import);
/* False if there is none. */
MUST_CHECK bool member_find(const char *path, struct blob *out);
void member_close(const struct blob *member);
