#include "cmd/plan/tools/author.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/wait.h>

#include "base/checksum.h"
#include "base/host/cache.h"
#include "base/host/descriptor.h"
#include "cmd/plan/tools/find/places.h"
#include "cmd/plan/view/route.h"
#include "cmd/plan/view/view.h"

#define SETTINGS_MAX MIB
#define NOTE         "author-1"

/* All that git would read first. Empty if the caller has no settings. */
static void read_global_files(struct text *text)
{
    const char *chosen = getenv("GIT_CONFIG_GLOBAL");
    const char *const paths[] = {
        chosen
            ?: caller_home() ? path_in_home(".gitconfig")
                             : "",
        !chosen && caller_home() ? path_in_home(".config/git/config") : "",
    };

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        AUTO_CLOSE int fd = open(paths[i], O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

        text->failed |= fd >= 0 && read_whole(fd, SETTINGS_MAX, text);
    }
}

/* No LD_LIBRARY_PATH or the like, which may lead into the workspace. */
static const char *const *git_environment(void)
{
    struct words kept = {0};

    for (char **variable = environ; *variable; variable++)
        if (fnmatch("@(HOME|XDG_CONFIG_HOME|GIT_CONFIG_GLOBAL)=*", *variable, FNM_EXTMATCH) == 0)
            words_add(&kept, *variable);
    words_add(&kept, NULL);
    return kept.items;
}

static void start_git(struct author *author, const char *directory)
{
    /* The system's, since the caller's PATH may lead into the workspace. */
    const char *git = search_path_find(DEFAULT_PATH, "git");
    AUTO_CLOSE int nothing = git ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
    const char *const args[] = {
        git,          "-C",           directory ?: "",         "config", "--global", "--null",
        "--includes", "--get-regexp", "^user\\.(name|email)$", NULL};

    author->git =
        (struct helper){.args = args, .environment = git_environment(), .kind = HELPER_USERS};
    author->answer = nothing < 0 ? -1 : memfd_holding(NULL, 0);
    if (author->answer >= 0 && helper_start(&author->git, nothing, author->answer))
        author->git.pid = 0;
    author->git.args = NULL;
}

void author_ask(struct author *author, const char *directory)
{
    AUTO_TEXT struct text files = {0};
    char note[PATH_MAX];

    *author = (struct author){.answer = -1};
    read_global_files(&files);
    if (!files.len || files.failed)
        return;
    if (!strcasestr(files.data, "[include")) {
        author->version = word_printf("# %016lx\n", checksum_bytes(files.data, files.len));
        cache_read_note(NOTE, note);
        if (strncmp(note, author->version, strlen(author->version)) == 0)
            author->settings = word_printf("%s", note + strlen(author->version));
    }
    if (!author->settings)
        start_git(author, directory);
}

/* From "user.KEY\nVALUE". */
static void add_setting(struct text *settings, const char *record)
{
    const char *value = strchr(record, '\n');

    if (!value)
        return;
    record += strlen("user.");
    text_printf(settings, "\t%.*s = \"", (int)(value - record), record);
    while (*++value)
        text_printf(settings, "%s%c", strchr("\"\\\n", *value) ? "\\" : "",
                    *value == '\n' ? 'n' : *value);
    text_printf(settings, "\"\n");
}

const char *author_settings(struct author *author)
{
    AUTO_CLOSE int fd = author->answer;
    AUTO_TEXT struct text answer = {0}, settings = {0};

    if (!author->git.pid)
        return author->settings;

    int status = helper_wait(&author->git); /* 1 if neither is set */

    if (!WIFEXITED(status) || WEXITSTATUS(status) > 1 || read_whole(fd, SETTINGS_MAX, &answer))
        return NULL;
    text_printf(&settings, "[include]\n\tpath = /etc/gitconfig\n[user]\n");
    for (size_t at = 0; at < answer.len; at += strlen(answer.data + at) + 1)
        add_setting(&settings, answer.data + at);
    if (settings.failed)
        return NULL;
    if (author->version)
        cache_note(NOTE, word_printf("%s%s", author->version, settings.data));
    return word_printf("%s", settings.data);
}
