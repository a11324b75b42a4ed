#include "helpers/commit/output/review.h"

#include "helpers/commit/repository/repository.h"
#include "helpers/commit/write/conflict.h"

static void add_path(struct text *out, const char *key, const char *prefix,
                     const struct change *change)
{
    size_t len = strlen(prefix);

    len -= len > 1 && !*change->path; /* the share itself needs no slash */
    fields_add(out, key,
               len || *change->path ? path_printf("%.*s%s", (int)len, prefix, change->path).text
                                    : ".");
}

/* The sentry sends a file that has only gained a name, or is mapped to be written, just in case. */
static bool is_as_it_was(struct share *share, const struct change *change)
{
    const struct change_record *head = &change->file->head;
    struct stat st;

    if (S_ISDIR(head->mode))
        return change->gone->head.base == stamp_of_directory(head->mode);
    return share && share_stat(share, change->path, &st) == 0 &&
           (change_has(change, KEEPS_MTIME) ||
            (st.st_mtim.tv_sec == head->mtime_sec && st.st_mtim.tv_nsec == head->mtime_nsec)) &&
           change_is_moot(share, change, &st);
}

bool change_is_news(struct share *share, const struct change *change)
{
    return change->fate != FATE_HIDDEN && change->fate != FATE_DONE &&
           !(change->gone && change->file && is_as_it_was(share, change));
}

bool change_is_in_dot_git(const struct change *change)
{
    return strstr(path_printf("/%s/", change->path).text, "/.git/");
}

const char *change_letter(const struct change *change)
{
    return !change->gone ? "A" : change->file || change->fate == FATE_LOST ? "C" : "D";
}

void review_list(struct share *share, const struct change_set *set, const char *prefix,
                 struct text *out)
{
    changes_for_each(change, set) {
        if (!change_is_news(share, change))
            continue;
        add_path(out, "path", prefix, change);
        fields_add(out, "change", change_letter(change));
        if (change->fate == FATE_HELD)
            fields_add(out, "held", "1");
    }
    if (share)
        share_leave(share);
}

static bool is_only_held(const struct change_set *set)
{
    changes_for_each(change, set)
        if (change->fate == FATE_OPEN || change->fate == FATE_CONFLICT ||
            change->fate == FATE_FAILED)
            return false;
    return true;
}

/* Where nothing has failed: does it stay for a held change, which is in it or was moved from it? */
static bool waits_for_held(const struct change_set *set, const struct change *change)
{
    if (change->fate != FATE_OCCUPIED)
        return change->fate == FATE_NEEDED;
    for (const struct change *below = change, *end = change_set_end_of(set, change); ++below < end;)
        if (below->fate == FATE_HELD || below->fate == FATE_NEEDED)
            return true;
    return false;
}

bool review_commit(const struct change_set *set, const char *prefix, struct text *out)
{
    bool whole = true, only_held = is_only_held(set);

    changes_for_each(change, set) {
        if (change->fate == FATE_DONE && change->merged)
            add_path(out, "merged", prefix, change);
        if (change->fate <= FATE_DONE)
            continue;
        add_path(out, "path", prefix, change);
        fields_add(out, "left", fates[change->fate].name);
        if (change->why)
            fields_add(out, "why", change->why);
        if (only_held && waits_for_held(set, change))
            fields_add(out, "held", "1");
        if (change->fate == FATE_FAILED || change->fate == FATE_LOST)
            fields_add(out, "error", strerror(-change->error));
        whole = whole && !fates[change->fate].fails;
    }
    return whole;
}

bool commit_and_tell(struct share *share, struct change_set *set, const char *prefix,
                     struct kept *journal)
{
    AUTO_TEXT struct text left = {0};
    int error = repositories_commit(share, set);
    bool whole = review_commit(set, prefix, &left);

    if (error)
        complain_errno(error, "cannot commit to %s", share->path);
    listing_tell_left(fields_of(&left));

    struct kept rest;
    int unkept = store_set(&rest, KEPT_UNWRITTEN, share, set, NULL);

    if (unkept) /* the journal then stands in for it */
        complain_errno(unkept, "cannot keep what was not written");
    if (unkept || !left.len || !is_only_held(set))
        store_tell(unkept ? journal : &rest, share, "what was not written is kept");
    held_tell(fields_of(&left), "apply",
              unkept ? NULL : word_printf("%s %s", shell_word(rest.path), shell_word(share->path)));
    store_release(&rest, true);
    store_release(journal, unkept);
    return whole && !error;
}

void review_overtaken(struct share *share, struct change_set *set, const char *prefix)
{
    changes_for_each(change, set) {
        if (change->fate != FATE_CONFLICT || change->error != RECEIPT_OVERTAKEN || !change->file)
            continue;

        struct kept kept;

        if (store_set(&kept, KEPT_UNWRITTEN, share, set, NULL) == 0 && *kept.path)
            notice("the host wrote to %s%s after the sandbox did; `cordon kept` lists the "
                   "sandbox's version",
                   prefix, change->path);
        store_release(&kept, true);
        return;
    }
}
