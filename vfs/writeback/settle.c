/* After a commit, the layer keeps only what the host did not take. */
#include <errno.h>
#include <unistd.h>

#include "vfs/writeback/export.h"

static struct exported *records_of(const struct export *export, size_t *count)
{
    *count = export->records.len / sizeof(struct exported);
    return (struct exported *)(void *)export->records.data;
}

static void settle_taken(struct exported about, const struct change_receipt *receipt)
{
    if (about.departure)
        departure_free(about.departure);
    if (about.entry)
        writeback_rebase(about.entry, receipt);
}

static void settle_refused(struct dentry *root, struct exported about,
                           const struct change_receipt *receipt)
{
    char buffer[PATH_MAX];

    if (receipt->error != RECEIPT_OVERTAKEN || (about.entry && about.entry->mounted)) {
        if (about.entry)
            writeback_refuse(about.entry, receipt);
    } else if (about.departure) {
        writeback_yield(root, about.departure->path);
        departure_free(about.departure);
    } else if (about.entry && about.entry->entered) {
        writeback_yield(root, writeback_path(about.entry, buffer) ?: "");
    }
}

static int settle_each(const struct export *export, int receipts, bool refused)
{
    struct change_receipt batch[256];
    size_t count;
    const struct exported *records = records_of(export, &count);

    for (size_t i = 0; i < count; i++) {
        const struct change_receipt *receipt = &batch[i % ARRAY_SIZE(batch)];
        size_t len = MIN(count - i, ARRAY_SIZE(batch)) * sizeof *batch;

        if (receipt == batch &&
            pread(receipts, batch, len, (off_t)(i * sizeof *batch)) != (long)len)
            return -EIO;
        if (refused && receipt->error)
            settle_refused(export->root, records[i], receipt);
        else if (!refused && !receipt->error)
            settle_taken(records[i], receipt);
    }
    return 0;
}

/* Refusals come last, so that a file stays a change if any of its names is one. */
int export_settle(struct export *export, int receipts)
{
    int error = settle_each(export, receipts, false) ?: settle_each(export, receipts, true);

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
