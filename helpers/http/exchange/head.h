/*
 * The fields of a request, a response or trailers, for either version of HTTP. The first line is
 * kept as HTTP/2 keeps it, in fields such as ":method". Names are compared in either case.
 */
#pragma once

#include <string.h>

#include "base/text.h"

/* All zeroes is empty. */
struct head {
    struct text text; /* each name and each value, with its NUL */
    bool is_too_large;
};

static inline const char *field_value(const char *name)
{
    return name + strlen(name) + 1;
}

/* The name of the field after this one, or of the first for NULL; NULL at the end. */
const char *head_next(const struct head *head, const char *name);
#define head_for_each(name, head) for (const char *name = NULL; ((name) = head_next(head, name));)

/* Adds to a name or a value that the peer is sending, within HTTP_HEAD_MAX. */
void head_extend(struct head *head, const void *bytes, size_t len);
void head_end_string(struct head *head);

/* The value of the first that has this name, or NULL. Any change may move it. */
const char *head_get(const struct head *head, const char *name);
size_t head_count(const struct head *head, const char *name);
/* Does any with this name have `token` in its list? */
bool head_lists(const struct head *head, const char *name, const char *token);

/* Leaves one field of this name, where the first was or else last; or for NULL, none. */
void head_set(struct head *head, const char *name, const char *value);
void head_add(struct head *head, const char *name, const char *value);
void head_release(struct head *head);

/* It was too large, or there was no memory for it. */
static inline bool head_failed(const struct head *head)
{
    return head->is_too_large || head->text.failed;
}

/* Does `name` match one of `globs`, which end in NULL? */
bool name_is_among(const char *name, const char *const *globs);
