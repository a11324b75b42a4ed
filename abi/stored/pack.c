#include "abi/stored/pack.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/host/descriptor.h"

/* Inode numbers start here: clear of the host's, and of those of files made in memory. */
#define FIRST_INO ((ino_t)1 << 47)

static bool lay_out(struct pack *pack, const struct pack_header *header, uint64_t size)
{
    uint64_t tables = (uint64_t)header->inode_count * sizeof *pack->inodes +
                      (uint64_t)header->name_count * sizeof *pack->names;

    if (memcmp(header->magic, PACK_MAGIC, sizeof header->magic) != 0 ||
        header->version != PACK_VERSION || !header->inode_count || !header->strings_len ||
        size != sizeof *header + tables + header->strings_len)
        return false;
    pack->header = header;
    pack->inodes = (const struct pack_inode *)(header + 1);
    pack->names = (const struct pack_name *)(pack->inodes + header->inode_count);
    pack->strings = (const char *)(pack->names + header->name_count);
    return S_ISDIR(pack->inodes[0].mode) && !pack->strings[header->strings_len - 1];
}

int pack_map_file(int directory, const char *name, const void **bytes, size_t *size)
{
    AUTO_CLOSE int fd = openat(directory, name, PACK_OPEN_FLAGS);
    struct stat st;

    *bytes = NULL;
    *size = 0;
    if (fd < 0 || fstatat(fd, "", &st, AT_EMPTY_PATH) < 0)
        return -errno;
    if (!S_ISREG(st.st_mode) || !st.st_size)
        return -EUCLEAN;
    *size = (size_t)st.st_size;
    *bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, fd, 0);
    return *bytes == MAP_FAILED ? -errno : 0;
}

int pack_map_index(struct pack *pack, int directory, const char *name)
{
    const void *index;
    size_t size;
    int error = pack_map_file(directory, name, &index, &size);

    pack->seal = NULL;
    if (error || (size >= sizeof *pack->header && lay_out(pack, index, size)))
        return error;
    munmap((void *)index, size);
    return -EUCLEAN;
}

static const char *string_at(const struct pack *pack, uint64_t offset)
{
    return offset < pack->header->strings_len ? pack->strings + offset : "";
}

static const char *string_after(const struct pack *pack, const char *string)
{
    return string_at(pack, string - pack->strings + strlen(string) + 1);
}

const char *pack_setting(const struct pack *pack, enum pack_setting setting, const char *previous)
{
    const char *at = previous ? string_after(pack, previous) : pack->strings;

    while (*at && *at != (char)setting)
        at = string_after(pack, at);
    return *at ? at + 1 : NULL;
}

struct pack_file_name pack_file_name(uint32_t inode)
{
    struct pack_file_name name;

    snprintf(name.text, sizeof name.text, "%u", inode);
    return name;
}

struct names {
    const struct pack_name *begin, *end;
};

/* Empty for anything but a sound directory. */
static struct names names_of(const struct pack *pack, uint32_t number)
{
    const struct pack_inode *dir = number == PACK_NONE ? NULL : &pack->inodes[number];

    if (!dir || !S_ISDIR(dir->mode) ||
        (uint64_t)dir->first_name + dir->name_count > pack->header->name_count)
        return (struct names){0};
    return (struct names){pack->names + dir->first_name,
                          pack->names + dir->first_name + dir->name_count};
}

static const struct pack_name *find_name(const struct pack *pack, uint32_t dir, const char *text)
{
    for (struct names left = names_of(pack, dir); left.begin != left.end;) {
        const struct pack_name *middle = left.begin + (left.end - left.begin) / 2;
        int order = strcmp(text, string_at(pack, middle->text));

        if (order == 0)
            return middle;
        if (order < 0)
            left.end = middle;
        else
            left.begin = middle + 1;
    }
    return NULL;
}

static bool is_file_type(mode_t mode)
{
    return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISCHR(mode) || S_ISBLK(mode) ||
           S_ISFIFO(mode);
}

static struct stack_place nowhere(bool hides_base)
{
    struct stack_place place = {.top = -1, .hides_base = hides_base};

    for (size_t i = 0; i < STACK_MAX; i++)
        place.inodes[i] = PACK_NONE;
    return place;
}

/* Adds what one pack has to what those above it have. False if nothing below it shows. */
static bool add_part(const struct stack *stack, struct stack_place *place, int level,
                     uint32_t number)
{
    const struct pack *pack = &stack->packs[level];
    const struct pack_inode *inode =
        number < pack->header->inode_count ? &pack->inodes[number] : NULL;
    bool is_directory = inode && S_ISDIR(inode->mode);

    if (is_directory || (inode && is_file_type(inode->mode) && place->top < 0)) {
        place->inodes[level] = number;
        place->top = MAX(place->top, level);
    }
    if (is_directory && !(inode->flags & PACK_OPAQUE))
        return true;
    place->hides_base = true;
    return false;
}

static struct stack_place stack_root(const struct stack *stack)
{
    struct stack_place place = nowhere(false);
    int level = (int)stack->count - 1;

    while (level >= 0 && add_part(stack, &place, level, 0))
        level--;
    return place;
}

struct stack_place stack_step(const struct stack *stack, const struct stack_place *dir,
                              const char *name)
{
    struct stack_place place = nowhere(dir->hides_base);

    for (int level = dir->top; level >= 0; level--) {
        const struct pack_name *found = find_name(&stack->packs[level], dir->inodes[level], name);

        if (found && !add_part(stack, &place, level, found->inode))
            break;
    }
    return place;
}

struct stack_place stack_walk(const struct stack *stack, const char *path)
{
    struct stack_place place = stack_root(stack);
    char name[NAME_MAX + 2];

    while (place.top >= 0 && *(path += strspn(path, "/"))) {
        size_t len = strcspn(path, "/");

        snprintf(name, sizeof name, "%.*s", (int)len, path);
        place = stack_step(stack, &place, name);
        path += len;
    }
    return place;
}

static const struct pack_inode *part(const struct stack *stack, const struct stack_place *place,
                                     int level)
{
    uint32_t number = place->inodes[level];

    return number == PACK_NONE ? NULL : &stack->packs[level].inodes[number];
}

bool stack_stat(const struct stack *stack, const struct stack_place *place, struct stat *st)
{
    const struct pack_inode *inode = part(stack, place, place->top);
    bool merged = !place->hides_base;

    for (int level = place->top - 1; level >= 0; level--) {
        const struct pack_inode *below = part(stack, place, level);

        merged |= below != NULL;
        if (below && (inode->flags & PACK_IMPLIED))
            inode = below;
    }

    off_t size = S_ISDIR(inode->mode) ? (off_t)PAGE_BYTES : (off_t)(inode->size & INT64_MAX);
    struct timespec mtime = {inode->mtime, inode->mtime_nsec % 1000000000};

    *st = (struct stat){
        .st_ino = FIRST_INO + ((ino_t)place->top << 32) + place->inodes[place->top],
        .st_mode = inode->mode & (S_IFMT | ALLPERMS),
        .st_uid = inode->uid,
        .st_gid = inode->gid,
        .st_nlink = merged ? 1 : MAX(inode->nlink, 1), /* 1 is "not counted", as in overlayfs */
        .st_rdev = S_ISCHR(inode->mode) || S_ISBLK(inode->mode) ? inode->rdev : 0,
        .st_size = size,
        .st_blocks = S_ISLNK(inode->mode) ? 0 : (blkcnt_t)(page_up(size) / 512),
        .st_atim = mtime,
        .st_mtim = mtime,
        .st_ctim = mtime,
    };
    return !(inode->flags & PACK_IMPLIED);
}

const char *stack_target(const struct stack *stack, const struct stack_place *link)
{
    return string_at(&stack->packs[link->top], part(stack, link, link->top)->target);
}

static bool is_name(const char *text)
{
    size_t len = strcspn(text, "/");

    return len && len <= NAME_MAX && !text[len] && strcmp(text, ".") != 0 &&
           strcmp(text, "..") != 0;
}

int stack_list(const struct stack *stack, const struct stack_place *dir, stack_visitor *visit,
               void *context)
{
    for (int level = 0; level <= dir->top; level++) {
        const struct pack *pack = &stack->packs[level];
        struct names names = names_of(pack, dir->inodes[level]);

        for (const struct pack_name *name = names.begin; name != names.end; name++) {
            const char *text = string_at(pack, name->text);
            struct stack_place place = stack_step(stack, dir, text);
            int error = place.top == level && is_name(text) ? visit(context, text, &place) : 0;

            if (error)
                return error;
        }
    }
    return 0;
}
