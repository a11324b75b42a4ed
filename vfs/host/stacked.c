#include "vfs/host/stacked.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "abi/stored/pack.h"
#include "base/heap.h"
#include "vfs/host/pack_check.h"

static struct stack stack;
static struct host_file *directories[STACK_MAX]; /* of the packs */

int stacked_push(int fd)
{
    struct stat st;

    if (stack.count == STACK_MAX)
        return -E2BIG;

    struct pack *pack = &stack.packs[stack.count];
    int error = pack_map_index(pack, fd, PACK_INDEX) ?: pack_check_add(pack, fd);

    error = error ?: host_adopt(fd, &directories[stack.count], &st);
    stack.count += !error;
    return error;
}

/* Takes over `base`: the host's directory that merges here, which `st` describes; or NULL. */
static int present(const struct stack_place *place, struct host_file *dir, const char *name,
                   struct host_file *base, struct host_file **out, struct stat *st)
{
    struct stat packed;
    bool stated = stack_stat(&stack, place, &packed);
    struct pack_file_name number = pack_file_name(place->inodes[place->top]);
    struct host_file *file = S_ISREG(packed.st_mode)
                                 ? host_file_new(directories[place->top], number.text, &packed)
                                 : base ?: host_file_new(dir, name, &packed);

    if (!file || !(file->place = heap_new(struct stack_place))) {
        host_put(file);
        return -ENOMEM;
    }
    *file->place = *place;
    file->place->hides_base = !base;
    file->base_mode = base ? st->st_mode : 0;
    file->packed = stated || !base;
    file->implied = !stated && !base;
    if (file->packed)
        *st = packed;
    st->st_ino = packed.st_ino;
    st->st_nlink = packed.st_nlink;
    *out = file;
    return 0;
}

int stacked_adopt(int fd, const char *path, struct host_file **out, struct stat *st)
{
    struct stack_place place = stack_walk(&stack, path);
    struct host_file *base = NULL;

    if (place.top < 0)
        return host_adopt(fd, out, st);

    int error = fd < 0 ? 0 : host_adopt(fd, &base, st);

    if (place.hides_base)
        host_put(TAKE(base));
    return error ?: present(&place, NULL, "", base, out, st);
}

int stacked_lookup(struct host_file *dir, const char *name, struct host_file **out, struct stat *st)
{
    if (!dir->place)
        return host_lookup(dir, name, out, st);

    struct stack_place place = stack_step(&stack, dir->place, name);
    struct host_file *base = NULL;

    if (place.top < 0)
        return place.hides_base ? -ENOENT : host_lookup(dir, name, out, st);

    int error = place.hides_base ? 0 : host_lookup(dir, name, &base, st);

    if (error && error != -ENOENT)
        return error;
    if (base && !S_ISDIR(base->type))
        host_put(TAKE(base));
    return present(&place, dir, name, base, out, st);
}

struct merged_listing {
    const struct stack_place *dir;
    host_visitor *visit;
    void *context;
};

static int visit_packed(void *context, const char *name, const struct stack_place *place)
{
    const struct merged_listing *listing = context;
    struct stat st;

    stack_stat(&stack, place, &st);
    return listing->visit(listing->context, name, st.st_ino, IFTODT(st.st_mode));
}

static int visit_base(void *context, const char *name, ino_t ino, unsigned char type)
{
    const struct merged_listing *listing = context;
    struct stack_place place = stack_step(&stack, listing->dir, name);

    return place.top >= 0 || place.hides_base ? 0
                                              : listing->visit(listing->context, name, ino, type);
}

int stacked_list(struct host_file *dir, host_visitor *visit, void *context)
{
    struct merged_listing listing = {dir->place, visit, context};

    if (!dir->place)
        return host_list(dir, visit, context);

    int error = stack_list(&stack, dir->place, visit_packed, &listing);

    return error || dir->place->hides_base ? error : host_list(dir, visit_base, &listing);
}

long stacked_readlink(struct host_file *link, char *buffer, size_t size)
{
    if (!link->place)
        return host_readlink(link, buffer, size);

    const char *target = stack_target(&stack, link->place);

    size = strnlen(target, size);
    memcpy(buffer, target, size);
    return (long)size;
}
