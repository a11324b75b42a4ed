#include "sentry/exec/command_rules.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/text.h"

/* 0 if it matches the line under any of the command's names, -ENOENT or -ENOMEM. */
static int match_glob(const struct guest_command *command, const char *glob)
{
    const struct {
        const char *name, *replaces;
    } names[] = {
        {command->argv, command->argv},    {basename(command->argv), command->argv},
        {command->program, command->argv}, {basename(command->program), command->argv},
        {command->path, command->called},  {basename(command->path), command->called},
    };
    AUTO_TEXT struct text with_more = {0};
    text_printf(&with_more, "%s *", glob);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        AUTO_TEXT struct text line = {0};
        text_append(&line, names[i].name, strlen(names[i].name));
        for (const char *arg = names[i].replaces; (arg = command_next(arg)) < command->end;)
            text_printf(&line, " %s", arg);
        if (line.failed || with_more.failed)
            return -ENOMEM;
        if (!fnmatch(glob, line.data, 0) || !fnmatch(with_more.data, line.data, 0))
            return 0;
    }
    return -ENOENT;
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
