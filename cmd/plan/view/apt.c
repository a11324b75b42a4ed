#include "cmd/plan/view/apt.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "abi/secrets/git_tokens.h"
#include "abi/secrets/glob.h"
#include "base/host/descriptor.h"
#include "base/host/procfs.h"

#define SETTINGS_MAX MIB
/* The last part of a UUID. */
#define TOKEN_MIN 12

#define DIGITS "0123456789"
#define LOWER  "abcdefghijklmnopqrstuvwxyz"
#define UPPER  "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

struct apt {
    struct view *view;
    const struct options *options;
    struct text sources; /* all that the guest is shown of them */
};

static bool is_hidden(const char *path, const struct options *options)
{
    struct globs hide = {options->hide.items, options->hide.count};

    for (struct shared_path part = {path, 0, 0, ""}; shared_path_descend(&part);)
        if (globs_match(hide, &part))
            return true;
    return false;
}

static bool read_public(const struct apt *apt, const char *path, struct text *out)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    struct stat st;

    return !is_hidden(path, apt->options) && !fstat(fd, &st) && S_ISREG(st.st_mode) &&
           (st.st_mode & S_IROTH) && !read_whole(fd, SETTINGS_MAX, out) && out->len &&
           strlen(out->data) == out->len;
}

/*
 * They have a grammar, so a file is shown whole or not at all. A way out of the host is of no use
 * inside, and is the usual place for a password.
 */
static void add_settings(struct apt *apt, const char *path)
{
    static const char *const words[] = {"proxy", "passw", "token", "secret", "sslkey"};
    AUTO_TEXT struct text text = {0};

    if (!read_public(apt, path, &text) || has_url_with_login(text.data, text.len))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (strcasestr(text.data, words[i]))
            return;
    view_add_public(apt->view, path, apt->options->read_only);
}

/* Of a run of letters and digits. Not "Documentation", "kubernetes130" or "20250520T000000Z". */
static bool is_token(const char *run, size_t len)
{
    const char *number = run + !!isupper((uint8_t)*run);

    number += strspn(number, LOWER);
    return len >= TOKEN_MIN && (number == run || number + strspn(number, DIGITS) != run + len) &&
           fnmatch("20??????T??????Z*", run, 0) != 0;
}

/* Is there one after the host of a URL in this line? */
static bool has_token(const char *line)
{
    enum {
        OUTSIDE,
        IN_HOST,
        IN_PATH
    } place = OUTSIDE;

    for (size_t len; *line && *line != '\n'; line += len ?: 1) {
        len = strspn(line, DIGITS LOWER UPPER);
        if (place == IN_PATH && is_token(line, len))
            return true;
        if (isspace((uint8_t)*line)) {
            place = OUTSIDE;
        } else if (place == OUTSIDE && strncmp(line, "://", strlen("://")) == 0) {
            place = IN_HOST;
            len = strlen("://");
        } else if (place == IN_HOST && strchr("/?", *line)) {
            place = IN_PATH;
        }
    }
    return false;
}

/* A source loses its login, and any comment with a token. One that needs a token is left out. */
static void add_source(struct apt *apt, const char *path)
{
    AUTO_TEXT struct text text = {0};

    if (!read_public(apt, path, &text))
        return;

    bool is_changed = git_tokens_remove(text.data, text.len, false);

    for (char *line = text.data, *end; *line; line = end + !!*end) {
        end = strchrnul(line, '\n');
        if (!has_token(line))
            continue;
        if (line[strspn(line, " \t")] != '#')
            return;
        memset(line, '#', end - line);
        is_changed = true;
    }
    text_printf(&apt->sources, "%s\n", text.data);
    if (is_changed)
        view_add(apt->view, ENTRY_TEXT, path)->text = word_printf("%s", text.data);
    else
        view_add_public(apt->view, path, apt->options->read_only);
}

/*
 * A list is named after its URL, with "_" for "/", and "%xx" for "_" and the like. It is shown if
 * each word of its repository's part is in a source that is, so its name tells nothing new.
 */
static void add_list(struct apt *apt, const char *path)
{
    const char *at = basename(path), *end = strstr(at, "_dists_") ?: strrchr(at, '_');

    if (!end || !apt->sources.len)
        return;
    for (size_t len; at < end; at += len ?: *at == '%' ? strlen("%xx") : 1) {
        len = strspn(at, DIGITS LOWER UPPER);
        if (!memmem(apt->sources.data, apt->sources.len, at, len))
            return;
    }
    view_add_public(apt->view, path, apt->options->read_only);
}

static void add_each(struct apt *apt, const char *directory,
                     void (*add)(struct apt *apt, const char *path))
{
    struct stat st;
    AUTO_DIR DIR *dir = !stat(directory, &st) && (st.st_mode & S_IXOTH) ? opendir(directory) : NULL;

    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        add(apt, word_printf("%s/%s", directory, entry->d_name));
}

void view_add_apt(struct view *view, const struct options *options)
{
    struct apt apt = {.view = view, .options = options};

    add_settings(&apt, "/etc/apt/apt.conf");
    add_each(&apt, "/etc/apt/apt.conf.d", add_settings);
    add_source(&apt, "/etc/apt/sources.list");
    add_each(&apt, "/etc/apt/sources.list.d", add_source);
    /* What mirror+file: names on the cloud images of Debian and of Ubuntu. */
    add_each(&apt, "/etc/apt/mirrors", add_source);
    add_source(&apt, "/etc/apt/apt-mirrors.txt");
    add_each(&apt, "/var/lib/apt/lists", add_list);
    text_release(&apt.sources);
}
