/* What is made from the tables of commands and of options: help, the man page and completions. */
#pragma once

extern const struct command {
    const char *name;
    int (*run)(char **words);
    const char *help;
} commands[];

#define commands_for_each(command)                                                                 \
    for (const struct command *command = commands; (command)->name; (command)++)

void manual_print_run_help(void);
void manual_print_agent_help(void);
int command_manual(char **words);
int command_completion(char **words);
