/* cordon diff, commit, apply and kept. What needs a change set is left to cordon-commit. */
#include <argz.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "abi/helpers/commit.h"
#include "abi/helpers/listing.h"
#include "base/host/helper.h"
#include "base/host/message.h"
#include "base/host/status.h"
#include "base/host/words.h"
#include "cmd/commands.h"
#include "cmd/live/client.h"
#include "cmd/live/usage.h"

/*
 * Moves each `--NAME VALUE` or `--NAME=VALUE` out of `words`, and into the field NAME. With
 * `is_flag` it is each `--NAME`, and the value is 1.
 */
static void take_option(char **words, const char *option, bool is_flag, struct text *fields)
{
    size_t len = strlen(option);
    char **kept = words;

    for (; *words; words++) {
        if (strcmp(*words, option) == 0 && (is_flag || words[1]))
            fields_add(fields, option + 2, is_flag ? "1" : *++words);
        else if (!is_flag && strncmp(*words, option, len) == 0 && (*words)[len] == '=')
            fields_add(fields, option + 2, *words + len + 1);
        else
            *kept++ = *words;
    }
    *kept = NULL;
}

/* Executes `cordon-commit COMMAND` with these fields. If it cannot, says why and returns a status.
 */
static int become_helper(const char *command, const struct text *options)
{
    struct words args = {0};
    int program = options->failed ? -ENOMEM : helper_open(COMMIT_PROGRAM);

    words_add(&args, COMMIT_PROGRAM);
    words_add(&args, command);
    for (const char *field = NULL; (field = argz_next(options->data, options->len, field));)
        words_add(&args, field);
    words_add(&args, NULL);
    if (program >= 0)
        fexecve(program, (char **)args.items, (char **)commit_environment());
    complain_errno(program < 0 ? program : -errno, "cannot run " COMMIT_PROGRAM);
    return STATUS_FAILED;
}

/* `words` are FILE and DIR. */
static int hand_over_saved(const char *command, char **words, struct text *options)
{
    fields_add(options, "file", words[0]);
    fields_add(options, "directory", words[1]);
    return become_helper(command, options);
}

int command_apply(char **words)
{
    AUTO_TEXT struct text options = {0};

    take_option(words, "--force", true, &options);
    take_option(words, "--release", false, &options);
    take_option(words, "--hide", false, &options);
    take_option(words, "--show", false, &options);
    usage_check(words, 2, 2,
                "apply [--force] [--release GLOB] [--hide GLOB] [--show GLOB] FILE DIR",
                "Writes to DIR the changes that --save-changes saved, or that a commit left.");
    return hand_over_saved("apply", words, &options);
}

int command_kept(char **words)
{
    AUTO_TEXT struct text options = {0};

    take_option(words, "--prune", true, &options);
    usage_check(words, 0, 0, "kept [--prune]",
                "Lists the changes that were kept and not written, newest first, each with the\n"
                "command that applies it. --prune removes them all, except any that are in use.");
    return become_helper("kept", &options);
}

int command_diff(char **words)
{
    AUTO_TEXT struct text options = {0};

    take_option(words, "--patch", true, &options);

    bool as_patch = options.len;

    usage_check(
        words, 1, 2, "diff [--patch] SANDBOX | FILE DIR",
        "Lists the changes to a live sandbox's workspace, or those that FILE holds for DIR.");
    if (words[1])
        return hand_over_saved("diff", words, &options);

    AUTO_CALL struct live_call call = live_call_new(words[0], "diff");

    fields_add_number(&call.request, "patch", as_patch);

    int error = live_ask(&call);

    if (error)
        return live_complain(&call, error);
    if (as_patch)
        patch_show(fields_get(call.reply, "patch") ?: "");
    else
        listing_print(call.reply, stdout);
    return 0;
}

int command_commit(char **words)
{
    AUTO_CALL struct live_call call = live_call_new(NULL, "commit");

    take_option(words, "--release", false, &call.request);
    usage_check(words, 1, 1, "commit [--release GLOB] SANDBOX",
                "Writes a live sandbox's changes to its workspace and its :rw volumes.");
    call.sandbox = words[0];

    int error = live_ask(&call);

    if (error)
        return live_complain(&call, error);
    held_tell(call.reply, "commit", shell_word(words[0]));
    return listing_tell_left(call.reply) ? 0 : STATUS_FAILED;
}
