/* The cordon command. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host/helper.h"
#include "base/host/message.h"
#include "base/host/status.h"
#include "cmd/commands.h"
#include "cmd/cordon/manual.h"
#include "cmd/options/options.h"
#include "cmd/plan/plan.h"

static int command_run(char **words)
{
    static struct options options;

    if (options_parse(&options, words))
        return STATUS_FAILED;
    if (options.help) {
        manual_print_run_help();
        return 0;
    }
    if (!options.command[0] && !options.image && !options.entrypoint)
        return complain(STATUS_FAILED, "run needs a program; see cordon run --help");
    if (options_check_for_run(&options))
        return STATUS_FAILED;
    plan_and_run(&options);
}

/* A program of its own, so that it adds nothing to the start of a sandbox. */
static int command_bench(char **words)
{
    char self[PATH_MAX];
    int helper = helper_open("cordon-bench");
    if (helper >= 0 && realpath("/proc/self/exe", self) && setenv("CORDON", self, true) == 0)
        fexecve(helper, words - 1, environ); /* the word "bench" becomes argv[0] */
    complain_errno(helper < 0 ? helper : -errno, "cannot start cordon-bench");
    return STATUS_FAILED;
}

/* The build makes it, from the allowlists and the syscall table. */
extern const char syscalls_text[];

static int command_syscalls(char **words)
{
    if (words[0])
        return complain(STATUS_FAILED, "syscalls takes no arguments");
    if (fputs(syscalls_text, stdout) >= 0 && fflush(stdout) == 0)
        return 0;
    complain_errno(-errno, "cannot write the list");
    return STATUS_FAILED;
}

static int command_help(char **words);

static int command_version(char **words)
{
    puts("cordon " CORDON_VERSION);
    return 0;
}

const struct command commands[] = {
    {"agent", command_agent, "run a coding agent in this project, with your tools"},
    {"run", command_run, "run a program in a new sandbox"},
    {"start", command_start, "start a sandbox that lasts across commands"},
    {"exec", command_exec, "run a program in one"},
    {"cp", command_cp, "copy files into or out of one"},
    {"diff", command_diff, "list or show the changes to its workspace"},
    {"commit", command_commit, "write them back"},
    {"ls", command_ls, "list them"},
    {"ps", command_ps, "list the processes in one"},
    {"extend", command_extend, "set how much longer one may last"},
    {"pause", command_pause, "freeze one"},
    {"unpause", command_unpause, "let it go on"},
    {"stop", command_stop, "end one"},
    {"images", command_images, "list or prune the cache of images and layers"},
    {"homes", command_homes, "list or remove the homes that last across runs"},
    {"mcp", command_mcp, "offer a sandbox to a model, by the Model Context Protocol on stdio"},
    {"apply", command_apply, "write saved changes to a directory"},
    {"kept", command_kept, "list the changes that were kept and not written; --prune removes them"},
    {"tools", command_tools, "list what --host-tools would share"},
    {"doctor", command_doctor, "show which protections this host grants"},
    {"syscalls", command_syscalls,
     "list the host calls that each wall allows, and what is supported"},
    {"bench", command_bench, "measure the cost of syscalls on this host"},
    {"manual", command_manual, "print the man page"},
    {"completion", command_completion, "print the completion script for bash, zsh or fish"},
    {"version", command_version, "print the version"},
    {"help", command_help, "print this help"},
    {0},
};

static void print_usage(FILE *out)
{
    fputs("usage: cordon COMMAND [ARG...]\n\n", out);
    commands_for_each(command)
        fprintf(out, "  %-12s%s\n", command->name, command->help);
    fputs("\n`cordon run --help` lists the options of a sandbox, with examples.\n", out);
}

static int command_help(char **words)
{
    print_usage(stdout);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return STATUS_FAILED;
    }
    if (word_among(argv[1], "--help", "-h"))
        return command_help(argv + 2);
    if (word_among(argv[1], "--version"))
        return command_version(argv + 2);
    commands_for_each(command)
        if (strcmp(argv[1], command->name) == 0)
            return command->run(argv + 2);
    return complain(STATUS_FAILED, "unknown command '%s'; see cordon --help", argv[1]);
}
