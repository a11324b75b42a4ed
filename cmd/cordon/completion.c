/* Completion scripts. The name of an option's value says how to complete it: see options.def. */
#include <string.h>

#include "base/host/message.h"
#include "base/host/status.h"
#include "cmd/cordon/manual.h"
#include "cmd/options/options.h"

enum completion {
    COMPLETE_NOTHING,
    COMPLETE_DIRECTORY,
    COMPLETE_FILE,
    COMPLETE_CHOICE,
};

static enum completion completion_of(const struct option_row *row)
{
    if (option_takes_host_path(row))
        return word_among(row->value, "DIR", "DIR[:through]") ? COMPLETE_DIRECTORY : COMPLETE_FILE;
    return row->value[strspn(row->value, "abcdefghijklmnopqrstuvwxyz|")] ? COMPLETE_NOTHING
                                                                         : COMPLETE_CHOICE;
}

static const char *choices_of(const struct option_row *row)
{
    char *choices = word_printf("%s", row->value);

    for (char *bar; (bar = strchr(choices, '|'));)
        *bar = ' ';
    return choices;
}

/* For use between single quotes, which all three shells let us leave for an escaped one. */
static const char *quoted(const char *text, const char *escaped)
{
    char *out = word_alloc(4 * strlen(text) + 1), *end = out;

    for (; *text; text++) {
        if (*text == '\'')
            end = stpcpy(end, "'\\''");
        else
            end += sprintf(end, "%s%c", strchr(escaped, *text) ? "\\" : "", *text);
    }
    *end = '\0';
    return out;
}

static void print_bash_values(void)
{
    static const char *const actions[] = {
        [COMPLETE_NOTHING] = "-W ''", [COMPLETE_DIRECTORY] = "-d", [COMPLETE_FILE] = "-f"};

    puts("# Sets `action` to compgen's arguments for an option's value. Fails if it takes none.\n"
         "_cordon_value() {\n    case $1 in");
    options_for_each(row) {
        if (!row->value)
            continue;
        enum completion completion = completion_of(row);
        printf("    --%s%s) action=(%s) ;;\n", row->name,
               row->letter ? word_printf(" | -%c", row->letter) : "",
               completion == COMPLETE_CHOICE ? word_printf("-W '%s'", choices_of(row))
                                             : actions[completion]);
    }
    puts("    *) return 1 ;;\n    esac\n}\n");
}

static void print_bash(void)
{
    print_bash_values();
    fputs("_cordon() {\n    local commands='", stdout);
    commands_for_each(command)
        printf(" %s", command->name);
    fputs("'\n    local options='", stdout);
    options_for_each(row)
        if (row->name)
            printf(" --%s", row->name);
    puts("'\n"
         "    local word=${COMP_WORDS[COMP_CWORD]} action=(-f) i=2\n"
         "    case $COMP_CWORD:${COMP_WORDS[1]} in\n"
         "    1:*) action=(-W \"$commands\") ;;\n"
         "    2:kept) action=(-W --prune) ;;\n"
         "    *:agent | *:run | *:start | *:mcp)\n"
         "        # bash makes words of their own of = and :\n"
         "        while ((i < COMP_CWORD)) && [[ ${COMP_WORDS[i]} == -?* ]]; do\n"
         "            if _cordon_value \"${COMP_WORDS[i++]}\"; then\n"
         "                [[ ${COMP_WORDS[i]} == = ]] && ((i++))\n"
         "                while [[ ${COMP_WORDS[i + 1]} == [=:] ]]; do ((i += 2)); done\n"
         "                ((i++))\n"
         "            fi\n"
         "        done\n"
         "        if ((i > COMP_CWORD)); then\n"
         "            word=${word#[=:]}\n"
         "        elif ((i < COMP_CWORD)) || [[ $word == */* ]]; then\n"
         "            action=(-f)\n"
         "        elif [[ $word == -* ]]; then\n"
         "            action=(-W \"$options\")\n"
         "        else\n"
         "            action=(-c)\n"
         "        fi ;;\n"
         "    esac\n"
         "    [[ ${action[0]} == -[df] ]] && compopt -o filenames 2>/dev/null\n"
         "    mapfile -t COMPREPLY < <(compgen \"${action[@]}\" -- \"$word\")\n"
         "}\n\ncomplete -F _cordon cordon");
}

static void print_zsh_option(const struct option_row *row, const char *spelling)
{
    static const char *const actions[] = {
        [COMPLETE_NOTHING] = " ", [COMPLETE_DIRECTORY] = "_files -/", [COMPLETE_FILE] = "_files"};

    printf("    '%s%s[%s]", option_repeats(row) ? "*" : "", spelling, quoted(row->help, "[]:\\"));
    if (row->value) {
        enum completion completion = completion_of(row);
        printf(":%s:%s", quoted(row->value, ":"),
               completion == COMPLETE_CHOICE ? word_printf("(%s)", choices_of(row))
                                             : actions[completion]);
    }
    puts("'");
}

static void print_zsh(void)
{
    puts("#compdef cordon\n\nlocal -a subcommands=(");
    commands_for_each(command)
        printf("    '%s:%s'\n", command->name, quoted(command->help, ""));
    puts(")\nlocal -a flags=(");
    options_for_each(row) {
        if (row->name)
            print_zsh_option(row, word_printf("--%s%s", row->name, row->value ? "=" : ""));
        if (row->letter)
            print_zsh_option(row, word_printf("-%c%s", row->letter, row->value ? "+" : ""));
    }
    puts(")\n\n"
         "if ((CURRENT == 2)); then\n"
         "    _describe command subcommands\n"
         "elif [[ $words[2] == (agent|run|start|mcp) ]]; then\n"
         "    shift words\n"
         "    ((CURRENT--))\n"
         "    _arguments -s -S $flags '(-)1:program:_command_names -e' '(-)*:argument:_files'\n"
         "elif [[ $words[2] == kept ]]; then\n"
         "    compadd -- --prune\n"
         "else\n"
         "    _files\n"
         "fi");
}

static void print_fish(void)
{
    static const char *const actions[] = {[COMPLETE_NOTHING] = " -x",
                                          [COMPLETE_DIRECTORY] =
                                              " -xa '(__fish_complete_directories)'",
                                          [COMPLETE_FILE] = " -rF"};

    commands_for_each(command)
        printf("complete -c cordon -n __fish_use_subcommand -fa %s -d '%s'\n", command->name,
               quoted(command->help, "\\"));
    puts("complete -c cordon -n '__fish_seen_subcommand_from kept' -f -l prune -d 'remove them'");
    options_for_each(row) {
        if (!row->name)
            continue;
        printf("complete -c cordon -n '__fish_seen_subcommand_from agent run start mcp' -l %s",
               row->name);
        if (row->letter)
            printf(" -s %c", row->letter);
        if (row->value && completion_of(row) == COMPLETE_CHOICE)
            printf(" -xa '%s'", choices_of(row));
        else if (row->value)
            fputs(actions[completion_of(row)], stdout);
        printf(" -d '%s'\n", quoted(row->help, "\\"));
    }
}

int command_completion(char **words)
{
    if (word_among(words[0], "bash"))
        print_bash();
    else if (word_among(words[0], "zsh"))
        print_zsh();
    else if (word_among(words[0], "fish"))
        print_fish();
    else
        return complain(STATUS_FAILED, "completion needs a shell: bash, zsh or fish");
    return 0;
}
