#include "cmd/cordon/manual.h"

#include <string.h>

#include "cmd/options/options.h"
#include "cmd/options/presets.h"

#define SUMMARY                                                                                    \
    "Runs PROGRAM in a sandbox that sees the host's system directories, has no network,\n"         \
    "and leaves nothing behind."

#define AGENT_SUMMARY                                                                              \
    "Runs a coding agent in the current directory, with your tools and a home of its own,\n"       \
    "and asks at the end whether to write its changes. It is `cordon run` with\n"                  \
    "--workspace . --host-tools --home NAME --review, and these policy files if they exist:\n"     \
    "the preset that comes with cordon (claude, codex, gemini, opencode), and then your own\n"     \
    "~/.config/cordon/agents/NAME.json. OPTIONS are those of run, and win over all of that."

struct entry {
    const char *term, *meaning;
};

static const struct entry examples[] = {
    {"cordon run python3 -c 'print(1)'", "Run a program of the host's"},
    {"cordon run --level strict ./download", "Try a binary that you do not trust"},
    {"cordon run --workspace . -m 1g --timeout 10m make test",
     "Test a checkout, and leave it as it is"},
    {"cordon run --workspace . --diff --commit make format",
     "List what it changes, and keep that if it succeeds"},
    {"cordon run --workspace . --ask-net --ask-exec 'git push' --audit ~/audit.jsonl bash",
     "Approve each connection and each push, and keep a record"},
    {"cordon run --policy cordon.json make", "Use the options that your team has checked in"},
};

static const struct entry statuses[] = {
    {"128+N", "signal N ended the program"},
    {"124", "--timeout or --cpu-time"},
    {"125", "cordon itself failed, or an option is wrong"},
    {"126, 127", "PROGRAM cannot be executed, or was not found"},
    {"137", "--memory or --max-output"},
};

void manual_print_run_help(void)
{
    puts("usage: cordon run [OPTIONS] [--] PROGRAM [ARG...]\n\n" SUMMARY);
    options_print_help(stdout);
    puts("\nExamples:");
    for (size_t i = 0; i < ARRAY_SIZE(examples); i++)
        printf("  # %s\n  %s\n", examples[i].meaning, examples[i].term);
}

void manual_print_agent_help(void)
{
    puts("usage: cordon agent [OPTIONS] NAME [ARG...]\n\n" AGENT_SUMMARY);
}

static void print_roff(const char *text)
{
    fputs("\\&", stdout);
    for (; *text; text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\\' ? "\\e"
                             : *text == '\'' ? "\\(aq"
                             : *text == '~'  ? "\\(ti"
                                             : NULL;
        if (escape)
            fputs(escape, stdout);
        else
            putchar(*text);
    }
}

/* `value` may be NULL. */
static void print_item(const char *term, const char *value, const char *meaning)
{
    fputs(".TP\n\\fB", stdout);
    print_roff(term);
    if (value) {
        fputs(" \\fI", stdout);
        print_roff(value);
    }
    puts("\\fR");
    print_roff(meaning);
    putchar('\n');
}

static void print_entries(const char *heading, const struct entry *entries, size_t count)
{
    puts(heading);
    for (size_t i = 0; i < count; i++)
        print_item(entries[i].term, NULL, entries[i].meaning);
}

static void print_options(void)
{
    puts(".SH OPTIONS\nA SIZE is a number with an optional k, m, g or t.\n"
         "A TIME is seconds, or has units: 250ms, 1m30s.");
    options_for_each(row) {
        if (!row->name)
            printf(".SS %s\n", row->help);
        else if (row->letter)
            print_item(word_printf("-%c, --%s", row->letter, row->name), row->value, row->help);
        else
            print_item(word_printf("--%s", row->name), row->value, row->help);
    }
}

static void print_levels(void)
{
    char *names = word_printf("%s", option_find("level")->value);

    puts(".SH LEVELS\nA policy file wins over its level, and flags win over both.");
    for (option_LEVEL level = LEVEL_STRICT; names; level++)
        print_item(strsep(&names, "|"), NULL, level_flags(level));
}

int command_manual(char **words)
{
    puts(".TH CORDON 1 \"\" \"cordon " CORDON_VERSION "\"\n.nh\n.ad l\n"
         ".SH NAME\ncordon \\- run untrusted programs on a user-space kernel\n"
         ".SH SYNOPSIS\n\\fBcordon run\\fR [\\fIOPTIONS\\fR] [\\fB\\-\\-\\fR] \\fIPROGRAM\\fR "
         "[\\fIARG\\fR...]\n.br\n\\fBcordon\\fR \\fICOMMAND\\fR [\\fIARG\\fR...]\n"
         ".SH DESCRIPTION\n" SUMMARY "\n.SH COMMANDS");
    commands_for_each(command)
        print_item(command->name, NULL, command->help);
    puts(".SH AGENTS\n\\fBcordon agent\\fR [\\fIOPTIONS\\fR] \\fINAME\\fR [\\fIARG\\fR...]\n.PP");
    print_roff(AGENT_SUMMARY "\n");
    print_options();
    puts(".SH POLICY FILES\nOne JSON object, whose keys are the long names of options.\n"
         "One that can be repeated takes a list. A relative path counts from the file.");
    print_levels();
    print_entries(".SH EXIT STATUS\nThe program's, or one of these:", statuses,
                  ARRAY_SIZE(statuses));
    print_entries(".SH EXAMPLES", examples, ARRAY_SIZE(examples));
    return 0;
}
