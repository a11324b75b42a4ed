/*
 * The warden waits for each answer, which takes microseconds, so that output, messages and changes
 * of mode keep their order. The helper may have been broken into: its answer is bounded, and a wait
 * that drags on is treated like one for a full stderr.
 */
#include "warden/terminal/screen.h"

#include <unistd.h>

#include "base/envelope.h"
#include "base/host/message.h"

static const char *const args[] = {"cordon-terminal", NULL};

void filter_start(struct filter *filter)
{
    if (filter->helper.args)
        return;
    filter->helper.args = args;
    filter->socket = helper_connect(&filter->helper, SOCK_STREAM, -1);
}

void filter_stop(struct filter *filter)
{
    if (filter->helper.pid) {
        helper_stop(&filter->helper);
        close(filter->socket);
    }
    *filter = (struct filter){filter->debt, .helper.args = args};
}

static bool exchange(struct filter *filter, bool attached, const char *bytes, size_t len,
                     struct text *out)
{
    static char filtered[FILTER_OUTPUT_MAX];
    struct filter_message message = {filter->debt, len, locale_is_eight_bit(), attached,
                                     .use = filter->use};
    const struct iovec parts[] = {{&message, sizeof message}, {(char *)bytes, len}};

    filter->is_used = true;
    if (envelope_send(filter->socket, parts, ARRAY_SIZE(parts), -1, MSG_DONTWAIT) ||
        !receive_patiently(filter->socket, &message, sizeof message) ||
        message.len > sizeof filtered || !receive_patiently(filter->socket, filtered, message.len))
        return false;
    filter->debt = message.debt;
    filter->picture = message.picture;
    text_append(out, filtered, message.len);
    return true;
}

void filter_run(struct filter *filter, bool attached, const char *bytes, size_t len,
                struct text *out)
{
    if (!len && !filter->is_used)
        return;
    filter_start(filter);
    do {
        size_t part = MIN(len, FILTER_INPUT_MAX);

        if (!filter->helper.pid) {
            out->failed = true;
        } else if (!exchange(filter, attached, bytes, part, out)) {
            filter_stop(filter);
            out->failed = true;
            complain(0, "cordon-terminal failed, so the rest of the output is not shown");
        }
        bytes += part;
        len -= part;
    } while (len);
}
