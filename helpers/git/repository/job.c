/* Takes the request, and deals with the files that need no more than a rule. */
#include <limits.h>

#include "helpers/git/repository/repository.h"

#define CPU_SECONDS    600
#define READABLE_MAX   64
#define GIT_NAME_BYTES (2 * PATH_MAX)

struct repository repo;

/* The host's own files say where else it keeps objects. */
static void add_alternates(struct table *readable, const char *objects)
{
    AUTO_STREAM FILE *in = fopen(word_printf("%s/info/alternates", objects), "re");
    char line[PATH_MAX];

    while (in && readable->count < READABLE_MAX && fgets(line, sizeof line, in)) {
        line[strcspn(line, "\r\n")] = '\0';

        const char *path = path_from(objects, line);

        if (*line && *line != '#' && ends_with(path, "/objects"))
            table_add(readable, path, path);
    }
}

static void confine(void)
{
    struct table stores = {0};
    const char *paths[READABLE_MAX + 5] = {repo.scratch, repo.directory, repo.shares[0],
                                           repo.shares[1] ?: repo.shares[0]};
    const char *own = word_printf("%s/objects", repo.directory);
    size_t count = 4;

    table_add(&stores, own, own);
    table_for_each(const char, store, &stores) {
        add_alternates(&stores, store);
        paths[count++] = store;
    }
    must_be_confined(confine_to_reading(paths, CPU_SECONDS));
}

static void read_request(void)
{
    struct repository_request request;
    struct repository_file head;
    char path[GIT_NAME_BYTES];

    if (fread(&request, sizeof request, 1, stdin) != 1)
        refuse("its input was cut short");
    repo.since = request.since;
    repo.force = request.force;
    repo.in_step = request.in_step;
    while (fread(&head, sizeof head, 1, stdin) == 1) {
        if (head.path_size > sizeof path || fread(path, head.path_size, 1, stdin) != 1)
            refuse("its input was cut short");

        struct file *file = allocated(malloc(sizeof *file));

        *file =
            (struct file){.kind = head.kind, head.base, head.present, head.appended, head.released};
        file->path = word_printf("%.*s", (int)head.path_size, path);
        table_add(head.kind == GIT_FILE_WORKING ? &repo.working : &repo.files, file->path, file);
    }
}

/* MERGE_HEAD and its kin name commits, one a line, that the host's next command would take in. */
static void note_commits(const struct file *file)
{
    char *rest = read_side(GUEST, file->path).data;

    for (const char *line; (line = strsep(&rest, "\n"));)
        if (*line)
            history_note_new(file->path, line);
}

static bool is_held(const struct file *file)
{
    if (file->kind == GIT_FILE_PLAN)
        return hold(file->path, "git would carry it out");
    return file->kind == GIT_FILE_SHALLOW && !repo.is_fresh && !host_has(file->path) &&
           hold(file->path, "it would cut the history short");
}

static void judge(const struct file *file)
{
    if (file->kind == GIT_FILE_STATE)
        note_commits(file);
    if (file->kind == GIT_FILE_CONFIG || file->kind == GIT_FILE_EXCLUDE)
        settings_judge(file);
    else if (file->kind == GIT_FILE_NOTE)
        advise(ADVICE_PASS, file->path);
    else if (file->kind >= GIT_FILE_WORKTREE && file->kind <= GIT_FILE_SHALLOW &&
             !(file->present && is_held(file)))
        pass_if_alone(file, file->base == BASE_ABSENT && !read_side(HOST, file->path).data);
}

void job_repository(char **args)
{
    if (!args[0] || !args[1] || !args[2])
        refuse("it needs a directory, a scratch place and a share");
    repo = (struct repository){.directory = args[0], .scratch = args[1], .shares = args + 2};
    index_prepare();
    confine();
    read_request();
    settings_read();
    worktrees_find();
    objects_open();
    refs_merge();
    table_for_each(struct worktree, tree, &repo.worktrees)
        index_merge(tree);
    table_for_each(struct file, file, &repo.files)
        if (!file->advised)
            judge(file);
    history_check();
}
