/* Tells cordon-commit of the run and its shares: see COMMIT_SETUP. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fields.h"
#include "base/host/resolve.h"
#include "cmd/plan/plan.h"
#include "cmd/plan/view/view.h"

/* `text` may be NULL. The path in it ends at any of `ends`. */
static void add_path(struct text *out, const char *key, const char *text, const char *ends)
{
    static const char *directory;

    if (!text)
        return;
    directory = directory ?: getcwd(NULL, 0) ?: "";
    fields_add(
        out, key,
        word_printf("%s/%.*s", *text == '/' ? "" : directory, (int)strcspn(text, ends), text));
}

static void add_paths(struct text *out, const char *key, struct words texts, const char *ends)
{
    for (size_t i = 0; i < texts.count; i++)
        add_path(out, key, texts.items[i], ends);
}

static void add_own_files(struct text *out, const struct options *options)
{
    const char *const named[] = {options->audit,  options->report, options->save_changes,
                                 options->socket, options->image,  options->learn};
    char *approver = word_printf("%s", options->approver ?: "");
    struct stat st;

    for (size_t i = 0; i < ARRAY_SIZE(named); i++)
        add_path(out, "own", named[i], "");
    add_path(out, "own", options->image, ":");
    add_paths(out, "own", options->policies, "");
    add_paths(out, "own", options->layers, "");
    add_paths(out, "own", options->env_files, "");
    for (const char *word; (word = strsep(&approver, " \t\n'\";&|<>()"));)
        if (stat(word, &st) == 0 && S_ISREG(st.st_mode))
            add_path(out, "own", word, "");
}

static void add_words(struct text *out, const char *key, struct words words)
{
    for (size_t i = 0; i < words.count; i++)
        fields_add(out, key, words.items[i]);
}

static void add_share(struct text *out, const struct view *view, const struct view_entry *own)
{
    size_t len = strlen(own->path);

    fields_add_number(out, "share", own - view->entries);
    fields_add_number(out, "keeping", own->launch.keeping);
    fields_add_number(out, "role", own->role);
    fields_add_number(out, "guarded", own->launch.guarded);
    fields_add(out, "path", view_share_path(own));
    fields_add(out, "guest_path", own->path);
    if (own->turn)
        fields_add(out, "turn", own->turn);
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count;
         entry++) {
        if (view_entry_is_mount(entry) && entry > own && path_is_within(entry->path, own->path) &&
            entry->path[len])
            fields_add(out, "covered", entry->path + len + 1);
        if (entry->role == ROLE_REPOSITORY && own->role == ROLE_WORKSPACE)
            fields_add(out, "git_directory", entry->host_path);
    }
}

static void add_run(struct text *out, const struct options *options)
{
    fields_add_number(out, "diff", options->diff);
    fields_add_number(out, "commit", options->commit);
    fields_add_number(out, "review", options->review);
    fields_add_number(out, "live", options_live(options));
    fields_add_number(out, "container", options->container);
    if (options->save_changes)
        fields_add(out, "save", options->save_changes);
    add_words(out, "hide", options->hide);
    add_words(out, "show", options->show);
    add_words(out, "release", options->release);
    add_own_files(out, options);
    add_path(out, "shared", options->workspace, "");
    add_path(out, "shared", options->rootfs, "");
    add_paths(out, "shared", options->volumes, ":");
}

void plan_describe_shares(struct plan *plan)
{
    for (size_t i = 0; i < plan->view.count; i++) {
        if (plan->view.entries[i].launch.keeping == KEEP_NOTHING)
            continue;
        if (!plan->commit_setup.len)
            add_run(&plan->commit_setup, plan->options);
        add_share(&plan->commit_setup, &plan->view, &plan->view.entries[i]);
    }
}
