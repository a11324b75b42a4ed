#include "helpers/commit/guard/spelling.h"

#include <ctype.h>
#include <string.h>

#define SHORT_NAME_MAX 12 /* 8.3 */

/* Runs of characters whose UTF-8 differs only in the last byte. No folding makes a name longer. */
static const struct {
    const char *first;
    unsigned count;
    const char *ascii;
} foldings[] = {
    {"\u00df", 1, "ss"},
    {"\u1e9e", 1, "ss"},
    {"\u017f", 1, "s"},
    {"\u212a", 1, "k"},
    {"\ufb00", 1, "ff"},
    {"\ufb01", 1, "fi"},
    {"\ufb02", 1, "fl"},
    {"\ufb03", 1, "ffi"},
    {"\ufb04", 1, "ffl"},
    {"\ufb05", 2, "st"},
    /* Those that Unicode says to ignore. */
    {"\u00ad", 1, ""},
    {"\u034f", 1, ""},
    {"\u061c", 1, ""},
    {"\u115f", 2, ""},
    {"\u17b4", 2, ""},
    {"\u180b", 5, ""},
    {"\u200b", 5, ""},
    {"\u202a", 5, ""},
    {"\u2060", 16, ""},
    {"\u3164", 1, ""},
    {"\ufe00", 16, ""},
    {"\ufeff", 1, ""},
    {"\uffa0", 1, ""},
    {"\ufff0", 9, ""},
    {"\U0001bca0", 4, ""},
    {"\U0001d173", 8, ""},
};

bool is_short_name(const char *name)
{
    const char *tilde = strchr(name, '~');

    return tilde && isdigit((uint8_t)tilde[1]) && strlen(name) <= SHORT_NAME_MAX &&
           !memchr(name, '.', tilde - name);
}

/* What the character at `at` folds to, and its length; or NULL. */
static const char *folding_of(const char *at, size_t *len)
{
    /* All of plane 14 that is in use is ignored. */
    if (strncmp(at, "\xf3\xa0", 2) == 0 && (*len = strnlen(at, 4)) == 4 && !memchr(at, '/', 4))
        return "";
    for (size_t i = 0; (uint8_t)*at >= 0x80 && i < ARRAY_SIZE(foldings); i++) {
        const char *first = foldings[i].first;
        size_t last = (*len = strlen(first)) - 1;

        if (strncmp(at, first, last) == 0 && (uint8_t)(at[last] - first[last]) < foldings[i].count)
            return foldings[i].ascii;
    }
    return NULL;
}

bool spelling_fold(const struct shared_path *path, char text[2 * PATH_MAX], struct shared_path *out)
{
    char *to = mempcpy(text, path->text, path->root_len + 1);

    for (const char *at = path->text + path->root_len + 1, *end = path->text + path->len;
         at < end;) {
        size_t len;
        const char *ascii = folding_of(at, &len);

        to = ascii ? stpcpy(to, ascii) : mempcpy(to, at, len = 1);
        at += len;
        /* Windows drops the dots and spaces at the end of a name. */
        while ((at >= end || *at == '/') && (to[-1] == '.' || to[-1] == ' '))
            to--;
    }
    *to = '\0';
    *out = *path;
    out->text = text;
    out->len = to - text;
    return to[-1] != '/' && (out->len != path->len || memcmp(text, path->text, out->len) != 0);
}
