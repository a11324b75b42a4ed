/* Text that both sides have edited, in different places. `cordon-git merge` merges it. */
#include "base/timer.h"
#include "helpers/commit/share/broker.h"
#include "helpers/commit/write/conflict.h"

#define TEXT_MAX CHANGE_WAS_MAX
/* Texts are sent in batches of about this size, to bound the memory that they take. */
#define BATCH_BYTES (32 * MIB)

struct question {
    const struct change *change;
    file_stamp host; /* of the file that was read */
};

struct batch {
    struct text texts;
    struct question questions[1024];
    size_t count;
};

/* git's own files are lists that mean something, and are left to those who know what. */
static bool is_gits(const struct share *share, const char *path)
{
    return strcmp(strrchr(share->path, '.') ?: "", ".git") == 0 || strncmp(path, ".git/", 5) == 0 ||
           strstr(path, "/.git/");
}

/* Did the guest move it from a path that it left empty, and that the host has since written to? */
static bool left_edits_behind(const struct change *change)
{
    const struct change *source = change->source;

    return change->fate == FATE_OPEN && source && source->fate == FATE_CONFLICT && !source->file &&
           !source->amended && !change->arrived;
}

static bool is_candidate(const struct change *change)
{
    if (change->amended || !change->file || change->file->linked)
        return false;
    return left_edits_behind(change) || (change->fate == FATE_CONFLICT && change->was &&
                                         change->error != -EBUSY && !change->source);
}

static void write_merged(FILE *out, struct question question, const char *bytes, size_t len)
{
    const struct change *change = question.change;
    struct timespec now = nanos_to_timespec(time_real());
    struct change_record head = change->file->head;

    head.size = len;
    head.mtime_sec = now.tv_sec;
    head.mtime_nsec = now.tv_nsec;
    change_write_gone(out, (change->source ?: change)->path, S_IFREG, question.host);
    if (change->source) {
        head.base = question.host;
        if (change->host_type)
            change_write_gone(out, change->path, change->host_type, change->host_stamp);
    }
    change_write_whole(out, head, change->path, bytes);
}

static void ask(struct batch *batch, struct share *share, const struct change *change, FILE *out)
{
    const struct change *home = change->source ?: change;

    if (!is_candidate(change) || is_gits(share, change->path) || is_gits(share, home->path))
        return;

    struct stat st;
    struct piece base;
    AUTO_BYTES char *guests = record_contents(change->file, TEXT_MAX);
    AUTO_BYTES char *hosts = guests ? share_contents(share, home->path, TEXT_MAX, &st) : NULL;

    /* One that it only moved takes the host's bytes, whatever they are. */
    if (hosts && change->source && change_has(change, KEEPS_MTIME))
        return write_merged(out, (struct question){change, stamp_of(&st)}, hosts, st.st_size);
    if (!hosts || !change_old_contents(home, &base) || strlen(hosts) != (size_t)st.st_size ||
        strlen(guests) != change->file->head.size || memchr(base.bytes, 0, base.len))
        return;
    text_printf(&batch->texts, "%.*s%c%s%c%s%c", (int)base.len, base.bytes, 0, hosts, 0, guests, 0);
    batch->questions[batch->count++] = (struct question){change, stamp_of(&st)};
}

static void merge_batch(struct batch *batch, struct share *share, FILE *out)
{
    const struct helper_job job = {"merge edits in", share->path, {"cordon-git", "merge"}};
    AUTO_TEXT struct text answers = {0};
    struct fields rest = {0}, answer;

    if (batch->count && broker_run(&job, &batch->texts, &answers) == 0)
        rest = fields_of(&answers);
    for (size_t i = 0; i < batch->count && fields_take_record(&rest, "clean", &answer); i++) {
        const char *text = fields_get(answer, "text");

        if (text && strlen(text) <= 2 * TEXT_MAX)
            write_merged(out, batch->questions[i], text, strlen(text));
    }
    text_release(&batch->texts);
    batch->count = 0;
}

int merge_conflicts(struct share *share, struct change_set *set)
{
    static struct batch batch;
    bool any = false;

    changes_for_each(change, set)
        any |= is_candidate(change);
    if (!any)
        return 0;

    AUTO_CLOSE int merged = memfd_holding(NULL, 0);
    FILE *out = change_write_open(merged);

    changes_for_each(change, set) {
        ask(&batch, share, change, out);
        if (batch.count == ARRAY_SIZE(batch.questions) || batch.texts.len >= BATCH_BYTES)
            merge_batch(&batch, share, out);
    }
    merge_batch(&batch, share, out);

    int error = change_write_close(out) ?: change_set_amend(set, merged);

    changes_for_each(change, set)
        change->merged |= change->amended && !change->assessed && change->file;
    return error;
}
