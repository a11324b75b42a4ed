#include "cmd/plan/tools/git_identity.h"

#include <fcntl.h>
#include <string.h>

#include "base/host/descriptor.h"
#include "cmd/plan/tools/places.h"
#include "cmd/plan/view/route.h"
#include "cmd/plan/view/view.h"

#define ANSWER_MAX (64 * KIB)

static bool has_global_settings(void)
{
    return getenv("GIT_CONFIG_GLOBAL") ||
           (caller_home() && (access(path_in_home(".gitconfig"), F_OK) == 0 ||
                              access(path_in_home(".config/git/config"), F_OK) == 0));
}

void git_identity_ask(struct git_identity *identity, const char *directory)
{
    /* The system's, since the caller's PATH may lead into the workspace. */
    const char *git = has_global_settings() ? search_path_find(DEFAULT_PATH, "git") : NULL;
    AUTO_CLOSE int nothing = git ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
    const char *const args[] = {
        git,          "-C",           directory ?: "",         "config", "--global", "--null",
        "--includes", "--get-regexp", "^user\\.(name|email)$", NULL};

    *identity = (struct git_identity){
        .git = {.args = args, .environment = (const char *const *)environ, .kind = HELPER_USERS},
        .answer = nothing < 0 ? -1 : memfd_holding(NULL, 0),
    };
    if (identity->answer >= 0 && helper_start(&identity->git, nothing, identity->answer))
        identity->git.pid = 0;
    identity->git.args = NULL;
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

const char *git_identity_settings(struct git_identity *identity)
{
    AUTO_CLOSE int fd = identity->answer;
    AUTO_TEXT struct text answer = {0}, settings = {0};

    if (!identity->git.pid || helper_wait(&identity->git) || read_whole(fd, ANSWER_MAX, &answer))
        return NULL;
    text_printf(&settings, "[include]\n\tpath = /etc/gitconfig\n[user]\n");
    for (size_t at = 0; at < answer.len; at += strlen(answer.data + at) + 1)
        add_setting(&settings, answer.data + at);
    return settings.failed ? NULL : word_printf("%s", settings.data);
}
