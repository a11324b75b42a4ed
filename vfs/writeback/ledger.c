#include "vfs/writeback/ledger.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/heap.h"
#include "vfs/core/version.h"
#include "vfs/hidden/secrecy.h"
#include "vfs/host/stacked.h"
#include "vfs/overlay/contents.h"
#include "vfs/overlay/directory.h"
#include "vfs/overlay/identity.h"
#include "vfs/writeback/basis.h"
#include "vfs/writeback/spending.h"

static struct hash_table departures; /* of all layers */

/* Puts "/name" in front of `start`. NULL if that is, or if there is no room after `buffer`. */
static char *prepend(char *start, const char *name, const char *buffer)
{
    size_t len = strlen(name);

    if (!start || len >= (size_t)(start - buffer))
        return NULL;
    while (len)
        *--start = name[--len];
    *--start = '/';
    return start;
}

char *ledger_path(const struct dentry *entry, char buffer[PATH_MAX])
{
    char *start = buffer + PATH_MAX - 1;

    for (*start = '\0'; start && !entry->mounted; entry = entry->parent)
        start = prepend(start, entry->name, buffer);
    return start;
}

char *ledger_origin(const struct dentry *entry, char buffer[PATH_MAX])
{
    const struct host_file *dir = entry->mounted ? NULL : dentry_node(entry->parent)->host;

    if (!dir)
        return ledger_path(entry, buffer);
    buffer[PATH_MAX - 1] = '\0';

    char *start = prepend(buffer + PATH_MAX - 1, entry->name, buffer);

    for (; start && dir->parent; dir = dir->parent)
        start = prepend(start, dir->name, buffer);
    return dir->grafted_at ? prepend(start, dir->grafted_at + 1, buffer) : start;
}

void ledger_admit(struct dentry *entry)
{
    entry->original = true;
    secrecy_admit(entry);
    basis_on_admit(entry);
}

void ledger_join(struct dentry *entry, struct node *found)
{
    struct node *node = dentry_node(entry);

    if (!S_ISDIR(found->inode.mode) || !found->host || found->inode.withheld ||
        found->secrecy == SECRECY_HIDDEN)
        return;
    found->host->refs++;
    identity_set_host(node, found->host);
    inode_outdate(&node->inode, ASPECT_ATTRIBUTES);
    entry->original = entry->covers_host = node->rebased = true;
    entry->placed = false;
    node->secrecy = found->secrecy;
    node->seen = found->seen;
    node->found_mode = found->inode.mode;
    if (!node->chmodded)
        node->inode.mode = found->inode.mode;
}

void ledger_furnish(struct dentry *entry)
{
    struct node *node = dentry_node(entry);

    if (!node || node_layer(node)->tracked)
        return;
    entry->original = true;
    node->found_mode = node->inode.mode;
    if (S_ISDIR(node->inode.mode))
        node->seen = stamp_of_directory(node->inode.mode);
}

void ledger_allow_joining(struct dentry *entry)
{
    struct node *node = dentry_node(entry);

    if (node && node_layer(node)->follower)
        node->contents.edits.joins = true;
}

void ledger_release(struct node *node)
{
    list_for_each(departure, &node->departures, struct departure, of_node)
        list_remove(&departure->of_node);
    if (S_ISREG(node->inode.mode))
        spending_end(node);
}

bool ledger_can_send(const struct node *node)
{
    mode_t mode = node->inode.mode;

    return !node->secret && (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) ||
                             (S_ISFIFO(mode) && node_layer(node)->sends_fifos));
}

bool ledger_differs(const struct dentry *entry)
{
    struct node *node = entry->inode ? dentry_node(entry) : NULL;

    if (!node || !ledger_can_send(node))
        return false;
    if (!entry->original)
        return true;
    inode_refresh(&node->inode);
    if (S_ISDIR(node->inode.mode))
        return node->inode.mode != node->found_mode || node->chowned;
    return node->changed && !node->written_back;
}

static uint64_t departure_key(const struct layer *layer, const char *origin)
{
    return hash_bytes(origin, strlen(origin), (uintptr_t)layer);
}

struct departure *ledger_departure(const struct dentry *entry)
{
    const struct layer *layer = node_layer(dentry_node(entry->mounted ? entry : entry->parent));
    char buffer[PATH_MAX];
    const char *origin = list_empty(&layer->departures) ? NULL : ledger_origin(entry, buffer);

    return origin ? hash_item_(hash_find(&departures, departure_key(layer, origin), NULL),
                               offsetof(struct departure, by_origin))
                  : NULL;
}

void ledger_arrive(const struct dentry *entry)
{
    struct departure *departure =
        entry->covers_host && !S_ISDIR(entry->inode->mode) ? ledger_departure(entry) : NULL;

    if (departure)
        departure->ctime = 0;
}

int ledger_depart(struct dentry *entry)
{
    if (entry && entry->inode && S_ISREG(entry->inode->mode) && dentry_node(entry))
        dentry_node(entry)->contents.edits.joins = false;
    if (!entry || !entry->original)
        return 0;

    struct node *node = dentry_node(entry);
    struct layer *layer = node_layer(node);

    if (secrecy_vet(node) == -ENOMEM)
        return -ENOMEM;
    if (!layer->tracked)
        return 0;

    char buffer[PATH_MAX];
    const char *path = ledger_origin(entry, buffer);
    size_t size = strlen(path ?: entry->name) + 1;
    struct departure *departure = heap_alloc(sizeof *departure + size);

    if (!departure)
        return -ENOMEM;
    if (S_ISREG(node->inode.mode) && node->open_files &&
        (!node->contents.copied || node->hard_linked))
        host_pin(node->host);
    basis_on_depart(entry);
    departure->mode = node->found_mode;
    departure->seen = node->seen;
    memcpy(departure->path, path ?: entry->name, size);
    if (node->host && (S_ISDIR(node->inode.mode) || !node->changed))
        departure->ctime = timespec_to_nanos(node->host->ctime);
    hash_insert(&departures, &departure->by_origin, departure_key(layer, departure->path));
    list_append(&layer->departures, &departure->link);
    list_append(&node->departures, &departure->of_node);
    node->name_departed = node->hard_linked;
    entry->original = false;
    layer_record(layer, entry);
    /* To remove a synced journal, or to rename a synced draft, is how programs commit. */
    if (node->synced)
        layer->follower->hurry(layer->follower);
    return 0;
}

void departure_free(struct departure *departure)
{
    hash_remove(&departures, &departure->by_origin);
    list_remove(&departure->link);
    list_remove(&departure->of_node);
    heap_free(departure);
}

/* What the host has under the entry's name. */
static int find_on_host(const struct dentry *entry, struct host_file **out, struct stat *st)
{
    struct host_file *dir = dentry_node(entry->parent)->host;

    return dir ? stacked_lookup(dir, entry->name, out, st) : -ENOENT;
}

void ledger_confirm(struct dentry *entry)
{
    struct node *node = dentry_node(entry);
    struct host_file *host = NULL;
    struct stat st;

    if (likely(!node || !node->name_departed) || !entry->original || entry->mounted ||
        find_on_host(entry, &host, &st) || !host)
        return;
    if (host->dev == node->host->dev && host->ino == node->host->ino) {
        identity_set_host(node, TAKE(host));
        node->name_departed = false;
    }
    host_put(host);
}

static bool move_host(struct dentry *entry)
{
    struct node *node = dentry_node(entry);
    struct host_file *host = NULL;
    struct stat st;

    if (!entry->parent->original || find_on_host(entry, &host, &st) || !host ||
        host->type != (node->inode.mode & S_IFMT)) {
        host_put(host);
        return false;
    }
    if (node->hard_linked)
        hash_remove(&node_layer(node)->hard_links, &node->by_host_ino);
    node->hard_linked = !S_ISDIR(st.st_mode) && st.st_nlink > 1;
    if (node->hard_linked)
        hash_insert(&node_layer(node)->hard_links, &node->by_host_ino, hash_number(st.st_ino));
    identity_set_host(node, host);
    node->rebased = true;
    return true;
}

void ledger_rebase(struct dentry *entry, const struct change_receipt *receipt)
{
    struct node *node = dentry_node(entry);

    if (S_ISREG(node->inode.mode)) {
        edits_clear(&node->contents.edits);
        node->contents.edits.joins = false;
    }

    bool owner_is_guests = !node->host || node->chowned || node->owner_differs;
    bool was_unread = basis_awaits_read(node);

    if (!entry->mounted && !move_host(entry))
        return;
    entry->original = entry->covers_host = true;
    secrecy_adopt(entry);
    basis_on_commit(entry, was_unread ? STAMP_UNSEEN : receipt->now, receipt->merged);
    if (entry->mounted && node->host)
        host_refresh(node->host);
    if (node->host && !receipt->merged && node->host->stamp == receipt->now)
        node->host_ctime = timespec_to_nanos(node->host->ctime);
    node->found_mode = node->inode.mode;
    node->refusal = 0;
    node->chowned = node->dated = false;
    node->owner_differs = receipt->owner_differs && owner_is_guests;
    node->written_back = true;
    if (!S_ISREG(node->inode.mode))
        return;
    /* A file that is a mount of its own cannot find the one that has replaced it. */
    node->contents.edits.replaces &= entry->mounted;
    node->contents.stores_unseen &= node->contents.sent_mapped;
    node->written_back = !node->contents.stores_unseen;
}

static void keep_undone(struct edits *edits, const struct change_receipt *receipt)
{
    off_t rest = edits->tail - (off_t)receipt->appended;

    edits->replaces |= receipt->error == -ESTALE;
    if (receipt->appended) {
        edits_clear(edits);
        edits->tail = rest;
    }
}

void ledger_yield(struct dentry *root, const char *path)
{
    char name[NAME_MAX + 1];
    struct dentry *at = root;

    for (size_t len; at && at->inode && *path == '/'; path += len) {
        len = strcspn(++path, "/");
        *(char *)mempcpy(name, path, MIN(len, NAME_MAX)) = '\0';
        at = dentry_cached(at, name);
    }
    if (at && !*path && !at->mounted && !(at->inode && S_ISDIR(at->inode->mode)))
        directory_yield(at);
}

void ledger_refuse(struct dentry *entry, const struct change_receipt *receipt)
{
    struct node *node = dentry_node(entry);

    /* Its directory may have found a new place on the host, where this entry is not. */
    if (!entry->mounted && node->host && !node->hard_linked &&
        node->host->parent != dentry_node(entry->parent)->host)
        entry->original = false;
    if (S_ISREG(node->inode.mode))
        keep_undone(&node->contents.edits, receipt);
    node->refusal = receipt->error;
    dentry_keep(entry);
}

static nanos host_ctime_now(struct node *dir)
{
    if (host_descriptor(dir->host) >= 0)
        host_refresh(dir->host);
    return timespec_to_nanos(dir->host->ctime);
}

/* The directory that an entry is, or else is in; if the host has one. */
static struct node *directory_at(const struct dentry *entry)
{
    bool is_directory = entry->inode && S_ISDIR(entry->inode->mode);
    struct node *dir = is_directory     ? dentry_node(entry)
                       : entry->mounted ? NULL
                                        : dentry_node(entry->parent);

    return dir && dir->host ? dir : NULL;
}

void ledger_before_commit(struct dentry *entry)
{
    struct node *dir = directory_at(entry);

    /* From here on, a write must come to the sentry, and so counts for the next set. */
    if (entry->inode && S_ISREG(entry->inode->mode) && dentry_node(entry)->contents.writers)
        inode_outdate(entry->inode, ASPECT_TERMS);
    if (dir && !dir->quiet)
        dir->quiet = host_ctime_now(dir) == dir->host_ctime;
}

void ledger_after_commit(struct dentry *entry)
{
    struct node *dir = directory_at(entry);

    if (dir && dir->quiet) {
        dir->host_ctime = host_ctime_now(dir);
        dir->quiet = false;
    }
}

static void retire_whiteout(struct dentry *entry)
{
    struct host_file *host = NULL;
    struct stat st;

    if (entry->parent->original && find_on_host(entry, &host, &st) == -ENOENT)
        directory_forget(entry);
    host_put(host);
}

/* Would anything notice if the file's bytes went from memory to the host? */
static bool needs_memory(const struct dentry *entry, const struct node *node)
{
    return entry->mounted || node->open_files ||
           (S_ISREG(node->inode.mode) && node->contents.mappers);
}

/* Lets a file that is in use show what others write. Its name on the host may go at any time. */
static void follow_host(struct dentry *entry, struct node *node)
{
    struct contents *contents = &node->contents;

    if (!node_layer(node)->follower || !node->changed || contents->edits.replaces ||
        (contents->memfd && contents->mappers) || node->hiding.stands_in)
        return;
    host_pin(node->host);
    if (entry->mounted)
        host_refresh(node->host);
    else if (!node->host->pinned)
        return;
    spending_shed(node);
    node->changed = false;
}

void ledger_retire(struct dentry *entry)
{
    if (!entry->inode) {
        retire_whiteout(entry);
        return;
    }

    struct node *node = dentry_node(entry);
    bool is_directory = S_ISDIR(node->inode.mode);

    if (!ledger_can_send(node) && !node->secret) {
        list_remove(&entry->link); /* it stays pinned, since only memory has it */
        return;
    }
    if (!entry->original || node->secret || ledger_differs(entry))
        return;
    identity_settle(entry);
    if (!is_directory && needs_memory(entry, node)) {
        if (S_ISREG(node->inode.mode) && node->written_back)
            follow_host(entry, node);
        return;
    }
    if (S_ISREG(node->inode.mode) && node->contents.copied)
        spending_shed(node);
    if (node->host && !node->hard_linked)
        host_unpin(node->host);
    if (node->kept)
        inode_put(&node->inode);
    node->changed = node->kept = false;
    list_remove(&entry->link);
    /* These stay pinned: a directory for its number, a file for what only the sandbox knows. */
    if (is_directory || node->owner_differs || !list_empty(&node->xattrs) ||
        (S_ISREG(node->inode.mode) && node->contents.spent))
        return;
    entry->pinned = entry->precious = false;
    dentry_put(entry);
}
