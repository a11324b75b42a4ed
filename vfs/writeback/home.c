#include "vfs/writeback/home.h"

#include "vfs/core/version.h"
#include "vfs/writeback/stores.h"

#define PASSES_MAX 16

static bool has_edits(const struct edits *edits)
{
    return !edits_are_in_tail(edits) || edits->tail || edits->replaces;
}

bool home_has_news(struct dentry *entry)
{
    if (!writeback_differs(entry))
        return false;

    struct node *node = dentry_node(entry);
    struct node_writeback *state = node->writeback;

    if (!state->only_mapped || !entry->original || state->refusal)
        return true;
    state->edits.replaces |= stores_collect(node) != 0;
    if (has_edits(&state->edits))
        return true;
    if (!node->contents.mappers) {
        node->contents.stores_unseen = state->only_mapped = false;
        state->written_back = true;
    }
    return false;
}

/*
 * The host renames before it writes, and fills a new directory a file at a time. So what is to
 * appear in one step must be whole there first. A new file is, since it is named last.
 */
static bool would_arrive_unfinished(struct dentry *moved)
{
    const struct node *node = dentry_node(moved);

    if (!S_ISDIR(node->inode.mode))
        return node->host && moved->original && home_has_news(moved);
    list_for_each(entry, &node_overlay(node)->changes, struct dentry, link)
        if (entry != moved && dentry_is_within(entry, moved) && home_has_news(entry))
            return true;
    return false;
}

int home_names_begin(struct dentry *dir, struct dentry *moved)
{
    const struct node *node = dentry_node(dir);
    struct flusher *flusher = writeback_of(node)->flusher;

    if (!node_overlay(node)->host.is_home)
        return 0;

    int wait = moved && would_arrive_unfinished(moved) ? flusher->flush(flusher) : 0;

    return wait ?: flusher->take_turn(flusher);
}

bool home_is_behind(struct overlay *home)
{
    list_for_each(entry, &home->changes, struct dentry, link)
        if (entry->inode && receipt_is_outage(dentry_node(entry)->writeback->refusal))
            return true;
    return false;
}

/* 1 if any has changed, or else 0 or -errno. */
static int follow_mapped_files(struct overlay *home)
{
    int outcome = 0;

    list_for_each(entry, &home->changes, struct dentry, link) {
        int followed =
            entry->inode && stores_may_follow(entry) ? stores_follow_host(dentry_node(entry)) : 0;

        outcome = outcome < 0 || !followed ? outcome : followed;
    }
    return outcome;
}

/* A pass that finds nothing new shows that the host had all of these bytes at one moment. */
int home_catch_up(struct overlay *home)
{
    int outcome = 1;

    host_expire();
    versions_outdate_all();
    for (int i = 0; outcome && i < PASSES_MAX && !home->writeback->exporting; i++)
        outcome = follow_mapped_files(home);
    return MIN(outcome, 0);
}
