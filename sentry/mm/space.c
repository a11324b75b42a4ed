#include "sentry/mm/space.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "loader/program/patches.h"
#include "sentry/control/kernel.h"
#include "sentry/exec/exec.h"
#include "sentry/mm/host_maps.h"
#include "sentry/platform/host.h"
#include "vfs/overlay/node.h"

pid_t space_host_pid(const struct space *space)
{
    return space ? space->pid : 0;
}

struct process *space_process(const struct space *space)
{
    struct process *found = NULL;
    list_for_each(host, &space->threads, struct host_thread, link) {
        struct process *process = host->task ? host->task->process : NULL;
        if (process && process->space == space && (!found || process->ids.pid == space->owner))
            found = process;
    }
    return found;
}

pid_t task_host_tid(const struct task *t)
{
    return t->host ? t->host->tid : 0;
}

static size_t space_copy(struct space *space, void *local, guest_ptr remote, size_t len,
                         bool writing)
{
    struct guest_memory memory = {.host_pid = space_host_pid(space)};
    struct guest_memory *previous = guest_select(&memory);
    size_t count = writing ? copy_out_some(remote, local, len) : copy_in_some(local, remote, len);
    guest_select(previous);
    return count;
}

size_t space_read(struct space *space, void *dst, guest_ptr src, size_t len)
{
    return space_copy(space, dst, src, len, false);
}

size_t space_write(struct space *space, guest_ptr dst, const void *src, size_t len)
{
    return space_copy(space, (void *)src, dst, len, true);
}

static bool may_have_stores(const struct node *node, const void *context)
{
    return node && node->contents.stores_unseen && node->inode.nlink;
}

void space_note_stores(const struct process *process, uint64_t start, uint64_t end)
{
    AUTO_MAPS struct host_maps maps = {0};
    if (!mapped_files_any(&process->space->mapped, may_have_stores, NULL) ||
        host_maps_open(&maps, process, false))
        return;
    for (struct mapping next; host_maps_next(&maps, &next) && next.start < end;) {
        if (next.end > start && next.permissions[1] == 'w' && next.permissions[3] == 's' &&
            next.file && may_have_stores(dentry_node(next.file), NULL))
            dentry_change(next.file, CHANGE_CONTENTS);
    }
}

/* ---- Orders. ---- */

static const struct patches *patches_for(const struct order *map, struct file *file)
{
    if (!settings.rewrite || map->prot != (PROT_READ | PROT_EXEC) ||
        (map->flags & (MAP_TYPE | MAP_FIXED)) != (MAP_PRIVATE | MAP_FIXED))
        return NULL;
    const struct patches *patches = patches_find(file);
    bool fits =
        patches && patches->text_offset == map->offset && patches->text_len == page_up(map->len);
    return fits ? patches : NULL;
}

/* If the trampolines' place is taken, the stub maps the file as it is, and its calls trap. */
static int order_patched_map(struct host_thread *host, struct order map, struct file *file,
                             const struct patches *patches)
{
    int image = fd_cache_get(host, &patches->image);
    if (image < 0)
        return image;
    int error =
        mapped_files_add(&host->space->mapped, file->dentry, &patches->image, patches, false);
    if (error)
        return error;
    host_order(host, (struct order){.kind = ORDER_TRY_MAP,
                                    .address = map.address + patches->trampoline_distance,
                                    .len = patches->trampoline_len,
                                    .prot = map.prot,
                                    .flags = MAP_PRIVATE | MAP_FIXED_NOREPLACE,
                                    .fd = image,
                                    .offset = patches->trampoline_offset});

    bool whole = patches->span_count == 1 && patches->spans[0].len == patches->text_len;
    map.when = whole ? WHEN_REFUSED : WHEN_ALWAYS;
    host_order(host, map);
    for (size_t i = 0; i < patches->span_count; i++) {
        const struct patch_span *span = &patches->spans[i];
        struct order cover = map;
        cover.when = WHEN_MAPPED;
        cover.is_result = map.is_result && whole;
        cover.address += span->file_offset - patches->text_offset;
        cover.len = span->len;
        cover.fd = image;
        cover.offset = span->image_offset;
        host_order(host, cover);
    }
    return 0;
}

int space_order_map(struct host_thread *host, struct order map, struct file *file)
{
    map.kind = ORDER_MAP;
    map.fd = -1;
    if (!file) {
        host_order(host, map);
        return 0;
    }

    bool shared = (map.flags & MAP_TYPE) == MAP_SHARED;
    bool may_write = shared && file_writable(file);
    struct backing backing;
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
    error = map.fd < 0
                ? map.fd
                : mapped_files_add(&host->space->mapped, file->dentry, &backing, NULL, shared);
    if (error)
        return error;
    const struct patches *patches = patches_for(&map, file);
    if (patches)
        return order_patched_map(host, map, file, patches);
    host_order(host, map);
    return 0;
}

long space_map(struct task *t, uint64_t address, uint64_t len, int prot, int flags,
               struct file *file, uint64_t offset)
{
    if (mapped_files_check_grown(t->process->space))
        fd_cache_drop_memfds(t->host);
    struct order map = {.address = address,
                        .len = len,
                        .prot = prot,
                        .flags = flags,
                        .offset = offset,
                        .is_result = true};
    int error = space_order_map(t->host, map, file);
    /* The stub will make the notification again, which retries the call. */
    return error == -EINTR ? -EWAIT_UNINTERRUPTIBLE : error;
}

long space_host_call(struct task *t, int nr, uint64_t a0, uint64_t a1, uint64_t a2)
{
    host_order(t->host, (struct order){.kind = ORDER_HOST_CALL,
                                       .flags = nr,
                                       .address = a0,
                                       .len = a1,
                                       .offset = a2,
                                       .is_result = true});
    return 0;
}

long space_unmap(struct task *t, uint64_t address, uint64_t len)
{
    return space_host_call(t, SYS_munmap, address, len, 0);
}

void space_grow_stack(struct task *t)
{
    struct image_layout *layout = &t->process->layout;
    uint64_t bottom = layout->stack_top - exec_stack_size(t->process);
    if (bottom >= layout->stack_bottom)
        return;
    /* If something is in the way, the stack stops there, as it would on Linux. */
    host_order(t->host, (struct order){.kind = ORDER_TRY_MAP,
                                       .address = bottom,
                                       .len = layout->stack_bottom - bottom,
                                       .prot = PROT_READ | PROT_WRITE,
                                       .flags = STACK_MAP_FLAGS | MAP_FIXED_NOREPLACE,
                                       .fd = -1});
    layout->stack_bottom = bottom;
}
