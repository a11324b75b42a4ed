#include "vfs/writeback/basis.h"

#include <string.h>
#include <xxhash.h>

#include "base/account.h"
#include "base/heap.h"
#include "vfs/overlay/contents.h"

#define MEMORY_MAX (128 * MIB) /* and a 32nd of the sandbox's */

/*
 * A file that is only opened, or removed unread, will most likely never be asked about. Such
 * guesses are paid for from an allowance, which keeps them to about a hundredth of the time.
 */
#define GUESS_BYTES_MAX      (256 * KIB)
#define GUESS_COST_MIN       (16 * KIB)
#define ALLOWANCE_MAX        (16 * MIB)
#define ALLOWANCE_PER_SECOND (8 * MIB)

struct note {
    struct hash_node by_origin; /* whose keyed hash stands for the path */
    struct list link;           /* on `guesses`, unless the guest has changed the file */
    file_stamp stamp;
    bool has_basis;
    struct basis basis;
};

static struct hash_table notes;
static struct list guesses; /* the oldest first */
static uint64_t memory_used;

static void forget(struct note *note)
{
    memory_used -= sizeof *note + (note->basis.bytes ? note->basis.size : 0);
    hash_remove(&notes, &note->by_origin);
    list_remove(&note->link);
    heap_free((char *)note->basis.bytes);
    heap_free(note);
}

static struct note *find(const struct overlay *overlay, const char *origin)
{
    return origin ? hash_lookup(&notes, origin_key(overlay, origin), struct note, by_origin) : NULL;
}

static bool make_room(uint64_t size)
{
    uint64_t limit = MIN(account_limit(ACCOUNT_MEMORY) / 32, MEMORY_MAX);

    list_for_each(note, &guesses, struct note, link) {
        if (size > limit || memory_used + size <= limit)
            break;
        if (!note->basis.in_use)
            forget(note);
    }
    return memory_used + size <= limit && size < quota_memory_room();
}

/* The note of this version, which replaces that of any other. NULL if there can be none. */
static struct note *note_at(const struct overlay *overlay, const char *origin, file_stamp stamp)
{
    struct note *note = find(overlay, origin);

    if (note && note->stamp == stamp && stamp != STAMP_UNSEEN)
        return note;
    if (note)
        forget(note);
    if (!make_room(sizeof *note) || !(note = heap_new(struct note)))
        return NULL;
    memory_used += sizeof *note;
    note->stamp = stamp;
    hash_insert(&notes, &note->by_origin, origin_key(overlay, origin));
    list_append(&guesses, &note->link);
    return note;
}

static struct note *note_of(const struct dentry *entry, file_stamp stamp)
{
    char buffer[PATH_MAX];
    const char *origin = writeback_origin(entry, buffer);

    return origin ? note_at(node_overlay(dentry_node(entry)), origin, stamp) : NULL;
}

/* Takes over `*bytes` if they can be merged, and there is room. */
static void give_contents(struct note *note, char **bytes, uint64_t size, bool can_merge)
{
    note->has_basis = true;
    note->basis = (struct basis){size, .hash = XXH3_64bits(*bytes, size)};
    if (can_merge && make_room(size)) {
        note->basis.bytes = TAKE(*bytes);
        memory_used += size;
    }
}

char *basis_read(struct node *node)
{
    uint64_t size = node->inode.size;
    AUTO_FREE char *bytes =
        size <= CHANGE_WAS_MAX && size < quota_memory_room() ? heap_alloc(size + 1) : NULL;
    struct io to = io_local(bytes, size + 1);

    return bytes && contents_read(node, &to, 0) == (long)size ? TAKE(bytes) : NULL;
}

/* Gives a note the bytes that the guest now has. git's index is no text, but can be merged. */
static void take_contents(struct note *note, const struct dentry *entry)
{
    struct node *node = dentry_node(entry);
    size_t size = node->inode.size;
    AUTO_FREE char *bytes = basis_read(node);

    if (bytes)
        give_contents(note, &bytes, size,
                      strlen(bytes) == size || strcmp(entry->name, "index") == 0);
}

static bool afford_guess(uint64_t size)
{
    static uint64_t allowance = ALLOWANCE_MAX;
    static nanos counted_at;
    nanos now = time_now();
    uint64_t cost = MAX(size, GUESS_COST_MIN);

    allowance += MIN(now - counted_at, 2 * SECOND) * ALLOWANCE_PER_SECOND / SECOND;
    allowance = MIN(allowance, ALLOWANCE_MAX);
    counted_at = now;
    if (size > GUESS_BYTES_MAX || cost > allowance)
        return false;
    allowance -= cost;
    return true;
}

/* git's index and refs are merged even on a share that is written through. */
static bool is_gits(const struct host_file *file)
{
    for (; file && file->parent; file = file->parent)
        if (strcmp(file->name, ".git") == 0)
            return true;
    return false;
}

static bool is_tracked(const struct node *node)
{
    const struct overlay *overlay = node_overlay(node);

    return node->host && S_ISREG(node->inode.mode) && !node->inode.withheld &&
           (overlay->writeback->merges || (overlay->writeback->flusher && is_gits(node->host)));
}

/* Notes the contents of the version that the guest has seen, if the host still has that. */
static void capture(struct dentry *entry, bool needed)
{
    struct node *node = dentry_node(entry);

    if (!entry->original || node->contents.copied || node->writeback->seen == STAMP_UNSEEN ||
        (!needed &&
         (node->writeback->guessed == node->writeback->seen || !afford_guess(node->inode.size))))
        return;
    if (node_vet(node) || node->secret || node->contents.copied)
        return;

    struct note *note = note_of(entry, node->writeback->seen);

    if (!note)
        return;
    node->writeback->guessed = node->writeback->seen;
    needed |= !list_linked(&note->link);
    list_remove(&note->link);
    if (!note->has_basis && contents_open(node) == 0 &&
        node->host->stamp == node->writeback->seen) {
        take_contents(note, entry);
        /* The host may have been writing. */
        note->has_basis &= contents_open(node) == 0 && node->host->stamp == node->writeback->seen;
    }
    if (!needed)
        list_append(&guesses, &note->link);
}

/*
 * Has the directory been at its path since the start? Moving it there would have set its ctime
 * alone, and its parent's too.
 */
static bool was_in_place(const struct node *dir, struct node *parent, nanos start)
{
    nanos changed = timespec_to_nanos(dir->host->ctime);

    if (changed < start || changed == timespec_to_nanos(dir->host->mtime))
        return true;
    return host_ctime_now(parent->host) < start;
}

void basis_on_admit(struct dentry *entry)
{
    struct node *node = dentry_node(entry), *parent = dentry_node(entry->parent);
    const struct overlay *overlay = node_overlay(node);

    if (!node->host)
        return;

    /* What is in a directory that the host has since put here has old times, but is new. */
    bool is_known = entry->parent->is_root || !overlay->writeback->merges ||
                    parent->writeback->first_ino == parent->host->ino;

    if (S_ISDIR(node->inode.mode)) {
        if (is_known && (!overlay->writeback->merges ||
                         was_in_place(node, parent, overlay->writeback->shared_at)))
            node->writeback->first_ino = node->host->ino;
        return;
    }
    if (node->writeback->seen != STAMP_UNSEEN) /* by another of its names */
        return;
    if (is_known && timespec_to_nanos(node->host->ctime) < overlay->writeback->shared_at) {
        node->writeback->seen = node->host->stamp;
    } else {
        char buffer[PATH_MAX];
        const struct note *note = find(overlay, writeback_origin(entry, buffer));

        node->writeback->seen = note ? note->stamp : STAMP_UNSEEN;
    }
    node->writeback->last_read = node->writeback->seen;
}

void basis_on_sight(struct node *node)
{
    node->writeback->seen = node->writeback->last_read = node->host->stamp;
}

void basis_on_open(struct dentry *entry)
{
    struct node *node = dentry_node(entry);

    node->writeback->opened = true;
    if (is_tracked(node) && node->host->stamp == node->writeback->seen)
        capture(entry, false);
}

bool basis_awaits_read(const struct node *node)
{
    return is_tracked(node) &&
           node->writeback->last_read !=
               (node->contents.copied ? node->writeback->seen : node->host->stamp);
}

void basis_on_read(struct dentry *entry)
{
    struct node *node = dentry_node(entry);

    if (likely(!basis_awaits_read(node)))
        return;
    node->writeback->last_read = node->writeback->seen =
        node->contents.copied ? node->writeback->seen : node->host->stamp;
    /* With or without its contents, this must outlast the node. */
    if (entry->original && note_of(entry, node->writeback->seen))
        capture(entry, false);
}

/* On a share that is written through, a change overrides whatever the host did before it. */
static void supersede_host(struct node *node)
{
    bool is_fresh = S_ISREG(node->inode.mode) ? !node->contents.copied : S_ISLNK(node->inode.mode);

    if (is_fresh && node->host && writeback_of(node)->flusher)
        node->writeback->seen = node->host->stamp;
}

void basis_on_write(struct dentry *entry, bool appends)
{
    struct node *node = dentry_node(entry);

    supersede_host(node);
    if (!is_tracked(node))
        return;
    /* Appending builds on whatever is there. Anything else may put back what was read before. */
    if (!appends)
        node->writeback->seen = node->writeback->last_read;
    else if (!node->contents.copied && contents_open(node) == 0)
        node->writeback->seen = node->host->stamp;
    capture(entry, true);
}

void basis_on_depart(struct dentry *entry)
{
    struct node *node = dentry_node(entry);

    supersede_host(node);
    if (!is_tracked(node))
        return;
    node->writeback->seen = node->writeback->last_read;
    capture(entry, node->writeback->opened);
}

void basis_on_commit(struct dentry *entry, file_stamp now, bool merged)
{
    struct node *node = dentry_node(entry);

    if (S_ISDIR(node->inode.mode) && node->host)
        node->writeback->first_ino = node->host->ino;
    node->writeback->last_read = node->writeback->seen = merged ? STAMP_UNSEEN : now;
    if (!is_tracked(node))
        return;

    struct note *note = note_of(entry, node->writeback->seen);

    /* Until it reads the merged file, whatever the guest writes is made from its own last. */
    if (note && merged) {
        list_remove(&note->link);
        take_contents(note, entry);
    }
}

void basis_replace(const struct overlay *overlay, const char *origin, file_stamp stamp, char *bytes,
                   uint64_t size)
{
    struct note *note = note_at(overlay, origin, stamp);

    if (note && !note->has_basis) {
        list_remove(&note->link);
        give_contents(note, &bytes, size, true);
    }
    heap_free(bytes);
}

struct basis *basis_find(const struct overlay *overlay, const char *origin, file_stamp seen)
{
    struct note *note = find(overlay, origin);

    return note && note->stamp == seen && note->has_basis ? &note->basis : NULL;
}
