/* The help of `cordon run` and the man page, from the tables of options and commands. */
#pragma once

#include "cmd/commands.h"

void manual_print_run_help(void);
void manual_print_page(const struct command *commands, size_t count);

/* The script for bash, zsh or fish. Returns the exit status. */
int manual_print_completion(const char *shell, const struct command *commands, size_t count);
