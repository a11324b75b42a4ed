/* cordon's own lines on stderr. Each gets "cordon: " and a newline; control bytes are escaped. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

/* How this process has them written. Any function may be NULL. */
extern struct messaging {
    bool quiet; /* there are no notices */
    /* What to put before a complaint, to say where its cause was written. */
    const char *(*locate)(const char *message);
    /* Sees each line first, without the prefix, and returns true to keep it off stderr. */
    bool (*divert)(const char *text, bool is_notice);
    /* Writes what must reach stderr before a message. If it fails, that waits. */
    bool (*catch_up)(void);
    /* Asked after that: would a message spoil what is on the screen? It then waits. */
    bool (*must_wait)(void);
    /*
     * A guest can fill stderr. While a write is held up, the first is called every few milliseconds
     * and may give it up; the second follows.
     */
    bool (*keep_waiting)(void);
    void (*done_waiting)(void);
} messaging;

/* Says why something failed, and returns `error`: -errno, or an exit status. */
PRINTF(2, 3) int complain(int error, const char *format, ...);
/* The same, with ": " and the text of -errno added. */
PRINTF(2, 3) int complain_errno(int error, const char *format, ...);
/* Something that the user may want to know. */
PRINTF(1, 2) void notice(const char *format, ...);

/* Keeps messages back while a prompt is on the screen. Past 1 MiB, the rest are only counted. */
void message_hold(bool hold);
/* Writes those that have waited, unless they still must. */
void message_flush(void);

/* The length of the well-formed, printable UTF-8 character at `text`, or 0. */
size_t printable_len(const uint8_t *text, size_t left);
/* Appends those, and tabs, as they are; and any other byte as \xNN. */
void text_append_printable(struct text *out, const char *text, size_t len);

/* Writes whole lines from the sentry, such as a trace, with no prefix. */
void message_relay(const char *lines, size_t len);

/* Writes to another stream as to a full stderr. 0, or -errno: -ETIMEDOUT if it was given up. */
int write_patiently(int fd, const char *bytes, size_t len);
/* Fills `bytes` from a helper's socket in that way. False if that ended, or was given up. */
MUST_CHECK bool receive_patiently(int socket, void *bytes, size_t len);
/* One write, which a stream with no room holds up for only a moment. The count, or -1 and errno. */
ssize_t write_briefly(int fd, const void *bytes, size_t len);
