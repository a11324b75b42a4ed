#include "helpers/archive/whiteout.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "helpers/confine/refuse.h"

static bool begins_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void cut(char *text, size_t len)
{
    memmove(text, text + len, strlen(text + len) + 1);
}

char *member_path_of(const char *path, bool is_whiteout)
{
    /* At worst, every name is WHITEOUT. */
    size_t names = strlen(path) / strlen(WHITEOUT);
    char *member = allocated(malloc(strlen(path) + names * strlen(ESCAPE) + sizeof WHITEOUT));
    char *end = member;

    for (const char *name = path, *next; *name; name = next) {
        next = strchrnul(name, '/');
        if (is_whiteout && !*next)
            end = stpcpy(end, WHITEOUT);
        if (begins_with(name, WHITEOUT))
            end = stpcpy(end, ESCAPE);
        next += *next == '/';
        end = mempcpy(end, name, next - name);
    }
    *end = '\0';
    return member;
}

char *member_path_in_hex(const char *member)
{
    char *spelling = allocated(malloc(sizeof IN_HEX + 2 * strlen(member)));

    for (char *end = stpcpy(spelling, IN_HEX); *member; member++)
        end += sprintf(end, "%02x", (uint8_t)*member);
    return spelling;
}

static void read_hex(char *path)
{
    for (const char *at = path + strlen(IN_HEX); at[0] && at[1]; at += 2)
        *path++ = (char)strtoul((char[]){at[0], at[1], '\0'}, NULL, 16);
    *path = '\0';
}

static enum member_kind read_last_name(char *name)
{
    if (!begins_with(name, WHITEOUT) || begins_with(name, ESCAPE WHITEOUT))
        return MEMBER_FILE;
    if (strcmp(name, OPAQUE) == 0)
        return MEMBER_OPAQUE;
    if (begins_with(name, AUFS_OWN) && !begins_with(name, WHITEOUT ESCAPE WHITEOUT))
        return MEMBER_IGNORED;
    cut(name, strlen(WHITEOUT));
    return *name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 ? MEMBER_WHITEOUT
                                                                      : MEMBER_MALFORMED;
}

enum member_kind member_read_path(char *path)
{
    if (begins_with(path, IN_HEX))
        read_hex(path);

    size_t len = strlen(path);

    while (len > 1 && (path[len - 1] == '/' || (path[len - 1] == '.' && path[len - 2] == '/')))
        path[--len] = '\0';

    enum member_kind kind = read_last_name(basename(path));

    for (char *name = path; *name; name += strspn(name, "/")) {
        if (begins_with(name, ESCAPE WHITEOUT))
            cut(name, strlen(ESCAPE));
        name = strchrnul(name, '/');
    }
    return kind;
}
