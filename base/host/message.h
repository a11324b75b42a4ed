/* cordon's own lines on stderr. Each gets "cordon: " and a newline; control bytes are escaped. */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

/* Says why something failed, and returns `error`: -errno, or an exit status. */
PRINTF(2, 3) int complain(int error, const char *format, ...);
/* The same, with ": " and the text of -errno added. */
PRINTF(2, 3) int complain_errno(int error, const char *format, ...);

/* `locate` returns what to put before a complaint, to say where its cause was written. */
void message_on_complaint(const char *(*locate)(const char *message));

/* `divert` sees each line first, without the prefix, and returns true to keep it off stderr. */
void message_divert(bool (*divert)(const char *text, bool is_notice));

/* Something that the user may want to know. -q silences it. */
PRINTF(1, 2) void notice(const char *format, ...);
void notices_silence(void);

/* `catch_up` writes what must reach stderr before a message. If it fails, that is dropped. */
void message_after(bool (*catch_up)(void));

/* Keeps messages back while a prompt is on the screen. Past 1 MiB of them, the rest are dropped. */
void message_hold(bool hold);

/* The length of the well-formed, printable UTF-8 character at `text`, or 0. */
size_t printable_len(const uint8_t *text, size_t left);

/* Writes whole lines from the sentry, such as a trace, with no prefix. */
void message_relay(const char *lines, size_t len);

/*
 * A guest can fill stderr. While a write is held up, `keep_waiting` is called every few
 * milliseconds and may give it up; `done_waiting` follows.
 */
void message_on_stall(bool (*keep_waiting)(void), void (*done_waiting)(void));
/* Writes to another stream in that way. 0, or -errno: -ETIMEDOUT if it was given up. */
int write_patiently(int fd, const char *bytes, size_t len);
/* Fills `bytes` from a helper's socket in that way. False if that ended, or was given up. */
MUST_CHECK bool receive_patiently(int socket, void *bytes, size_t len);
/* One write, which a stream with no room holds up for only a moment. The count, or -1 and errno. */
ssize_t write_briefly(int fd, const void *bytes, size_t len);
