#include "abi/net/path.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNESCAPE_ROUNDS 3 /* a front end, a router and an application may each make one */

/* The byte that "%XX" stands for, or -1. */
static int escaped_byte(const char *at, const char *end)
{
    if (end - at < 3 || at[0] != '%' || !isxdigit((uint8_t)at[1]) || !isxdigit((uint8_t)at[2]))
        return -1;
    return (int)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
}

static bool is_dots(const char *segment, size_t len)
{
    return (len == 1 || len == 2) && segment[0] == '.' && segment[len - 1] == '.';
}

static void resolve_dots(char *path)
{
    char *out = path;

    for (const char *at = path, *next; *at; at = next) {
        next = strchrnul(at + 1, '/');
        size_t len = next - at;

        if (!is_dots(at + 1, len - 1)) {
            out = (char *)memmove(out, at, len) + len;
            continue;
        }
        if (len == strlen("/.."))
            out = memrchr(path, '/', out - path) ?: path;
        if (!*next)
            *out++ = '/';
    }
    *out = '\0';
}

bool path_normalise(const char *text, size_t len, char *out)
{
    const char *end = text + len;
    char *to = out;

    if (!len || *text != '/')
        return false;
    while (text < end) {
        bool is_escape = *text == '%';
        int byte = is_escape ? escaped_byte(text, end) : (uint8_t)*text;

        if (byte <= 0 || (!is_escape && (byte <= ' ' || strchr("#?\\\x7f", byte))))
            return false;
        if (byte > '~' || (is_escape && !isalnum(byte) && !strchr("-._~", byte)))
            to += sprintf(to, "%%%02X", byte);
        else
            *to++ = (char)byte;
        text += is_escape ? 3 : 1;
    }
    *to = '\0';
    resolve_dots(out);
    return true;
}

/* In place. Returns how many escapes there were, or -1 for a control character. */
static int unescape(char *path)
{
    const char *at = path, *end = path + strlen(path);
    int count = 0;

    for (; at < end; path++) {
        int byte = escaped_byte(at, end);

        if (byte >= 0 && byte < ' ')
            return -1;
        *path = (char)(byte < 0 ? *at : byte);
        at += byte < 0 ? 1 : 3;
        count += byte >= 0;
    }
    *path = '\0';
    return count;
}

bool path_loosen(const char *normal, char *out)
{
    int escapes = unescape(strcpy(out, normal));

    for (int round = 0; escapes > 0 && round < UNESCAPE_ROUNDS; round++)
        escapes = unescape(out);
    if (escapes)
        return false;

    char *to = out;

    for (const char *at = out; *at;) {
        const char *segment = at + 1;
        size_t len = strcspn(segment, "/\\;");

        at = segment + strcspn(segment, "/\\");
        if (is_dots(segment, len))
            return false;
        if (len) {
            *to++ = '/';
            to = (char *)memmove(to, segment, len) + len;
        }
    }
    strcpy(to, "/");
    return true;
}
