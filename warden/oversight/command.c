#include "warden/oversight/command.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "warden/oversight/audit.h"

static const char *after(const char *string)
{
    return strchr(string, '\0') + 1;
}

bool command_parse(struct guest_command *out, const char *text, size_t len, size_t added)
{
    const char **fields[] = {&out->program, &out->path, &out->directory, &out->argv};

    out->end = text + len;
    if (!len || text[len - 1])
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++, text = after(text)) {
        if (text == out->end)
            return false;
        *fields[i] = text;
    }
    for (out->called = out->argv; added && out->called < out->end; added--)
        out->called = after(out->called);
    return out->called < out->end;
}

/* `name`, and then the strings from `rest` on, with spaces between. */
static bool line_matches(const char *glob, const char *name, const char *rest, const char *end)
{
    char *line = word_alloc(strlen(name) + 1 + (end - rest)), *at = stpcpy(line, name);
    char *with_more = word_printf("%s *", glob);

    for (; rest < end; rest = after(rest))
        at = stpcpy(stpcpy(at, " "), rest);
    bool matches = fnmatch(glob, line, 0) == 0 || fnmatch(with_more, line, 0) == 0;
    free(with_more);
    free(line);
    return matches;
}

static bool matches(const struct guest_command *command, const char *glob)
{
    const struct {
        const char *name, *replaces;
    } names[] = {
        {command->argv, command->argv},
        {command->program, command->argv},
        {command->path, command->called},
    };

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *name = names[i].name, *rest = after(names[i].replaces);
        if (line_matches(glob, name, rest, command->end) ||
            line_matches(glob, basename(name), rest, command->end))
            return true;
    }
    return false;
}

const char *command_match(const struct guest_command *command, struct words globs)
{
    for (size_t i = 0; i < globs.count; i++)
        if (matches(command, globs.items[i]))
            return globs.items[i];
    return NULL;
}

char *command_show(const struct guest_command *command, const char *name)
{
    /* A byte takes four at most, and so do a word's quotes and space, which its NUL pays for. */
    char *line = word_alloc(4 * (strlen(name) + 1 + (command->end - command->called)));
    char *at = shell_quote(line, name);

    for (const char *word = after(command->called); word < command->end; word = after(word))
        at = shell_quote(stpcpy(at, " "), word);
    return line;
}

char *command_show_in_full(const struct guest_command *command)
{
    char *line = command_show(command, command->path);
    char *directory = word_alloc(4 * (strlen(command->directory) + 1));

    shell_quote(directory, command->directory);
    char *whole = word_printf("%s (in %s)", line, directory);
    free(directory);
    free(line);
    return whole;
}

json_t *command_to_json(const struct guest_command *command, int pid)
{
    json_t *argv = json_array();

    for (const char *word = command->called; word < command->end; word = after(word))
        json_array_append_new(argv, json_from_text(word));
    return json_pack("{si so so so so}", "pid", pid, "path", json_from_text(command->path),
                     "program", json_from_text(command->program), "argv", argv, "cwd",
                     json_from_text(command->directory));
}
