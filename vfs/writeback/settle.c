/* After a commit, the layer keeps only what the host did not take. */
#include <errno.h>
#include <unistd.h>

#include "vfs/overlay/directory.h"
#include "vfs/writeback/export.h"
#include "vfs/writeback/rebase.h"

static struct exported *records_of(const struct export *export, size_t *count)
{
    *count = export->records.len / sizeof(struct exported);
    return (struct exported *)(void *)export->records.data;
}

static void settle_taken(struct exported about, const struct change_receipt *receipt)
{
    struct dentry *entry = about.entry;

    if (about.departure)
        departure_free(about.departure);
    if (!entry)
        return;

    bool replaces = S_ISDIR(entry->inode->mode) && !entry->original && !entry->fills_gap;

    writeback_rebase(entry, receipt);
    /* What is hidden, or could not go to its new name, is still in the host's directory. */
    if (replaces && entry->original && writeback_of(dentry_node(entry))->met_refusal)
        directory_cover_host(entry);
}

static void settle_refused(struct dentry *root, struct exported about,
                           const struct change_receipt *receipt)
{
    char buffer[PATH_MAX];

    if (receipt->error != RECEIPT_OVERTAKEN || (about.entry && about.entry->is_root)) {
        if (about.entry)
            writeback_refuse(about.entry, receipt);
    } else if (about.departure) {
        writeback_yield(root, about.departure->path);
        departure_free(about.departure);
    } else if (about.entry && about.entry->entered) {
        writeback_yield(root, writeback_path(about.entry, buffer) ?: "");
    }
}

/* A directory that was copied to its new place has still to leave the old, if that was refused. */
static void note_refusal(struct dentry *root, struct exported about, int error, bool *origin_stays)
{
    struct dentry *entry = about.entry;

    writeback_of(dentry_node(root))->met_refusal |= error != 0;
    if (entry && !error && *origin_stays && entry->original && S_ISDIR(entry->inode->mode))
        (void)!call_writeback(dentry_node(entry), depart, entry);
    if (entry || about.is_origin)
        *origin_stays = about.is_origin && error;
}

enum pass {
    NOTE_REFUSALS,
    SETTLE_TAKEN,
    SETTLE_REFUSED
};

static int settle_each(const struct export *export, int receipts, enum pass pass)
{
    struct change_receipt batch[256];
    bool origin_stays = false;
    size_t count;
    const struct exported *records = records_of(export, &count);

    for (size_t i = 0; i < count; i++) {
        const struct change_receipt *receipt = &batch[i % ARRAY_SIZE(batch)];
        size_t len = MIN(count - i, ARRAY_SIZE(batch)) * sizeof *batch;

        if (receipt == batch &&
            pread(receipts, batch, len, (off_t)(i * sizeof *batch)) != (long)len)
            return -EIO;
        if (pass == NOTE_REFUSALS)
            note_refusal(export->root, records[i], receipt->error, &origin_stays);
        else if (pass == SETTLE_REFUSED && receipt->error)
            settle_refused(export->root, records[i], receipt);
        else if (pass == SETTLE_TAKEN && !receipt->error)
            settle_taken(records[i], receipt);
    }
    return 0;
}

/* Refusals come last, so that a file stays a change if any of its names is one. */
int export_settle(struct export *export, int receipts)
{
    int error = 0;

    for (enum pass pass = NOTE_REFUSALS; !error && pass <= SETTLE_REFUSED; pass++)
        error = settle_each(export, receipts, pass);
    writeback_of(dentry_node(export->root))->links_changed = false;
    return error;
}

void export_release(struct export *export)
{
    size_t count;
    struct exported *records = records_of(export, &count);

    for (size_t i = 0; i < count; i++)
        dentry_put(records[i].entry);
    text_release(&export->records);
    writeback_of(dentry_node(export->root))->exporting = false;
}
