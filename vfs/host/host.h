/*
 * The host's files, which are only ever read. This is the only code that names a host file.
 *
 * Each step is one component, relative to its directory's descriptor and with O_NOFOLLOW, and is
 * never "..". So whatever the guest or the host does to the tree, no step follows a link out of it.
 * Only directories, regular files and symbolic links are shown. Descriptors are a cache: any but a
 * mount's own may be closed to make room, and is opened again when it is next needed. Those of kept
 * files go last, and leave a backup, in case the name then leads elsewhere.
 */
#pragma once

#include <sys/stat.h>

#include "abi/stored/changes.h"
#include "base/list.h"
#include "base/timer.h"
#include "vfs/host/backup.h"

/* A place on the host. The guest's renames do not change it. */
struct host_file {
    unsigned refs;
    bool pinned;
    bool is_roots;             /* whoever owns it on the host; so is all below it */
    const char *grafted_at;    /* in the root, for one that has no parent; or NULL */
    const struct share *share; /* likewise; see shares.h */
    int fd;                    /* -1 while closed */
    mode_t type;
    struct host_file *parent; /* owned; NULL for a mount's root */
    struct host_file *down;   /* scratch, for reopening a chain of directories */
    struct fd_queue *queue;   /* NULL unless its descriptor is open, and may be closed */
    struct list link;         /* on that queue, by last use */
    unsigned keepers;
    bool exposed; /* see host_keep */
    bool frozen;
    struct backup backup;

    /* The file as it was when it was last seen. */
    uint64_t seen; /* in which era */
    bool gone;     /* its name has since been removed, or given to another file */
    bool unlinked; /* it has no name anywhere */
    bool news;     /* it has changed since host_recheck last said so */
    uint64_t id;   /* changes with the rest, and is never reused */
    file_stamp stamp;
    dev_t dev;
    ino_t ino;
    off_t size;
    blkcnt_t blocks;
    struct timespec mtime, ctime;

    /* See stacked.h. */
    struct stack_place *place; /* owned, or NULL */
    bool packed;               /* its attributes are a pack's */
    bool implied;              /* they are made up: a layer only went through this directory */
    mode_t base_mode;          /* of the host's directory under the packs, or 0 */

    char name[];
};

/* A file that `st` describes, or NULL. It takes a reference to `parent`, which may be NULL. */
MUST_CHECK struct host_file *host_file_new(struct host_file *parent, const char *name,
                                           const struct stat *st);

/*
 * Each yields a new reference, and the attributes. host_adopt takes over `fd`. host_lookup yields
 * NULL for a mount of procfs or the like, which is to be shown empty, and accepts NULL for `st`.
 */
MUST_CHECK int host_adopt(int fd, struct host_file **out, struct stat *st);
MUST_CHECK int host_lookup(struct host_file *dir, const char *name, struct host_file **out,
                           struct stat *st);
/* Would host_lookup find it? 0 or -errno. `dir` and `st` may be NULL. */
int host_probe(struct host_file *dir, const char *name, struct stat *st);
/* As prepend_name, for the names from `*file` up to the top of its tree, where it leaves `*file`.
 */
char *host_prepend_path(const char *buffer, char *start, const struct host_file **file);
void host_put(struct host_file *file); /* accepts NULL */

static inline struct host_file *host_get(struct host_file *file)
{
    file->refs++;
    return file;
}

static inline void host_put_at(struct host_file **file)
{
    host_put(*file);
}
#define AUTO_HOST CLEANUP(host_put_at)

static inline bool host_is_same(const struct host_file *a, const struct host_file *b)
{
    return a && a->dev == b->dev && a->ino == b->ino;
}

/*
 * Looks at the file again, unless it was seen lately. True if it has changed, and `st` then holds
 * its attributes; it may also turn out to be `gone`. A directory that is not kept may be replaced
 * by another.
 */
bool host_recheck(struct host_file *file, struct stat *st);
/* The same for a file that is open, at once. */
void host_refresh(struct host_file *file);
nanos host_ctime_now(struct host_file *file); /* opens and refreshes it, if it can */
/* Did it change so lately that the next change may leave it the same times? */
bool host_is_racy(const struct host_file *file);
/* Lets a kept directory that the host has removed be replaced after all. */
void host_revive(struct host_file *dir);
/* Nothing that was seen before now counts as seen lately. */
void host_expire(void);
void host_expire_one(struct host_file *file);
/* The same, and it counts as changed, whatever its attributes say. */
void host_note_change(struct host_file *file);

/* A descriptor, borrowed until the next call of this module, or -errno. The first of a
 * pack's file may park the call. */
MUST_CHECK int host_descriptor(struct host_file *file);
MUST_CHECK long host_readlink(struct host_file *link, char *buffer, size_t size);

/*
 * Between these two it is the same file, whatever becomes of its name; if that file is out of
 * reach, host_descriptor fails. A directory keeps those above it. Unless it is `exposed` to the
 * user's changes, it is the one that its descriptor was last open on, and gives that up sooner.
 */
void host_keep(struct host_file *file, bool exposed);
void host_let_go(struct host_file *file); /* accepts NULL */
/*
 * From now on the host's changes to it are not noticed. A regular file is frozen only if a copy
 * fits in its backup, and host_descriptor fails once the two differ.
 */
void host_freeze(struct host_file *file);
void host_thaw(struct host_file *file);

/* Keeps its descriptor open, if one can be had, since its name may be about to go. */
void host_pin(struct host_file *file);
void host_unpin(struct host_file *file);
/* A reference that stays open whatever becomes of the name. NULL if that has gone already. */
MUST_CHECK struct host_file *host_hold(struct host_file *file);

/* Visits each entry but "." and "..", and stops at the first error. `type` is a DT_*. */
typedef int host_visitor(void *context, const char *name, ino_t ino, unsigned char type);
MUST_CHECK int host_list(struct host_file *dir, host_visitor *visit, void *context);
MUST_CHECK int host_open_listing(struct host_file *dir); /* a descriptor for it, to be closed */

/* Charges one descriptor to ACCOUNT_HOST_FDS, closing cached ones if that is what it takes. */
MUST_CHECK bool host_reserve_descriptor(void);
/* A number for `struct backing`, never given before. */
uint64_t host_new_id(void);
