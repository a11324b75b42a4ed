#include "helpers/commit/write/merge.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "abi/helpers/merge.h"
#include "base/timer.h"
#include "helpers/commit/share/broker.h"

/* Texts are sent in batches of about this size, to bound the memory that they take. */
#define BATCH_BYTES (32 * MIB)

struct question {
    const struct change *change;
    struct stat host;
};

struct batch {
    FILE *texts;
    struct question questions[1024];
    size_t count;
};

/* git's own files are lists that mean something, and are left to those who know what. */
static bool is_gits(const struct share *share, const char *path)
{
    return strcmp(strrchr(share->path, '.') ?: "", ".git") == 0 || strncmp(path, ".git/", 5) == 0 ||
           strstr(path, "/.git/");
}

static void write_text(FILE *out, const char *bytes, uint64_t len)
{
    (void)fwrite(&len, sizeof len, 1, out);
    (void)fwrite(bytes, 1, len, out);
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

static void write_merged(FILE *out, const struct question *question, const char *bytes, size_t len)
{
    const struct change *change = question->change;
    struct timespec now = nanos_to_timespec(time_real());
    struct change_record head = change->file->head;

    head.size = len;
    head.mtime_sec = now.tv_sec;
    head.mtime_nsec = now.tv_nsec;
    change_write_gone(out, (change->source ?: change)->path, S_IFREG, stamp_of(&question->host));
    if (change->source) {
        head.base = stamp_of(&question->host);
        if (change->host_type)
            change_write_gone(out, change->path, change->host_type, change->host_stamp);
    }
    change_write_record(out, head, change->path);
    change_write_contents(out, bytes, len);
}

static void ask(struct batch *batch, struct share *share, const struct change *change, FILE *out)
{
    const struct change *home = change->source ?: change;

    if (!is_candidate(change) || is_gits(share, change->path) || is_gits(share, home->path))
        return;

    struct question question = {.change = change};
    struct piece base;
    AUTO_BYTES char *guests = record_contents(change->file, MERGE_TEXT_MAX);
    AUTO_BYTES char *hosts =
        guests ? share_contents(share, home->path, MERGE_TEXT_MAX, &question.host) : NULL;
    size_t hosts_len = question.host.st_size;

    /* One that it only moved takes the host's bytes, whatever they are. */
    if (hosts && change->source && change_has(change, KEEPS_MTIME))
        return write_merged(out, &question, hosts, hosts_len);
    if (!hosts || !change_old_contents(home, &base) || strlen(hosts) != hosts_len ||
        strlen(guests) != change->file->head.size || memchr(base.bytes, 0, base.len))
        return;
    write_text(batch->texts, base.bytes, base.len);
    write_text(batch->texts, hosts, hosts_len);
    write_text(batch->texts, guests, change->file->head.size);
    batch->questions[batch->count++] = question;
}

static void take_answers(const struct batch *batch, int answers, FILE *out)
{
    uint64_t len;

    for (size_t i = 0; i < batch->count && read(answers, &len, sizeof len) == sizeof len; i++) {
        if (len == MERGE_OVERLAPS)
            continue;

        AUTO_BYTES char *bytes = len <= 2 * MERGE_TEXT_MAX ? malloc(len + 1) : NULL;

        if (!bytes || read(answers, bytes, len) != (ssize_t)len)
            return;
        write_merged(out, &batch->questions[i], bytes, len);
    }
}

/* Merges a batch of the changes from `next` on, and returns the first that it did not look at. */
static struct change *merge_batch(struct share *share, const struct change_set *set,
                                  struct change *next, FILE *out)
{
    static struct batch batch;
    const char *const args[] = {"cordon-git", "merge", NULL};
    struct change *end = set->changes + set->count;
    int texts = memfd_create("texts", MFD_CLOEXEC);

    batch.count = 0;
    if (texts < 0 || !(batch.texts = fdopen(texts, "w"))) {
        fd_close_at(&texts);
        return end;
    }
    for (; next < end && batch.count < ARRAY_SIZE(batch.questions) &&
           ftell(batch.texts) < (long)BATCH_BYTES;
         next++)
        ask(&batch, share, next, out);

    AUTO_CLOSE int answers = batch.count && fflush(batch.texts) == 0
                                 ? broker_run(args, texts, "merge edits in", share->path)
                                 : -1;

    (void)fclose(batch.texts);
    if (answers >= 0)
        take_answers(&batch, answers, out);
    return next;
}

int merge_conflicts(struct share *share, struct change_set *set)
{
    struct change *next = set->changes, *end = set->changes + set->count;

    while (next < end && !is_candidate(next))
        next++;
    if (next == end)
        return 0;

    AUTO_CLOSE int merged = memfd_create("merged", MFD_CLOEXEC);
    FILE *out = change_write_open(merged);

    if (!out)
        return -ENOMEM;
    while (next < end)
        next = merge_batch(share, set, next, out);

    int error = change_write_close(out) ?: change_set_amend(set, merged);

    changes_for_each(change, set)
        change->merged |= change->amended && !change->assessed && change->file;
    return error;
}
