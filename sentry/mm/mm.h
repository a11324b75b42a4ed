/*
 * An address space. Each is one host process: the host keeps its page tables and its anonymous
 * memory, and munmap, mremap and most of mprotect never reach the sentry. So the list of mappings
 * is the host's, and vma.h is the one way to read it. A `struct mm` holds what that list cannot
 * say: the guest's file behind each host inode, where exec put things, and what is locked.
 *
 * Only a thread of the process can change its mappings, so the sentry does that by orders in a
 * reply. A guest may ignore them, and then misleads only itself.
 */
#pragma once

#include "base/text.h"
#include "loader/program/program.h"
#include "sentry/mm/mapped_files.h"
#include "sentry/platform/host.h"

#define STACK_MAP_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK)

/* Where exec put things, for /proc. */
struct image_layout {
    uint64_t code_start, code_end, brk_start, stack_bottom;
    struct stack_layout stack;
};

struct mm {
    struct host_process host;
    struct image_layout layout;
    struct mapped_files files;
    struct text locked; /* the ranges of locked.c */

    struct call checking, remapping; /* of mapped_files.c and remap.c */
    nanos born;
    nanos mapped_at, locked_at; /* last; a list of the host's that is older may lack that */
    nanos measured_at;
    uint64_t anon_kib; /* as it was then */
    unsigned users;    /* guest processes: several after vfork */
    /* Whose CPU time this is, and who inherits it if that process has been waited for. */
    pid_t owner, heir;
    struct usage reported;     /* so that neither share of the time ever goes back */
    struct process *last_user; /* becomes a zombie when the host process has gone */
};

#define mm_for_each(item) list_for_each(item, &host_processes, struct mm, host.link)

static inline struct mm *mm_of(const struct host_process *process)
{
    return container_of(process, struct mm, host);
}

/* An empty one for exec, or with `parent`, a copy for fork. It has no thread yet. May be NULL. */
MUST_CHECK struct mm *mm_new(const struct mm *parent);
/* Once the host has reaped its process, or if there never was one. */
void mm_free(struct mm *mm);

/* Each returns the count before the first fault. */
MUST_CHECK size_t mm_read(const struct mm *mm, void *dst, guest_ptr src, size_t len);
MUST_CHECK size_t mm_write(const struct mm *mm, guest_ptr dst, const void *src, size_t len);

/* Stores to a mapping go unseen. Sets the times of the files in a range that may have had some. */
void mm_note_stores(const struct mm *mm, uint64_t start, uint64_t end);

/*
 * Adds the orders for one mapping to the reply of `host`, with the file's rewritten pages in place
 * of its own where that can be done. `file` is NULL for anonymous memory. May park the call.
 */
MUST_CHECK int mm_order_map(struct host_thread *host, struct order map, struct file *file);

/*
 * The last step of a handler: has the stub map a file as mmap(2) would, or make a host call that
 * the guest's filter allows. Return the result, which the host's then replaces.
 */
MUST_CHECK long mm_map(struct host_thread *host, uint64_t address, uint64_t len, int prot,
                       int flags, struct file *file, uint64_t offset);
MUST_CHECK long mm_host_call(struct host_thread *host, int nr, uint64_t a0, uint64_t a1,
                             uint64_t a2);

/* Has the stub extend the main stack to `size`, if it is smaller. */
void mm_grow_stack(struct host_thread *host, uint64_t size);
