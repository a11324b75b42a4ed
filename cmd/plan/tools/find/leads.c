#include "cmd/plan/tools/find/leads.h"

#include <fcntl.h>
#include <string.h>

#include "base/host/descriptor.h"
#include "base/host/procfs.h"
#include "base/host/resolve.h"
#include "cmd/plan/tools/find/places.h"

#define HEAD_BYTES 2048
#define BLANKS     " \t\r"

static void read_head(int directory, const char *name, char head[HEAD_BYTES])
{
    AUTO_CLOSE int fd =
        openat(directory, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    ssize_t len = fd < 0 ? 0 : pread(fd, head, HEAD_BYTES - 1, 0);

    head[MAX(len, 0)] = '\0';
}

static void add_if_path(struct words *leads, const char *word)
{
    static const char *const homes[] = {"~/", "$HOME/", "${HOME}/"};

    if (word[0] == '/')
        words_add(leads, word_printf("%s", word));
    for (size_t i = 0; caller_home() && i < ARRAY_SIZE(homes); i++)
        if (strncmp(word, homes[i], strlen(homes[i])) == 0)
            words_add(leads, word_printf("%s/%s", caller_home(), word + strlen(homes[i])));
}

/* Takes the next word off a line, and the quotes off the word. NULL at the end. */
static char *next_word(char **line)
{
    char *word = *line + strspn(*line, BLANKS), *to = word, *at = word, quote = '\0';

    if (!*word)
        return NULL;
    for (; *at && (quote || !strchr(BLANKS, *at)); at++) {
        if (quote ? *at == quote : *at == '"' || *at == '\'')
            quote = (char)(quote ? '\0' : *at);
        else
            *to++ = *at;
    }
    *line = at + (*at != '\0');
    *to = '\0';
    return word;
}

static void add_line(struct words *leads, char *line, bool runs)
{
    for (const char *word; (word = next_word(&line)) && word[0] != '#';) {
        if (runs)
            add_if_path(leads, word);
        runs |= strcmp(word, "exec") == 0;
    }
}

bool script_leads(int directory, const char *name, struct words *leads)
{
    char head[HEAD_BYTES], *rest = head + strlen("#!");

    read_head(directory, name, head);
    if (strncmp(head, "#!", strlen("#!")) != 0)
        return false;
    add_line(leads, strsep(&rest, "\n"), true);
    for (char *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, "exec"))
            add_line(leads, line, false);
    return true;
}

const char *venv_home(const char *prefix)
{
    char head[HEAD_BYTES];

    read_head(AT_FDCWD, path_clean(prefix, "pyvenv.cfg"), head);

    const char *home = proc_field(head, "home");

    home = home ? home + strspn(home, BLANKS "=") : "";
    return home[0] == '/' ? word_printf("%.*s", (int)strcspn(home, "\r\n"), home) : NULL;
}
