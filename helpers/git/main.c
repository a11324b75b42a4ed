#include <errno.h>
#include <sys/resource.h>

#include "helpers/git/jobs.h"

static const struct {
    const char *name;
    void (*run)(char **args);
} jobs[] = {
    {"committed", job_committed},   {"diff", job_diff},
    {"merge", job_merge},           {"programs", job_programs},
    {"repository", job_repository},
};

const char *after(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

bool ends_with(const char *text, const char *suffix)
{
    return strlen(text) >= strlen(suffix) &&
           strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

void must_be_confined(int error)
{
    if (error)
        refuse("cannot confine libgit2: %s", strerror(-error));
}

int checked(int status)
{
    if (status < 0)
        refuse("%s", git_error_last() ? git_error_last()->message : "libgit2 failed");
    return status;
}

const struct row *config_entries(const char *path)
{
    git_config *config;
    git_config_iterator *entries;
    git_config_entry *entry;
    struct row *rows = array_grow(NULL, 0, sizeof *rows);
    size_t count = 0;

    if (git_config_open_ondisk(&config, path) || git_config_iterator_new(&entries, config))
        return NULL;
    while (git_config_next(&entry, entries) == 0) {
        rows[count] =
            (struct row){word_printf("%s", entry->name), word_printf("%s", entry->value ?: "true")};
        count += !entry->include_depth;
        rows = array_grow(rows, count, sizeof *rows);
    }
    rows[count].key = NULL;
    git_config_iterator_free(entries);
    git_config_free(config);
    return rows;
}

/* libgit2 would spend most of a job's time parsing the host's certificates, if it could open them.
 */
static void start_libgit2(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, files.rlim_max}))
        refuse("%s", strerror(errno));

    int status = git_libgit2_init();

    if (setrlimit(RLIMIT_NOFILE, &files))
        refuse("%s", strerror(errno));
    checked(status);
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(jobs); i++) {
        if (strcmp(argv[1], jobs[i].name) != 0)
            continue;
        start_libgit2();
        jobs[i].run(argv + 2);
        if (fflush(stdout) || ferror(stdout))
            refuse("%s", strerror(errno));
        _exit(0);
    }
    refuse("cordon-git is for cordon to run\n");
}
