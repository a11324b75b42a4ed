#include "base/git_tokens.h"

#include <ctype.h>
#include <string.h>

struct span {
    const char *start, *end;
};

static const char *skip_until(const char *at, const char *end, const char *stops)
{
    while (at < end && !isspace((uint8_t)*at) && !strchr(stops, *at))
        at++;
    return at;
}

/* In either case. */
static bool has_word(struct span text, const char *word)
{
    size_t len = strlen(word);

    for (const char *at = text.start; (size_t)(text.end - at) >= len; at++)
        if (tolower((uint8_t)*at) == *word && strncasecmp(at, word, len) == 0)
            return true;
    return false;
}

/* What must go of the URL whose host, or login, starts at `at`. It may be empty. */
static struct span login_of(struct span text, const char *at)
{
    const char *sign = memrchr(at, '@', skip_until(at, text.end, "/\"") - at);
    struct span scheme = {at - MIN(at - text.start, (long)strlen("ssh+git://")), at};

    if (!sign)
        return (struct span){at, at};
    if (has_word(scheme, "ssh://") || has_word(scheme, "ssh+git://"))
        return (struct span){memchr(at, ':', sign - at) ?: sign, sign};
    return (struct span){at, sign + 1};
}

/* Moves `rest` on to just past the next "://". */
static bool next_url(struct span *rest)
{
    const char *found = memmem(rest->start, rest->end - rest->start, "://", 3);

    rest->start = found ? found + 3 : rest->end;
    return found;
}

bool has_url_with_login(const char *text, size_t len)
{
    struct span whole = {text, text + len};

    for (struct span rest = whole; next_url(&rest);) {
        struct span login = login_of(whole, rest.start);

        if (login.start < login.end && !memchr(login.start, '$', login.end - login.start))
            return true;
    }
    return false;
}

/* Closes up a line over the logins and queries of its URLs, and returns its new end. */
static char *strip_urls(char *line, char *end)
{
    struct span whole = {line, end}, rest = whole;
    const char *from = line;
    char *to = line;

    while (next_url(&rest)) {
        struct span login = login_of(whole, rest.start);
        const char *query = skip_until(login.end, end, "?\":");

        while (query < end && *query == ':' && (end - query < 3 || memcmp(query, "://", 3) != 0))
            query = skip_until(query + 1, end, "?\":");
        rest.start = query < end && *query == '?' ? skip_until(query, end, "\"'") : query;
        to = (char *)memmove(to, from, login.start - from) + (login.start - from);
        to = (char *)memmove(to, login.end, query - login.end) + (query - login.end);
        from = rest.start;
    }
    return (char *)memmove(to, from, end - from) + (end - from);
}

static bool is_secret_setting(struct span setting)
{
    static const char *const keys[] = {"extraheader", "token",  "password", "passwd",
                                       "smtppass",    "secret", "apikey",   "api-key"};
    static const char *const values[] = {"password=", "token=", "authorization:", "bearer "};
    const char *sign = memchr(setting.start, '=', setting.end - setting.start);
    struct span key = {setting.start, sign ?: setting.start}, value = {key.end, setting.end};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (has_word(key, keys[i]))
            return true;
    for (size_t i = 0; i < ARRAY_SIZE(values); i++)
        if (has_word(value, values[i]))
            return true;
    while (key.end > key.start && isspace((uint8_t)key.end[-1]))
        key.end--;
    key.start = key.end - MIN(key.end - key.start, (long)strlen(" pass"));
    return has_word(key, " pass") || has_word(key, "\tpass") ||
           (has_word(key, "proxy") && has_word(value, "@"));
}

/* A setting may follow its section's name on one line. */
static char *past_section(char *line, const char *end)
{
    char *at = line;

    while (at < end && isspace((uint8_t)*at))
        at++;
    if (at == end || *at != '[')
        return line;
    for (bool quoted = false; at < end; at++) {
        if (*at == ']' && !quoted)
            return at + 1;
        quoted ^= *at == '"';
        at += *at == '\\' && at + 1 < end;
    }
    return line;
}

/* Before its LF or CRLF. In a configuration, a backslash there joins it to the next. */
static char *end_of_line(char *line, char *end, bool is_config)
{
    for (char *at = line, *feed; (feed = memchr(at, '\n', end - at)); at = feed + 1) {
        char *last = feed - (feed > at && feed[-1] == '\r');

        if (!is_config || last == at || last[-1] != '\\')
            return last;
    }
    return end;
}

bool git_tokens_remove(char *text, size_t len, bool is_config)
{
    bool removed = false;

    for (char *line = text, *end = text + len; line < end;) {
        char *last = end_of_line(line, end, is_config), *kept = strip_urls(line, last);
        char *setting = past_section(line, kept);

        if (is_config && is_secret_setting((struct span){setting, kept}))
            kept = setting;
        memset(kept, ' ', last - kept);
        removed |= kept < last;
        line = memchr(last, '\n', end - last) ?: end - 1;
        line++;
    }
    return removed;
}
