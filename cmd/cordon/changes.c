/* cordon diff, commit and apply. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#include "base/host/message.h"
#include "base/host/status.h"
#include "cmd/commands.h"
#include "cmd/live/client.h"
#include "cmd/live/usage.h"
#include "helpers/commit/guard/guard.h"
#include "helpers/commit/held.h"
#include "helpers/commit/layer.h"
#include "helpers/commit/patch.h"
#include "helpers/commit/repository/repository.h"
#include "helpers/commit/review.h"

/* Moves each `--NAME VALUE` or `--NAME=VALUE` out of `words`; or with `is_flag`, each `--NAME`. */
static struct globs take_option(char **words, const char *option, bool is_flag)
{
    struct words values = {0};
    size_t len = strlen(option);
    char **kept = words;

    for (; *words; words++) {
        if (strcmp(*words, option) == 0 && (is_flag || words[1]))
            words_add(&values, is_flag ? *words : *++words);
        else if (!is_flag && strncmp(*words, option, len) == 0 && (*words)[len] == '=')
            words_add(&values, *words + len + 1);
        else
            *kept++ = *words;
    }
    *kept = NULL;
    return (struct globs){values.items, values.count};
}

/* Changes that were saved, and the directory that they are for. */
struct saved {
    struct site site;
    struct change_set set;
    struct kept own; /* if cordon kept them, and the user did not save them */
};

/* One that others could change meanwhile is copied. The user's own needs no room on a full disk. */
static int load_set(struct change_set *set, int fd)
{
    AUTO_SPOOL struct spool spool = SPOOL_EMPTY;
    struct stat st;

    if (fstat(fd, &st) == 0 && st.st_uid == geteuid() && !(st.st_mode & (S_IWGRP | S_IWOTH)))
        return change_set_load(set, fd);
    return spool_fill_all(&spool, fd, UINT64_MAX) ?: change_set_load(set, spool.fd);
}

static int load_kept(struct saved *saved, int fd, const char *path)
{
    int error = load_set(&saved->set, fd);

    if (error == -EBADMSG)
        return complain(error, "%s is damaged, or is from a later release of cordon", path);
    (void)snprintf(saved->own.path, sizeof saved->own.path, "%s", path);
    saved->own.lock = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    flock(fd, LOCK_EX);
    return error ? complain_errno(error, "cannot read %s", path) : 0;
}

static int load(struct saved *saved, const char *path, const char *directory)
{
    struct site *site = &saved->site;
    char start[sizeof CHANGE_SET_NAME] = "";

    site->guarded = true;
    site->path = site->guest_path = realpath(directory, NULL);

    int error = site->path ? site_open(site) : -errno;

    if (error)
        return complain_errno(error, "%s", directory);

    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);

    if (fd < 0 || pread(fd, start, sizeof start - 1, 0) < 0)
        return complain_errno(-errno, "cannot read %s", path);
    error = strcmp(start, CHANGE_SET_NAME) == 0 ? load_kept(saved, fd, path)
                                                : layer_load(&saved->set, fd, path, site);
    if (error)
        return error;
    error = guard_judge(site, &saved->set);
    return error ? complain_errno(error, "cannot read %s", path) : 0;
}

int command_apply(char **words)
{
    static struct saved saved;

    saved.site.force = take_option(words, "--force", true).count;
    saved.site.release = take_option(words, "--release", false);
    saved.site.secrets =
        (struct secrets){take_option(words, "--hide", false), take_option(words, "--show", false)};
    usage_check(words, 2, 2,
                "apply [--force] [--release GLOB] [--hide GLOB] [--show GLOB] FILE DIR",
                "Writes to DIR the changes that --save-changes saved, or that a commit left.");
    return !load(&saved, words[0], words[1]) &&
                   commit_and_tell(&saved.site, &saved.set, "", &saved.own)
               ? 0
               : STATUS_FAILED;
}

static int diff_saved(const char *path, const char *directory, bool as_patch)
{
    static struct saved saved;
    AUTO_TEXT struct text fields = {0};

    if (load(&saved, path, directory) || repositories_review(&saved.site, &saved.set))
        return STATUS_FAILED;

    int error = as_patch ? patch_add(&saved.site, &saved.set, &fields) : 0;

    if (!as_patch)
        review_list(&saved.site, &saved.set, "", &fields);
    if (error || fields.failed)
        return complain(STATUS_FAILED, "cannot show %s: %s", path,
                        strerror(error ? -error : ENOMEM));
    patch_show(fields_get(fields_of(&fields), "patch") ?: "");
    review_print_list(fields_of(&fields), stdout);
    return 0;
}

int command_diff(char **words)
{
    bool as_patch = take_option(words, "--patch", true).count;

    usage_check(
        words, 1, 2, "diff [--patch] SANDBOX | FILE DIR",
        "Lists the changes to a live sandbox's workspace, or those that FILE holds for DIR.");
    if (words[1])
        return diff_saved(words[0], words[1], as_patch);

    AUTO_CALL struct live_call call = live_call_new(words[0], "diff");

    fields_add_number(&call.request, "patch", as_patch);

    int error = live_ask(&call);

    if (error)
        return live_complain(&call, error);
    if (as_patch)
        patch_show(fields_get(call.reply, "patch") ?: "");
    else
        review_print_list(call.reply, stdout);
    return 0;
}

int command_commit(char **words)
{
    struct globs release = take_option(words, "--release", false);

    usage_check(words, 1, 1, "commit [--release GLOB] SANDBOX",
                "Writes a live sandbox's changes to its workspace and its :rw volumes.");

    AUTO_CALL struct live_call call = live_call_new(words[0], "commit");

    for (size_t i = 0; i < release.count; i++)
        fields_add(&call.request, "release", release.items[i]);

    int error = live_ask(&call);

    if (error)
        return live_complain(&call, error);
    held_tell(call.reply, "commit", shell_word(words[0]));
    return review_print_left(call.reply) ? 0 : STATUS_FAILED;
}
