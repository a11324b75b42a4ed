/* Reads one HTTP/1 message with http-parser, and refuses what that lets pass and it should not. */
#pragma once

#include <http_parser.h>

#include "helpers/http/exchange/message.h"

enum reading {
    READ_MORE, /* nothing is wrong so far */
    READ_DONE,
    READ_MALFORMED,
    READ_AMBIGUOUS, /* in where its body ends */
    READ_TOO_LARGE,
};

/* Zero it for each message, and set `message`. */
struct reader {
    struct message *message;
    bool drops_body;
    bool answers_head, answers_connect; /* the method of a response's request */

    /* Once it has the head. That has a ":version", and a response's a ":reason". */
    bool has_head, is_chunked, is_done;
    unsigned status;

    /* Private. */
    http_parser parser;
    size_t searched;
    enum {
        IN_NOTHING,
        IN_NAME,
        IN_VALUE
    } place;
    bool is_response, is_malformed;
};

/* Each sets `*used` to how many of the bytes it has taken. A head is taken only when it is whole.
 */
enum reading read_request(struct reader *reader, const struct queue *in, size_t *used);
enum reading read_response(struct reader *reader, const struct queue *in, size_t *used);
/* Adds to the message's body and its trailers. */
enum reading read_body(struct reader *reader, const struct queue *in, size_t *used);
/* The stream has ended. Was that the end of the body? */
bool read_end(struct reader *reader);
