#include "netstack-shim/core/control.h"

#include <errno.h>

int control_next(struct cursor *items, struct control_item *out)
{
    struct cmsghdr header;
    if (cursor_left(items) < sizeof header)
        return 0;
    cursor_copy(items, &header, sizeof header);
    if (header.cmsg_len < sizeof header)
        return -EINVAL;

    *out = (struct control_item){header.cmsg_level, header.cmsg_type,
                                 cursor_split(items, header.cmsg_len - sizeof header)};
    if (items->failed)
        return -EINVAL;
    cursor_take(items, MIN(CMSG_ALIGN(header.cmsg_len) - header.cmsg_len, cursor_left(items)));
    return 1;
}

static size_t room_left(const struct message *message)
{
    return message->control_room - message->control.len;
}

size_t control_space(const struct message *message)
{
    return MAX(room_left(message), sizeof(struct cmsghdr)) - sizeof(struct cmsghdr);
}

void control_put(struct message *message, int level, int type, const void *data, size_t len)
{
    static const char padding[sizeof(size_t)];

    if (room_left(message) < CMSG_LEN(len))
        message->result_flags |= MSG_CTRUNC;
    if (room_left(message) < sizeof(struct cmsghdr))
        return;

    len = MIN(len, control_space(message));
    struct cmsghdr header = {.cmsg_len = CMSG_LEN(len), .cmsg_level = level, .cmsg_type = type};
    text_append(&message->control, &header, sizeof header);
    text_append(&message->control, data, len);
    text_append(&message->control, padding, MIN(CMSG_ALIGN(len) - len, room_left(message)));
}
