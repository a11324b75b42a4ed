/* The build-time generator: checks the allowlists, and prints their BPF as a C header. */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include "sentry/filter/compile.h"

static void print_program(const char *name, void (*compile)(struct program *))
{
    struct program program = {0};
    compile(&program);
    printf("\nstatic const struct sock_filter %s[] = {\n", name);
    for (const struct sock_filter *op = program.code; op < program.code + program.len; op++)
        printf("    {0x%02x, %u, %u, 0x%08x},\n", op->code, op->jt, op->jf, op->k);
    puts("};");
}

static void check_reach(void)
{
    struct reach reach = reach_count();
    if (reach.zygote > GUEST_CALLS_MAX)
        errx(1, "wall 1 lets %u host calls through; the limit is %d", reach.zygote,
             GUEST_CALLS_MAX);
    if (reach.sentry > SENTRY_CALLS_MAX)
        errx(1, "the sentry has %u host calls; the limit is %d", reach.sentry, SENTRY_CALLS_MAX);
}

int main(int argc, char **argv)
{
    bool stub = argc == 2 && !strcmp(argv[1], "stub");
    if (!stub && (argc != 2 || strcmp(argv[1], "sentry") != 0))
        errx(2, "usage: generate stub|sentry");
    check_reach();

    puts("/* Generated from the tables in sentry/filter. */\n"
         "#pragma once\n\n#include <linux/filter.h>");
    if (stub) {
        print_program("zygote_filter", compile_zygote);
        print_program("guest_filter", compile_guest);
    } else {
        print_program("sentry_filter", compile_sentry);
    }
    return fflush(stdout) != 0;
}
