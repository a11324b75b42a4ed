/*
 * Terminals. Each is the slave side of a pseudo-terminal, with Linux's line discipline. Its far
 * side is a master that a guest holds or, for the console, the caller's own terminal.
 *
 *     far side -> `typed` -> editing, echo, signals -> `input` -> read
 *     far side <- `output` <- newline and tab expansion <- write, echo
 */
#pragma once

#include <asm/termbits.h>
#include <sys/ioctl.h>

#include "base/timer.h"
#include "vfs/io/ring.h"
#include "vfs/tty/terminal.h"

#define TAB_WIDTH        8
#define TTY_INPUT_BYTES  4096
#define TTY_OUTPUT_BYTES (16 * KIB) /* a writer waits once this much is queued */

#define TTY_EOF_MARK 0 /* ends a line in `input`, and is not read */

struct tty;

/* What the far side is told. Only the first is required. */
struct tty_driver {
    void (*output_queued)(struct tty *tty);
    /* A reader wants `len` more bytes than there are; with 0, somebody polls.
     * For a poll, true if some wait. For a reader, 0, or it parks the call. */
    int (*input_wanted)(struct tty *tty, size_t len);
    void (*input_flushed)(struct tty *tty);
    void (*modes_changed)(struct tty *tty);
    void (*foreground_changed)(struct tty *tty);
};

/* Positions count up for ever, and wrap round the buffer: tail <= line_start <= head. */
struct tty_input {
    unsigned char bytes[TTY_INPUT_BYTES];
    bool ends_line[TTY_INPUT_BYTES];
    size_t tail, head;
    size_t line_start; /* of the line being edited */
    nanos last_arrival;
    bool literal_next, erasing;
};

struct tty {
    struct inode inode; /* /dev/pts/N. Its references are the terminal's */
    struct list link;
    unsigned index;
    char name[12]; /* in /dev/pts */
    const struct tty_driver *driver;
    struct wait_queue queue, far_queue;

    struct termios2 modes;
    struct winsize size;
    bool seems_narrower;   /* see tty_ask_redraw */
    struct timer widening; /* holds a reference while it is armed */
    struct ring typed, output;
    struct tty_input input;
    unsigned column, line_column; /* of the cursor, and of the start of the line being edited */
    bool stopped;                 /* by the STOP key */
    bool suspended;               /* by tcflow */
    bool far_side_expands;        /* and so output is passed on as it is */

    pid_t session, foreground; /* 0 if it controls no session; a session holds a reference */
    unsigned slave_count;
    bool slaves_gone, hung_up, locked, exclusive;
    bool packet_mode;
    unsigned char packet_status; /* TIOCPKT_* bits that the master has not read */
};

#define TTY_IFLAG(tty, bits) ((tty)->modes.c_iflag & (bits))
#define TTY_OFLAG(tty, bits) ((tty)->modes.c_oflag & (bits))
#define TTY_LFLAG(tty, bits) ((tty)->modes.c_lflag & (bits))

static inline bool tty_is_canonical(const struct tty *tty)
{
    return TTY_LFLAG(tty, ICANON | EXTPROC) == ICANON;
}

/* The last place in `input` is kept for the end of a line, which makes this -1. */
static inline long tty_input_room(const struct tty *tty)
{
    return TTY_INPUT_BYTES - 1 - (long)(tty->input.head - tty->input.tail);
}

/* A byte of UTF-8 that takes no column of its own. */
static inline bool tty_is_continuation(const struct tty *tty, unsigned char c)
{
    return TTY_IFLAG(tty, IUTF8) && (c & 0xc0) == 0x80;
}

/* devpts.c */

/* Yields a new reference, or -ENOSPC or -ENOMEM. */
MUST_CHECK int tty_new(const struct tty_driver *driver, struct tty **out);
struct tty *tty_of_session(pid_t sid); /* borrowed, or NULL */
/* Opens /dev/pts/N, wherever the caller's root is. */
MUST_CHECK int tty_open_by_name(struct tty *tty, int flags, struct file **out);

/* input.c */

/* Runs as much of `typed` through the line discipline as there is room for. */
void tty_process_typed(struct tty *tty);
/* Adds input that another discipline has processed. In canonical mode it is a whole line. */
void tty_add_input(struct tty *tty, const unsigned char *bytes, size_t len);
void tty_flush_input(struct tty *tty);
void tty_set_modes(struct tty *tty, const struct termios2 *modes);

/* read.c */

MUST_CHECK long tty_read(struct tty *tty, struct io *to, bool nonblocking);
bool tty_readable(struct tty *tty);
size_t tty_input_count(const struct tty *tty); /* as FIONREAD gives it */

/* output.c */

MUST_CHECK long tty_write(struct tty *tty, struct io *from);
bool tty_writable(struct tty *tty);
/* Dropped if there is no room. The far side is not told. */
void tty_echo(struct tty *tty, const void *bytes, size_t len);
void tty_discard_output(struct tty *tty);
void tty_set_flow(struct tty *tty, bool stopped, bool suspended);
/* Tells a master in packet mode. */
void tty_report(struct tty *tty, unsigned set, unsigned clear);

/* job_control.c */

bool tty_controls_caller(const struct tty *tty);
/* Lets the caller go on (0) unless it is a background job: -EIO, or `signal` and -ERESTART_CALL. */
MUST_CHECK int tty_check_foreground(struct tty *tty, int signal);
void tty_signal_foreground(struct tty *tty, int signal);
void tty_resize(struct tty *tty, struct winsize size);
/*
 * The screen has been wiped. Most programs draw it afresh only if its size has changed, so it seems
 * a column narrower until a moment after one has asked.
 */
void tty_ask_redraw(struct tty *tty);
struct winsize tty_tell_size(struct tty *tty);
void tty_take_control(struct tty *tty, struct job_ids *leader);
int tty_make_controlling(struct tty *tty, struct file *file, bool steal); /* as TIOCSCTTY */
void tty_hang_up(struct tty *tty);
/* -ENOTTY if the request is not about job control. */
MUST_CHECK long tty_job_ioctl(struct tty *tty, struct file *file, unsigned request, guest_ptr arg);

/* ioctl.c: the requests that both sides accept. */

MUST_CHECK long tty_ioctl(struct tty *tty, struct file *file, unsigned request, guest_ptr arg);

/* slave.c and master.c */

MUST_CHECK int slave_open(struct tty *tty, struct dentry *dentry, int flags, struct file **out);
MUST_CHECK int master_open(struct dentry *dentry, int flags, struct file **out);
struct tty *master_tty(struct file *file); /* the file has a reference to it */
bool is_master(const struct file *file);
bool tty_has_master(const struct tty *tty);
