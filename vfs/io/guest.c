/*
 * A copy that fits one of the call's windows is a memcpy in the mailbox. Any other is a host call,
 * after which no window that it overlaps is used again, so the two views never disagree.
 */
#include "vfs/io/guest.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

static struct guest_memory *selected;

struct guest_memory *guest_select(struct guest_memory *memory)
{
    struct guest_memory *previous = selected;
    selected = memory;
    return previous;
}

void guest_open_windows(struct guest_memory *memory)
{
    uint32_t count = LOAD_SHARED(memory->mailbox->window_count);
    memory->bounce = memory->mailbox->bounce;
    memory->window_count = MIN(count, WINDOW_MAX);
    memcpy(memory->windows, memory->mailbox->windows, memory->window_count * sizeof(struct window));
    COMPILER_BARRIER();
    for (unsigned i = 0; i < memory->window_count; i++) {
        struct window *window = &memory->windows[i];
        size_t end = window->offset == BOUNCE_BYTES && memory->large_bounce
                         ? BOUNCE_BYTES + LARGE_BOUNCE_BYTES
                         : BOUNCE_BYTES;
        if (window->offset > end || window->len > end - window->offset)
            *window = (struct window){0};
        window->dirty_start = window->dirty_end = 0;
    }
}

void guest_close_windows(struct guest_memory *memory)
{
    for (unsigned i = 0; i < memory->window_count; i++) {
        memory->mailbox->windows[i].dirty_start = memory->windows[i].dirty_start;
        memory->mailbox->windows[i].dirty_end = memory->windows[i].dirty_end;
    }
    memory->window_count = 0;
}

static size_t host_copy(void *local, uint64_t address, size_t len, bool writing)
{
    if (!selected->host_pid)
        return 0;
    selected->wants_large_bounce |= !writing && len > BOUNCE_BYTES && len <= LARGE_BOUNCE_BYTES;
    struct iovec here = {.iov_base = local, .iov_len = len};
    struct iovec there = {.iov_base = (void *)address, .iov_len = len};
    ssize_t count = writing ? process_vm_writev(selected->host_pid, &here, 1, &there, 1, 0)
                            : process_vm_readv(selected->host_pid, &here, 1, &there, 1, 0);
    return count < 0 ? 0 : (size_t)count;
}

static char *window_bytes(const struct window *window, size_t at)
{
    bool in_large_bounce = selected->large_bounce && window->offset == BOUNCE_BYTES;
    return (in_large_bounce ? selected->large_bounce : selected->bounce + window->offset) + at;
}

static bool overlaps(const struct window *window, uint64_t address, size_t len)
{
    return address - window->address < window->len || window->address - address < len;
}

/* The window that holds all of the range, if no other holds any of it. */
static struct window *find_window(uint64_t address, size_t len)
{
    struct window *found = NULL;
    for (unsigned i = 0; i < selected->window_count; i++) {
        struct window *window = &selected->windows[i];
        if (!window->len || !overlaps(window, address, len))
            continue;
        uint64_t at = address - window->address;
        if (found || at > window->len || len > window->len - at)
            return NULL;
        found = window;
    }
    return found;
}

static size_t copy_directly(void *local, uint64_t address, size_t len, bool writing)
{
    for (unsigned i = 0; i < selected->window_count; i++) {
        struct window *window = &selected->windows[i];
        if (!overlaps(window, address, len))
            continue;
        if (window->dirty_end > window->dirty_start)
            host_copy(window_bytes(window, window->dirty_start),
                      window->address + window->dirty_start,
                      window->dirty_end - window->dirty_start, true);
        *window = (struct window){0};
    }
    return host_copy(local, address, len, writing);
}

size_t copy_in_some(void *dst, guest_ptr src, size_t len)
{
    if (!selected || !len)
        return 0;
    struct window *window = find_window(src.raw, len);
    if (!window || !window->readable)
        return copy_directly(dst, src.raw, len, false);
    memcpy(dst, window_bytes(window, src.raw - window->address), len);
    COMPILER_BARRIER();
    return len;
}

/* The stub copies one range back, so the bytes between two writes must be the guest's own. */
static bool mark_dirty(struct window *window, uint32_t start, uint32_t end)
{
    if (window->dirty_end > window->dirty_start) {
        if (!window->readable && (start > window->dirty_end || end < window->dirty_start))
            return false;
        start = MIN(start, window->dirty_start);
        end = MAX(end, window->dirty_end);
    }
    window->dirty_start = start;
    window->dirty_end = end;
    return true;
}

size_t copy_out_some(guest_ptr dst, const void *src, size_t len)
{
    if (!selected || !len)
        return 0;
    struct window *window = find_window(dst.raw, len);
    uint32_t at = window ? dst.raw - window->address : 0;
    if (!window || !window->writable || !mark_dirty(window, at, at + len))
        return copy_directly((void *)src, dst.raw, len, true);
    memcpy(window_bytes(window, at), src, len);
    return len;
}

const void *guest_written(guest_ptr dst, size_t *len)
{
    const struct window *window = selected ? find_window(dst.raw, 1) : NULL;
    if (!window || window->address != dst.raw || window->dirty_start || !window->dirty_end)
        return NULL;
    *len = window->dirty_end;
    return window_bytes(window, 0);
}

const void *guest_mirrored(guest_ptr src, size_t len)
{
    const struct window *window = selected ? find_window(src.raw, len) : NULL;
    return window && window->readable ? window_bytes(window, src.raw - window->address) : NULL;
}

int copy_in(void *dst, guest_ptr src, size_t len)
{
    return copy_in_some(dst, src, len) == len ? 0 : -EFAULT;
}

int copy_out(guest_ptr dst, const void *src, size_t len)
{
    return copy_out_some(dst, src, len) == len ? 0 : -EFAULT;
}

int copy_extensible_in(void *dst, size_t size, size_t min, guest_ptr src, size_t given)
{
    char bytes[PAGE_BYTES] = {0};
    if (given < min)
        return -EINVAL;
    if (given > sizeof bytes)
        return -E2BIG;
    if (copy_in(bytes, src, given))
        return -EFAULT;
    memcpy(dst, bytes, size);
    for (size_t i = size; i < given; i++) {
        if (bytes[i])
            return -E2BIG;
    }
    return 0;
}

long copy_string_in(char *dst, guest_ptr src, size_t size)
{
    for (size_t done = 0; done < size;) {
        /* Fetch the rest of its window, or else a modest piece. */
        const struct window *window = selected ? find_window(src.raw + done, 1) : NULL;
        size_t piece = window && window->readable ? window->address + window->len - (src.raw + done)
                                                  : MAX(done, 256);
        size_t count = copy_in_some(dst + done, guest_offset(src, done), MIN(piece, size - done));
        if (!count)
            return -EFAULT;
        const char *end = memchr(dst + done, '\0', count);
        if (end)
            return end - dst;
        done += count;
    }
    return -ENAMETOOLONG;
}
