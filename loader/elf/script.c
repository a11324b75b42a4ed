#include "loader/elf/script.h"

#include <ctype.h>

#define BLANKS " \t"

bool script_parse(struct script *script, struct cursor head)
{
    char line[SCRIPT_LINE_BYTES + 1] = {0};
    cursor_copy(&head, line, MIN(cursor_left(&head), SCRIPT_LINE_BYTES));
    if (line[0] != '#' || line[1] != '!')
        return false;

    char *name = line + 2 + strspn(line + 2, BLANKS);
    char *end = strchr(line, '\n');
    if (!end) {
        /* An argument may be cut short, but a name that was would run the wrong program. */
        if (name + strcspn(name, BLANKS) == line + SCRIPT_LINE_BYTES)
            return false;
        end = line + SCRIPT_LINE_BYTES - 1;
    }
    while (isblank((unsigned char)end[-1]))
        end--;
    if (name >= end)
        return false;
    *end = '\0';

    size_t name_len = strcspn(name, BLANKS);
    const char *argument = name + name_len + strspn(name + name_len, BLANKS);
    script->has_argument = name[name_len] != '\0';
    memcpy(script->argument, argument, strlen(argument) + 1);
    name[name_len] = '\0';
    memcpy(script->interpreter, name, name_len + 1);
    return true;
}
