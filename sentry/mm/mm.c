#include "sentry/mm/mm.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/call.h"
#include "base/heap.h"
#include "loader/program/patches.h"
#include "sentry/mm/vma.h"
#include "vfs/overlay/node.h"
#include "vfs/overlay/placement.h"

struct mm *mm_new(const struct mm *parent)
{
    struct mm *mm = heap_new(struct mm);
    if (!mm)
        return NULL;
    mm->born = mm->measured_at = time_now();
    host_process_init(&mm->host, parent ? parent->host.lane : NULL);
    if (parent) {
        mm->layout = parent->layout;
        mm->host.halting = parent->host.halting;
    }
    if (parent && mapped_files_copy(&mm->files, &parent->files))
        mm_free(TAKE(mm));
    return mm;
}

void mm_free(struct mm *mm)
{
    call_end(&mm->checking);
    call_end(&mm->remapping);
    host_process_release(&mm->host);
    mapped_files_release(&mm->files);
    text_release(&mm->locked);
    heap_free(mm);
}

static size_t mm_copy(const struct mm *mm, void *local, guest_ptr remote, size_t len, bool writing)
{
    struct guest_memory memory = {.host_pid = mm->host.pid};
    struct guest_memory *previous = guest_select(&memory);
    size_t count = writing ? copy_out_some(remote, local, len) : copy_in_some(local, remote, len);
    guest_select(previous);
    return count;
}

size_t mm_read(const struct mm *mm, void *dst, guest_ptr src, size_t len)
{
    return mm_copy(mm, dst, src, len, false);
}

size_t mm_write(const struct mm *mm, guest_ptr dst, const void *src, size_t len)
{
    return mm_copy(mm, (void *)src, dst, len, true);
}

static bool may_have_stores(const struct node *node, const void *context)
{
    return node && node->contents.stores_unseen && node->inode.nlink;
}

void mm_note_stores(const struct mm *mm, uint64_t start, uint64_t end)
{
    if (!mapped_files_any(&mm->files, false, may_have_stores, NULL))
        return;
    VMA_WALK(walk, mm, start, end);
    for (struct vma vma; vma_next(&walk, &vma);) {
        if (vma.shared && (vma.prot & PROT_WRITE) && vma.file.dentry &&
            may_have_stores(dentry_node(vma.file.dentry), NULL))
            dentry_change(vma.file.dentry, CHANGE_CONTENTS);
    }
}

/* ---- Orders. ---- */

static bool may_be_patched(const struct order *map)
{
    return settings.rewrite && map->prot == (PROT_READ | PROT_EXEC) &&
           (map->flags & (MAP_TYPE | MAP_FIXED)) == (MAP_PRIVATE | MAP_FIXED);
}

/* If the trampolines' place is taken, the stub maps the file as it is, and its calls trap. */
static int order_patched_map(struct host_thread *host, struct order map, struct file *file,
                             const struct patches *patches)
{
    const struct patch_image_header *header = &patches->header;
    int image = fd_cache_get(host, &patches->image);
    if (image < 0)
        return image;
    int error = mapped_files_add(&mm_of(host->process)->files, file_path(file), &patches->image,
                                 patches, false);
    if (error)
        return error;
    host_order(host, (struct order){.kind = ORDER_TRY_MAP,
                                    .address = map.address + header->trampoline_distance,
                                    .len = header->trampoline_len,
                                    .prot = map.prot,
                                    .flags = MAP_PRIVATE | MAP_FIXED_NOREPLACE,
                                    .fd = image,
                                    .offset = header->trampoline_offset});

    bool whole = header->span_count == 1 && header->spans[0].len == header->text_len;
    map.when = whole ? WHEN_REFUSED : WHEN_ALWAYS;
    host_order(host, map);
    for (size_t i = 0; i < header->span_count; i++) {
        const struct patch_span *span = &header->spans[i];
        struct order cover = map;
        cover.when = WHEN_MAPPED;
        cover.is_result = map.is_result && whole;
        cover.address += span->file_offset - header->text_offset;
        cover.len = span->len;
        cover.fd = image;
        cover.offset = span->image_offset;
        host_order(host, cover);
    }
    return 0;
}

static int order_map(struct host_thread *host, struct order map, struct file *file)
{
    mm_of(host->process)->mapped_at = time_now();
    map.kind = ORDER_MAP;
    map.fd = -1;
    if (!file) {
        host_order(host, map);
        return 0;
    }

    bool shared = (map.flags & MAP_TYPE) == MAP_SHARED;
    bool may_write = shared && file_writable(file);
    struct backing backing;
    if (shared && S_ISREG(file_inode(file)->mode) && node_of(file_inode(file)))
        placement_expect(node_of(file_inode(file)), map.offset + map.len, map.prot & PROT_WRITE);
    int error = file_backing(file, may_write, &backing);
    if (error == -EPERM && !(map.prot & PROT_WRITE)) {
        may_write = false; /* sealed */
        error = file_backing(file, false, &backing);
    }
    if (error)
        return error;

    if (shared && !may_write && !backing.on_host)
        map.fd = fd_cache_get_reader(host, &backing);
    else
        map.fd = fd_cache_get(host, &backing);
    error = map.fd < 0 ? map.fd
                       : mapped_files_add(&mm_of(host->process)->files, file_path(file), &backing,
                                          NULL, shared);
    if (error)
        return error;
    const struct patches *patches = may_be_patched(&map) ? patches_find(file) : NULL;
    if (patches && patches->header.text_offset == map.offset &&
        patches->header.text_len == page_up(map.len))
        return order_patched_map(host, map, file, patches);
    host_order(host, map);
    return 0;
}

/* Other threads follow their orders within moments, but do not say when they have. */
int mm_order_map(struct host_thread *host, struct order map, struct file *file)
{
    int error = order_map(host, map, file);
    if (error != -EBUSY)
        return error;
    host->pinned_fds = 0; /* a parked call's orders are dropped */
    return call_wait_briefly();
}

long mm_map(struct host_thread *host, uint64_t address, uint64_t len, int prot, int flags,
            struct file *file, uint64_t offset)
{
    struct order map = {.address = address,
                        .len = len,
                        .prot = prot,
                        .flags = flags,
                        .offset = offset,
                        .is_result = true};
    int error = (may_be_patched(&map) ? patches_wait(file) : 0) ?: mm_order_map(host, map, file);

    if (!error && mapped_files_check_grown(mm_of(host->process)))
        fd_cache_drop_memfds(host);
    return error;
}

long mm_host_call(struct host_thread *host, int nr, uint64_t a0, uint64_t a1, uint64_t a2)
{
    host_order(host, (struct order){.kind = ORDER_HOST_CALL,
                                    .flags = nr,
                                    .address = a0,
                                    .len = a1,
                                    .offset = a2,
                                    .is_result = true});
    return 0;
}

void mm_grow_stack(struct host_thread *host, uint64_t size)
{
    struct image_layout *layout = &mm_of(host->process)->layout;
    uint64_t bottom = layout->stack.top - size;
    if (bottom >= layout->stack_bottom)
        return;
    /* If something is in the way, the stack stops there, as it would on Linux. */
    host_order(host, (struct order){.kind = ORDER_TRY_MAP,
                                    .address = bottom,
                                    .len = layout->stack_bottom - bottom,
                                    .prot = PROT_READ | PROT_WRITE,
                                    .flags = STACK_MAP_FLAGS | MAP_FIXED_NOREPLACE,
                                    .fd = -1});
    layout->stack_bottom = bottom;
}
