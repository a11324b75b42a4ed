#include "vfs/overlay/watched.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/heap.h"
#include "vfs/core/inotify.h"
#include "vfs/overlay/directory.h"
#include "vfs/overlay/hooks.h"
#include "vfs/overlay/identity.h"

#define HOST_COOKIES (1U << 31) /* the guest's own count up from 1 */

struct known_name {
    struct list link;
    struct hash_node by_name;
    struct look look;
    bool found; /* by the scan that is under way */
    char name[];
};

static bool is_reporting; /* so the event that is being delivered has been noted already */

static struct look look_at(const struct inode *inode)
{
    struct look look = {inode->ino, inode->mode, inode->uid, inode->gid, 0, 0};

    if (!S_ISDIR(inode->mode)) {
        look.size = inode->size;
        look.mtime = timespec_to_nanos(inode->mtime);
    }
    return look;
}

static uint64_t hash_name(const char *name)
{
    return hash_bytes(name, strlen(name), 0);
}

/* The keyed hash stands for the name. */
static struct known_name *find_name(struct watched *watched, const char *name)
{
    return hash_lookup(&watched->by_name, hash_name(name), struct known_name, by_name);
}

static void forget_name(struct watched *watched, struct known_name *known)
{
    list_remove(&known->link);
    hash_remove(&watched->by_name, &known->by_name);
    heap_free(known);
}

void watched_forget_names(struct watched *watched)
{
    list_for_each(known, &watched->names, struct known_name, link)
        forget_name(watched, known);
}

static bool learn_name(struct watched *watched, const char *name, struct look look)
{
    size_t size = strlen(name) + 1;
    struct known_name *known = find_name(watched, name);

    if (!known) {
        if (!(known = heap_alloc(sizeof *known + size)))
            return false;
        memcpy(known->name, name, size);
        list_append(&watched->names, &known->link);
        hash_insert(&watched->by_name, &known->by_name, hash_name(name));
    }
    known->look = look;
    known->found = true;
    return true;
}

void watched_note(struct watched *watched, const char *name)
{
    if (is_reporting)
        return;
    if (!name) {
        watched->look = look_at(watched->dentry->inode);
        return;
    }

    struct dentry *entry = dentry_cached(watched->dentry, name);
    struct known_name *known = find_name(watched, name);

    if (entry && entry->inode && !directory_unlists(entry, false))
        learn_name(watched, name, look_at(entry->inode));
    else if (known)
        forget_name(watched, known);
}

/* With no name, the events are the watched file's own. */
static void report(struct watched *watched, const char *name, mode_t mode, uint32_t events,
                   uint32_t cookie)
{
    static const uint32_t in_order[] = {IN_DELETE, IN_MOVED_FROM, IN_CREATE,      IN_MOVED_TO,
                                        IN_MODIFY, IN_ATTRIB,     IN_CLOSE_WRITE, IN_MOVE_SELF};

    is_reporting = true;
    for (size_t i = 0; i < ARRAY_SIZE(in_order); i++)
        if (events & in_order[i])
            inotify_report_name(watched->dentry->inode, name, mode, in_order[i], cookie);
    is_reporting = false;
}

/* Bytes in memory are the guest's, which has told of its own changes. */
static bool is_guests(struct inode *inode)
{
    const struct node *node = node_of(inode);

    return !node->host || (S_ISREG(inode->mode) && node->contents.copied && node->changed);
}

/* Has the host taken its name, for the guest too? */
static bool has_lost_name(struct dentry *dentry)
{
    return !node_recheck(dentry_node(dentry)) && !dentry->deleted &&
           !identity_outlives_name(dentry);
}

/* ---- Comparing. ---- */

/* The events that would have made one file's look into the other. */
static uint32_t events_between(struct look old, struct look now)
{
    uint32_t events =
        old.mode != now.mode || old.uid != now.uid || old.gid != now.gid ? IN_ATTRIB : 0;

    if (old.size != now.size || old.mtime != now.mtime)
        events |= S_ISREG(now.mode) ? IN_MODIFY | IN_CLOSE_WRITE : IN_ATTRIB;
    return events;
}

/* Returns 0, or -errno if it cannot be told what is there. */
static int compare_name(struct watched *watched, const char *name, bool reporting)
{
    AUTO_DENTRY struct dentry *entry = NULL;
    int error = directory_find(watched->dentry, name, false, &entry);

    if (error && error != -ENOENT)
        return error;

    struct known_name *known = find_name(watched, name);

    if (error || directory_unlists(entry, false)) {
        mode_t mode = known ? known->look.mode : 0;

        if (known)
            forget_name(watched, known);
        report(watched, name, mode, known && reporting ? IN_DELETE : 0, 0);
        return 0;
    }

    struct look now = look_at(entry->inode);
    uint32_t events = IN_CREATE | (S_ISREG(now.mode) ? IN_MODIFY | IN_CLOSE_WRITE : 0);

    if (known)
        events = known->look.ino == now.ino ? events_between(known->look, now) : IN_MOVED_TO;
    if (learn_name(watched, name, now) && reporting && !entry->mounts && !is_guests(entry->inode))
        report(watched, name, now.mode, events, 0);
    return 0;
}

static void compare_names(struct watched *watched, bool reporting)
{
    struct dentry *dir = watched->dentry;
    char name[NAME_MAX + 1];

    if (dir->deleted || directory_complete(dir))
        return;
    list_for_each(known, &watched->names, struct known_name, link)
        known->found = false;
    for (struct dentry *at = directory_next(dir, NULL), *next; at; at = next) {
        next = directory_next(dir, at);
        *stpncpy(name, at->name, NAME_MAX) = '\0';
        if (compare_name(watched, name, reporting))
            return;
    }
    list_for_each(known, &watched->names, struct known_name, link) {
        *stpncpy(name, known->name, NAME_MAX) = '\0';
        if (!known->found && compare_name(watched, name, reporting))
            return;
    }
}

static void compare_self(struct watched *watched, bool with_names, bool reporting)
{
    struct node *node = dentry_node(watched->dentry);
    bool gone = has_lost_name(watched->dentry);
    struct look now = look_at(&node->inode);
    uint32_t events = is_guests(&node->inode) ? 0 : events_between(watched->look, now);

    if (gone && !watched->gone && !(node->host->unlinked && S_ISDIR(now.mode)))
        events |= node->host->unlinked ? IN_ATTRIB : IN_MOVE_SELF;
    watched->look = now;
    watched->gone = gone;
    if (S_ISDIR(now.mode) && (with_names || gone))
        compare_names(watched, reporting);
    if (!reporting)
        return;
    report(watched, NULL, now.mode, events, 0);
    if (gone)
        inotify_report_if_gone(&node->inode);
}

void watched_compare(struct watched *watched, const char *name)
{
    if (name)
        compare_name(watched, name, true);
    else
        compare_self(watched, false, true);
}

void watched_compare_all(struct watched *watched, bool reporting)
{
    compare_self(watched, true, reporting);
}

/* ---- Relaying. The host may since have done more, of which later events will tell. ---- */

/* Does the guest see something else there, whatever the host does with its own? */
static bool is_covered(struct dentry *entry, uint32_t mask)
{
    if (!entry->inode)
        return entry->pinned; /* a whiteout */

    const struct node *node = dentry_node(entry);

    if (entry->mounts || is_guests(entry->inode) || node->host->packed || node->host->frozen)
        return true;
    /* What the guest has put somewhere stays there, and so does a directory that it wrote in. */
    return (entry->placed && !identity_is_at_origin(entry)) ||
           ((mask & (IN_CREATE | IN_DELETE | IN_MOVE)) && S_ISDIR(entry->inode->mode) &&
            identity_outlives_name(entry));
}

/* Whether to report it. A name that was never shown comes and goes unheard. */
static bool take_event(struct watched *watched, const char *name, uint32_t mask, mode_t type,
                       struct dentry *entry)
{
    const struct node *dir = dentry_node(watched->dentry);
    struct known_name *known = find_name(watched, name);

    if (mask & (IN_DELETE | IN_MOVED_FROM)) {
        if (known)
            forget_name(watched, known);
        return known;
    }
    if (entry ? directory_unlists(entry, false)
              : !known && call_hiding(dir, name_is_telling, dir, name, S_ISDIR(type)))
        return false;
    learn_name(watched, name, entry ? look_at(entry->inode) : (struct look){.mode = type});
    return !known || !(mask & IN_CREATE);
}

static void relay_name(struct watched *watched, const char *name, uint32_t mask, uint32_t cookie)
{
    AUTO_DENTRY struct dentry *entry = NULL;
    mode_t type = mask & IN_ISDIR ? S_IFDIR : S_IFREG;
    int error = directory_find(watched->dentry, name, false, &entry);
    struct dentry *cached = dentry_cached(watched->dentry, name);

    if ((cached && is_covered(cached, mask)) || (error && error != -ENOENT && error != -ENOMEM))
        return;
    if (entry && S_ISREG(entry->inode->mode) && dentry_node(entry)->contents.stands_in)
        compare_name(watched, name, true);
    else if (take_event(watched, name, mask, type, entry))
        report(watched, name, type, mask, cookie ? hash_number(cookie) | HOST_COOKIES : 0);
}

static void relay_self(struct watched *watched, uint32_t mask)
{
    struct node *node = dentry_node(watched->dentry);
    bool gone = has_lost_name(watched->dentry);

    if (is_guests(&node->inode) || (S_ISREG(node->inode.mode) && node->contents.stands_in))
        return compare_self(watched, false, true);
    /* With no descriptor to see it by, only the event can say that it has lost its last name. */
    if (gone && ((mask & IN_DELETE_SELF) || ((mask & IN_ATTRIB) && !watched->gone &&
                                             node->host->fd < 0 && node->inode.nlink == 1)))
        node->inode.nlink = 0;
    watched->look = look_at(&node->inode);
    watched->gone = gone;
    if (gone || !(mask & IN_MOVE_SELF) || identity_is_in_place(watched->dentry))
        report(watched, NULL, node->inode.mode, mask, 0);
    /* The host says so itself only if no descriptor of ours was left to see it by. */
    if (gone && (mask & IN_DELETE_SELF))
        node->inode.nlink = 0;
    if (gone && !node->inode.nlink)
        compare_self(watched, false, true);
}

void watched_relay(struct watched *watched, const char *name, uint32_t mask, uint32_t cookie)
{
    const struct host_file *host = dentry_node(watched->dentry)->host;

    if (!host || host->frozen || watched->dentry->deleted)
        return;
    if (name)
        relay_name(watched, name, mask, cookie);
    else
        relay_self(watched, mask);
}

void watched_relay_removal(struct watched *watched)
{
    struct node *node = dentry_node(watched->dentry);

    if (has_lost_name(watched->dentry) && node->host->unlinked)
        compare_self(watched, false, true);
}
