#include "sentry/exec/command_rules.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/text.h"

/* The line is `name` and the strings from `rest` on. 0 if it matches, -ENOENT or -ENOMEM. */
static int match_line(const char *glob, const char *name, const char *rest, const char *end)
{
    AUTO_TEXT struct text line = {0}, with_more = {0};

    text_printf(&with_more, "%s *", glob);
    text_append(&line, name, strlen(name));
    for (; rest < end; rest = command_next(rest))
        text_printf(&line, " %s", rest);
    if (line.failed || with_more.failed)
        return -ENOMEM;
    return fnmatch(glob, line.data ?: "", 0) && fnmatch(with_more.data, line.data ?: "", 0)
               ? -ENOENT
               : 0;
}

static int match_glob(const struct guest_command *command, const char *glob)
{
    const struct {
        const char *name, *replaces;
    } names[] = {
        {command->argv, command->argv},    {basename(command->argv), command->argv},
        {command->program, command->argv}, {basename(command->program), command->argv},
        {command->path, command->called},  {basename(command->path), command->called},
    };
    int result = -ENOENT;

    for (size_t i = 0; result == -ENOENT && i < ARRAY_SIZE(names); i++)
        result = match_line(glob, names[i].name, command_next(names[i].replaces), command->end);
    return result;
}

int command_rules_match(const struct guest_command *command, const char *globs, unsigned count)
{
    for (unsigned i = 0; i < count; i++, globs = command_next(globs)) {
        int result = match_glob(command, globs);

        if (result != -ENOENT)
            return result ?: (int)i;
    }
    return -ENOENT;
}
