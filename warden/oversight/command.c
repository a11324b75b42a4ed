#include "warden/oversight/command.h"

#include <stdlib.h>
#include <string.h>

#include "warden/oversight/audit.h"

char *command_show(const struct guest_command *command, const char *name)
{
    /* A byte takes four at most, and so do a word's quotes and space, which its NUL pays for. */
    char *line = word_alloc(4 * (strlen(name) + 1 + (command->end - command->called)));
    char *at = shell_quote(line, name);

    for (const char *word = command_next(command->called); word < command->end;
         word = command_next(word))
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

    for (const char *word = command->called; word < command->end; word = command_next(word))
        json_array_append_new(argv, json_from_text(word));
    return json_pack("{si so so so so}", "pid", pid, "path", json_from_text(command->path),
                     "program", json_from_text(command->program), "argv", argv, "cwd",
                     json_from_text(command->directory));
}
