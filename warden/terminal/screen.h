/* One of the caller's terminals, as a place for a guest's output. All of that goes through here. */
#pragma once

#include "base/host/helper.h"
#include "base/host/terminal.h"
#include "warden/terminal/replies.h"

/* The warden's end of cordon-terminal, which alone looks into the output. Zero it. */
struct filter {
    struct terminal_debt debt;
    struct terminal_use use;
    struct terminal_picture picture;
    struct helper helper;
    int socket;
    bool is_used;
};

/* Optional: a filter that is started early is ready by the time that there is output. */
void filter_start(struct filter *filter);
/*
 * Appends what may pass to `out`, after whatever turns the guest's switches on or off to match
 * `attached` and `use`. If the helper fails, so does `out`.
 */
void filter_run(struct filter *filter, bool attached, const char *bytes, size_t len,
                struct text *out);
void filter_stop(struct filter *filter);

struct screen {
    int fd;          /* ours, to poll for room */
    bool shared;     /* its description is the caller's, and may block */
    bool answerable; /* a guest reads this terminal, so it may be asked things */
    struct filter filter;
    struct reply_scanner scanner;
    struct text pending; /* filtered */
    size_t sent;
    bool given_up;       /* waiting for room, since the last byte that went */
    struct text replies; /* that were taken from the shell, and that the guest is still to read */
};

/* For the terminal that `fd` can write. 0 or -errno. */
MUST_CHECK int screen_open(struct screen *screen, int fd, bool answerable);

/* Filters a guest's output, and queues what is left of it. */
void screen_add(struct screen *screen, const void *bytes, size_t len);
bool screen_is_behind(const struct screen *screen);
/* Writes what there is room for. 0, -EAGAIN if some is left, or the terminal's error. */
MUST_CHECK int screen_send(struct screen *screen);
/* Waits until it is all written, as write_patiently does. 0 or -errno. */
int screen_flush(struct screen *screen);

/* To be told of every byte that is read from the terminal for a guest. */
void screen_note_input(struct screen *screen, const char *bytes, size_t len);

/*
 * Undoes the guest's modes, or sets them again. For the shell, it also takes what the terminal owes
 * out of its input. True if the guest is back, and must draw its screen again.
 */
bool screen_hand_over(struct screen *screen, enum terminal_holder holder);
/* Would a message of ours spoil what a program has drawn? */
bool screen_is_taken(const struct screen *screen);
/* Moves up to `len` bytes out of `replies`, and returns their count. */
size_t screen_take_replies(struct screen *screen, char *bytes, size_t len);
