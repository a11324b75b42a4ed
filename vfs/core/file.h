/*
 * Open file descriptions. Each kind of file embeds `struct file` and supplies a constant table of
 * operations; the file_* wrappers give Linux's answer for each empty slot.
 *
 * No operation sleeps. One that would returns -EAGAIN, and wakes `queue` when it is worth retrying.
 */
#pragma once

#include <fcntl.h>

#include "base/text.h"
#include "base/timer.h"
#include "base/wait.h"
#include "vfs/io/io.h"

#ifndef F_SEAL_EXEC
#define F_SEAL_EXEC 0x20
#endif

struct file;

/* A place in the tree of mounts: see mount.h. With no dentry, it is none. */
struct path {
    struct mount *mount;
    struct dentry *dentry;
};

/* A host descriptor that holds a file's bytes, fit to be lent to a guest. */
struct backing {
    int fd;      /* a memfd or a read-only regular file; borrowed until the next VFS call */
    uint64_t id; /* never reused: equal ids mean the same host file */
    bool on_host;
    bool spilled; /* the sandbox's own, but on a file system of the host's */
};

/* Receives a listing. `next` is the position after this entry. False means it did not fit. */
struct dir_sink {
    bool (*emit)(struct dir_sink *sink, const char *name, size_t len, ino_t ino, unsigned type,
                 off_t next);
};

struct file_ops {
    /* Return the count moved. `pos` is theirs to advance; a stream ignores it. */
    long (*read)(struct file *file, struct io *to, off_t *pos);
    long (*write)(struct file *file, struct io *from, off_t *pos);
    /* Returns the new position, and does not store it. Empty for a stream: ESPIPE. */
    off_t (*seek)(struct file *file, off_t pos, off_t offset, int whence);
    int (*list)(struct file *file, struct dir_sink *sink, off_t *pos);
    /* The POLL* bits that hold now. Empty: always ready, and epoll refuses the file. */
    unsigned (*poll)(struct file *file);
    long (*ioctl)(struct file *file, unsigned request, guest_ptr arg);
    /* For mmap. `shared_write` if the mapping could change the file. Empty: ENODEV. */
    int (*backing)(struct file *file, bool shared_write, struct backing *out);
    /* The same, if the bytes are in such a descriptor already, and nobody is watching them. */
    bool (*lendable)(struct file *file, struct backing *out);
    /* Fills in `file->lease`: see vfs/core/lease.h. */
    void (*lease)(struct file *file, off_t reached);
    /* F_ADD_SEALS, if `added` is not NULL; otherwise F_GET_SEALS. Empty: EINVAL. */
    int (*seals)(struct file *file, const unsigned *added);
    /* How long a blocking read or write may wait (SO_RCVTIMEO). Empty: for ever. */
    nanos (*timeout)(struct file *file, bool writing);
    /* Appends its own lines of /proc/PID/fdinfo. */
    void (*describe)(struct file *file, struct text *out);
    /* The last reference is gone. The file, and what embeds it, is freed afterwards. */
    void (*release)(struct file *file);
};

struct file {
    const struct file_ops *ops;
    unsigned refs;
    int flags;                /* the access mode and status flags, as F_GETFL gives them */
    off_t pos;                /* use file_pos and file_set_pos */
    bool pos_on_host;         /* so read and write get a NULL `pos`, unless the call names one */
    struct dentry *dentry;    /* owned, never NULL; pipes and the like have an anonymous one */
    struct mount *mount;      /* that it was opened through; never NULL */
    struct wait_queue *queue; /* woken when `poll` may have changed; NULL without `poll` */
    bool owns_queue;          /* which is then closed with the file */
    bool awaits_room;         /* a write found none, so the owner is to hear of some: async.h */
    struct list close_hooks;
    struct list closing_link;
    unsigned descriptors;
    struct lease *lease;
    unsigned offers; /* of a lease, before it had one */
};

/* Lets epoll, locks and the like let go of a file, without holding a reference to it. */
struct close_hook {
    struct list link; /* on `close_hooks`; unlinked before the call */
    void (*closed)(struct close_hook *hook);
};

/* The first of the file's hooks that has this function, or NULL. */
struct close_hook *file_find_hook(const struct file *file, void (*closed)(struct close_hook *));

/* Allocates `size` zeroed bytes that begin with a file. It has one reference, and one to `dentry`.
 */
MUST_CHECK int file_new(size_t size, const struct file_ops *ops, struct dentry *dentry, int flags,
                        struct file **out);
struct file *file_get(struct file *file);
void file_put(struct file *file); /* accepts NULL */

static inline void file_put_at(struct file **file)
{
    file_put(*file);
}
#define AUTO_FILE CLEANUP(file_put_at)

static inline struct path file_path(const struct file *file)
{
    return (struct path){file->mount, file->dentry};
}

struct inode *file_inode(const struct file *file);
bool file_readable(const struct file *file);
bool file_writable(const struct file *file);
off_t file_pos(struct file *file);
void file_set_pos(struct file *file, off_t pos);

/* One attempt, at `*pos`, or at the file's own position if `pos` is NULL. */
MUST_CHECK long file_read(struct file *file, struct io *to, off_t *pos);
MUST_CHECK long file_write(struct file *file, struct io *from, off_t *pos);
MUST_CHECK off_t file_seek(struct file *file, off_t offset, int whence);
/* lseek's arithmetic, for SEEK_SET, SEEK_CUR and SEEK_END. */
off_t seek_position(off_t pos, off_t offset, int whence, off_t end);
/* The `seek` of a file that has no holes, and ends where its inode says. */
off_t seek_by_size(struct file *file, off_t pos, off_t offset, int whence);
MUST_CHECK int file_seals(struct file *file, const unsigned *added);
unsigned file_poll(struct file *file);
MUST_CHECK int file_backing(struct file *file, bool shared_write, struct backing *out);

/*
 * What a call does about -EAGAIN from a file that is not ready for POLLIN or POLLOUT: returns
 * -EAGAIN if the file is non-blocking or its timeout has passed, and otherwise parks the call.
 */
MUST_CHECK int file_wait(struct file *file, unsigned events);
