/*
 * Access to the memory of the guest whose call is being served. guest.c alone touches guest bytes.
 * Copy once, then check the copy: another thread can rewrite the original.
 */
#pragma once

#include <sys/types.h>

#include "abi/guest/mailbox.h"

/* A struct, so that it cannot be dereferenced by mistake. */
typedef struct {
    uint64_t raw;
} guest_ptr;

static inline guest_ptr guest_offset(guest_ptr base, uint64_t bytes)
{
    return (guest_ptr){base.raw + bytes};
}

/* Is the range below the kernel's half of the address space? Linux asks before it transfers. */
static inline bool guest_range_valid(guest_ptr base, uint64_t len)
{
    return len <= GUEST_ADDRESS_END && base.raw <= GUEST_ADDRESS_END - len;
}

/* Each returns 0 or -EFAULT. */
MUST_CHECK int copy_in(void *dst, guest_ptr src, size_t len);
MUST_CHECK int copy_out(guest_ptr dst, const void *src, size_t len);

MUST_CHECK static inline int copy_out_int(guest_ptr dst, int value)
{
    return copy_out(dst, &value, sizeof value);
}

/* The same for an argument that may be a null pointer, with which they do nothing. */
MUST_CHECK static inline int copy_optional_in(void *dst, guest_ptr src, size_t len)
{
    return src.raw ? copy_in(dst, src, len) : 0;
}

MUST_CHECK static inline int copy_optional_out(guest_ptr dst, const void *src, size_t len)
{
    return dst.raw ? copy_out(dst, src, len) : 0;
}

/* For a struct that may grow: the guest's is `given` bytes, and any beyond `size` must be zero. */
MUST_CHECK int copy_extensible_in(void *dst, size_t size, size_t min, guest_ptr src, size_t given);

/* Each returns how many bytes it copied before the first fault. */
MUST_CHECK size_t copy_in_some(void *dst, guest_ptr src, size_t len);
MUST_CHECK size_t copy_out_some(guest_ptr dst, const void *src, size_t len);

/* Returns the string's length, -EFAULT, or -ENAMETOOLONG if it and its NUL exceed `size`. */
MUST_CHECK long copy_string_in(char *dst, guest_ptr src, size_t size);

/* The mailbox's copy of the range, or NULL. It can still change, so it is only for passing on. */
const void *guest_mirrored(guest_ptr src, size_t len);

/* What the call has written at `dst`, if all of that is still in the mailbox; or NULL. */
const void *guest_written(guest_ptr dst, size_t *len);

/* A guest thread's view of its memory, with the pieces that its stub put in the mailbox. */
struct guest_memory {
    pid_t host_pid; /* 0: nothing but the windows */
    struct mailbox *mailbox;
    char *bounce;       /* what the windows' offsets are from */
    char *large_bounce; /* in the arena, or NULL */
    bool wants_large_bounce;
    unsigned window_count;
    struct window windows[WINDOW_MAX]; /* checked copies */
};

/* Takes, and checks, the windows of the call that the mailbox holds. */
void guest_open_windows(struct guest_memory *memory);
/* Tells the stub which bytes to copy back, and forgets the windows. */
void guest_close_windows(struct guest_memory *memory);

/* Directs the copies above to `memory` (NULL: they all fault). Returns the previous choice. */
struct guest_memory *guest_select(struct guest_memory *memory);
