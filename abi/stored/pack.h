/*
 * A pack is an image or a layer as the cache stores it: a directory with one PACK_INDEX, which
 * describes the tree, and the bytes of each regular file under its inode's number. So no name,
 * owner, mode, link or device of an image ever exists on the host.
 *
 * The index is a header, the inodes, the names and the strings. Inode 0 is the root. Whatever wrote
 * it had parsed a stranger's archive, so every offset is checked when it is used.
 */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "base/compiler.h"

/* Raise it with any change to these structures, or to what an archive is unpacked to. */
#define PACK_VERSION 1
#define PACK_MAGIC   "cordon-p"
#define PACK_INDEX   "index"
#define PACK_NONE    UINT32_MAX

#define PACK_OPEN_FLAGS (O_RDONLY | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK)

struct pack_header {
    char magic[8];
    uint32_t version;
    uint32_t inode_count, name_count, strings_len;
    uint64_t bytes; /* in its regular files */
};

enum {
    PACK_OPAQUE = 1,  /* a directory that hides what lies below it */
    PACK_IMPLIED = 2, /* one that the archive only went through, whose attributes lie below */
};

struct pack_inode {
    uint32_t mode, uid, gid, nlink;
    uint64_t size;
    int64_t mtime;
    uint32_t mtime_nsec, flags;
    union {
        struct {
            uint32_t first_name, name_count; /* in strcmp's order */
        };
        uint32_t target;
        uint64_t rdev;
    };
};

struct pack_name {
    uint32_t text;
    uint32_t inode; /* PACK_NONE in a whiteout */
};

_Static_assert(sizeof(struct pack_header) == 32 && sizeof(struct pack_inode) == 48,
               "a stored format");

/* The strings begin with the settings, each after one of these letters, and then an empty one. */
enum pack_setting {
    PACK_IMAGE_NAME = 'I',
    PACK_LAYER_NAME = 'L',
    PACK_ENV = 'E',
    PACK_USER = 'U',
    PACK_WORKDIR = 'W',
    PACK_ENTRYPOINT = 'P',
    PACK_COMMAND = 'C',
};

struct pack {
    const struct pack_header *header;
    const struct pack_inode *inodes;
    const struct pack_name *names;
    const char *strings;
    const struct pack_seal *seal; /* see pack_seal.h; or NULL */
};

/* Maps a file of the pack. 0, -EUCLEAN if it is empty or not regular, or another -errno. */
MUST_CHECK int pack_map_file(int directory, const char *name, const void **bytes, size_t *size);
/* Maps an index, which is PACK_INDEX once it is whole, for good. The same errors, also if damaged.
 */
MUST_CHECK int pack_map_index(struct pack *pack, int directory, const char *name);
/* The first value of a setting after `previous`, which may be NULL; or NULL. */
const char *pack_setting(const struct pack *pack, enum pack_setting setting, const char *previous);

struct pack_file_name {
    char text[sizeof "4294967295"];
};
struct pack_file_name pack_file_name(uint32_t inode);

/* Packs laid over one another as overlayfs would, and over a base that is the caller's business. */
#define STACK_MAX 16

struct stack {
    struct pack packs[STACK_MAX]; /* the lowest first */
    unsigned count;
};

/* What a stack has at one path. Only directories merge, so that several packs have a part. */
struct stack_place {
    uint32_t inodes[STACK_MAX]; /* PACK_NONE for a pack that has no part */
    int top;                    /* the highest that has one, or -1 */
    bool hides_base;
};

struct stack_place stack_step(const struct stack *stack, const struct stack_place *dir,
                              const char *name);
/* Takes a step for each name in `path`, and follows no link. */
struct stack_place stack_walk(const struct stack *stack, const char *path);

/* These need a place that has a `top`. stack_stat is false if the attributes are only implied. */
bool stack_stat(const struct stack *stack, const struct stack_place *place, struct stat *st);
const char *stack_target(const struct stack *stack, const struct stack_place *link);

/* Visits once each name that the packs show in `dir`, and stops at the first error. */
typedef int stack_visitor(void *context, const char *name, const struct stack_place *place);
MUST_CHECK int stack_list(const struct stack *stack, const struct stack_place *dir,
                          stack_visitor *visit, void *context);
