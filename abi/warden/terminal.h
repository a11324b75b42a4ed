/*
 * REQUEST_TERMINAL and EVENT_TERMINAL: the caller's terminal.
 *
 * The warden alone reads it and sets its modes, and only while cordon is the foreground job. In
 * place of each standard stream that is the terminal, the sentry starts with an O_PATH descriptor.
 * Its output goes into a pipe, which the warden filters.
 */
#pragma once

#include <asm/termbits.h>
#include <sys/ioctl.h>

#include "base/compiler.h"

#define TERMINAL_READ_MAX 4096

enum terminal_op {
    TERMINAL_OPEN,  /* replies with a struct terminal_state, and a descriptor for output */
    TERMINAL_SET,   /* takes `modes`, which last until the run ends */
    TERMINAL_FLUSH, /* discards what has been typed */
    /*
     * Replies with up to `len` bytes, and with none at the end of file; a `len` of 0 only asks
     * whether there are any. Fails with EAGAIN, and TERMINAL_READY follows; or with EIO, for good.
     */
    TERMINAL_READ,
    /*
     * The guest's job has stopped itself. The caller's does too, if the user has typed Ctrl-Z for
     * that. There is no reply, but TERMINAL_RESUMED follows in either case.
     */
    TERMINAL_SUSPEND,
};

struct terminal_request {
    uint32_t op;
    union {
        uint32_t len;
        uint32_t is_raw; /* to the guest, which may edit lines itself while `modes` are raw */
    };
    struct termios2 modes;
};

struct terminal_state {
    struct termios2 modes;
    struct winsize size;
    bool real;      /* false if --tty has made one out of other streams; it has no modes */
    bool may_block; /* writing the descriptor for output */
};

enum terminal_news {
    TERMINAL_READY,
    TERMINAL_CHANGED, /* `state` is fresh */
    TERMINAL_WIPED,   /* what the guest had drawn is gone */
    TERMINAL_RESUMED, /* the caller's job goes on */
};

struct terminal_event {
    uint32_t news;
    struct terminal_state state;
};
