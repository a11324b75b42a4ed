/* Control messages, in the guest's layout. */
#pragma once

#include "base/cursor.h"
#include "netstack-shim/core/socket.h"

struct control_item {
    int level, type;
    struct cursor data;
};

static inline struct cursor control_items(const struct message *message)
{
    return cursor_over(message->control.data, message->control.len);
}

/* 1 with the next item, 0 at the end, or -EINVAL. */
MUST_CHECK int control_next(struct cursor *items, struct control_item *out);

/* Adds as much of an item as fits to a received message, and notes any truncation. */
void control_put(struct message *message, int level, int type, const void *data, size_t len);
/* How many bytes of data one more item could have. */
size_t control_space(const struct message *message);
