#include "abi/secrets/git_tokens.h"

#include "abi/secrets/span.h"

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

bool has_header_setting(const char *text, size_t len)
{
    return has_word((struct span){text, text + len}, "extraheader");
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

/* The query of the URL whose host starts at `at`, if it has a token. Otherwise it is empty. */
static struct span query_of(struct span text, const char *at)
{
    static const char *const names[] = {"token", "key=", "secret", "pass", "sig=", "auth"};
    const char *start = at;

    /* Not past the next URL, so that each byte is looked at once. */
    while ((start = skip_until(start, text.end, "?\":")) < text.end && *start == ':' &&
           (text.end - start < 3 || memcmp(start, "://", 3) != 0))
        start++;
    if (start == text.end || *start != '?')
        return (struct span){start, start};

    struct span query = {start, skip_until(start + 1, text.end, "?\"'")};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (has_word(query, names[i]))
            return query;
    return (struct span){start, start};
}

static char *move_span(char *to, struct span span)
{
    return (char *)memmove(to, span.start, span.end - span.start) + (span.end - span.start);
}

/* Closes up a line over the tokens in its URLs, and returns its new end. */
static char *strip_urls(char *line, const char *end)
{
    const char *from = line;
    char *to = line;

    for (struct span rest = {line, end}; next_url(&rest);) {
        struct span unread = {from, end};
        struct span login = login_of(unread, rest.start), query = query_of(unread, login.end);

        if (login.start == login.end && query.start == query.end)
            continue;
        to = move_span(to, (struct span){from, login.start});
        to = move_span(to, (struct span){login.end, query.start});
        rest.start = from = query.end;
    }
    return move_span(to, (struct span){from, end});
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
