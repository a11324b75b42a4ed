/* Tells what a terminal sends by itself from what the user types. It does no input or output. */
#pragma once

#include "abi/helpers/terminal.h"
#include "base/text.h"

/* All zeroes is a terminal that has sent nothing. */
struct reply_scanner {
    char held[SEQUENCE_MAX]; /* a sequence that is not yet whole; of a long one, the start */
    size_t len;
    size_t given; /* how much of that the guest has read */
    bool after_escape;
};

struct sorted_input {
    struct text typed, replies; /* reports of the mouse and the like are in neither */
    size_t last_reply;          /* its offset */
};

/* Takes the replies in `bytes` off the debt. With no `sorted`, these are bytes that a guest read.
 */
void replies_scan(struct reply_scanner *scanner, struct terminal_debt *debt, const char *bytes,
                  size_t len, struct sorted_input *sorted);
/* No more is coming. A lone ESC that is held was a key; the start of a sequence is dropped. */
void replies_end(struct reply_scanner *scanner, struct sorted_input *sorted);
