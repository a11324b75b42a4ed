/*
 * Prints the tables that the code defines: the allowlists, and each syscall's support. As Markdown
 * they go into these pages, and as plain text into `cordon syscalls`.
 */
#include <err.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arch/cpu.h"
#include "sentry/filter/rule.h"

struct support {
    const char *name, *level, *note;
};

static const struct support listed[] = {
#define LEVEL_FULL                              "full"
#define LEVEL_PARTIAL                           "partial"
#define SYSCALL(name, support, args, note, ...) {#name, LEVEL_##support, note},
#define DIRECT(name, support, note)             {#name, LEVEL_##support, note},
#define REFUSED(name, error, note)              {#name, #error, note},
#include "sentry/sys/syscalls.def"
};

/* The x86-64 numbers of Linux 6.1, which every supported libseccomp can name. */
static const struct {
    int first, last;
} linux_numbers[] = {{0, 334}, {424, 450}};

#define LINUX_CALLS_MAX 512

static bool markdown;

static void print_heading(const char *title, const char *second, const char *third)
{
    if (markdown)
        printf("\n### %s\n\n| call | %s | %s |\n|---|---|---|\n", title, second, third);
    else
        printf("\n%s\n", title);
}

/* A bar would end a Markdown cell. */
static void print_cell_text(const char *text)
{
    for (; *text; text++)
        printf("%s%c", markdown && *text == '|' ? "\\" : "", *text);
}

static void print_conditions(const struct rule *rule)
{
    const char *separator = markdown ? "; " : "\n                        ";
    const char *before = markdown ? "" : separator;
    if (rule->verdict != ALLOW) {
        if (rule->verdict == NOTIFY)
            printf("%sgoes to the sentry", before);
        else
            printf("%snot run: returns %s", before,
                   rule->error ? strerrorname_np(rule->error) : "0");
        before = separator;
    }
    for (unsigned i = 0; i < RULE_CHECKS_MAX && rule->checks[i].text; i++) {
        fputs(before, stdout);
        print_cell_text(rule->checks[i].text);
        before = separator;
    }
}

static void print_allowlist(const char *title, const struct table *table)
{
    print_heading(title, "why", "conditions");
    for (const struct rule *rule = table->rules; rule < table->rules + table->count; rule++) {
        printf(markdown ? "| `%s` | %s | " : "  %-19s %s", rule->name, rule->why);
        print_conditions(rule);
        puts(markdown ? " |" : "");
    }
}

static void print_allowlists(void)
{
    struct reach reach = reach_count();
    printf("A guest can reach %u host syscalls, the zygote %u and the sentry %u.\n", reach.guest,
           reach.zygote, reach.sentry);
    print_allowlist("A guest, from anywhere", &guest_anywhere);
    print_allowlist("A guest, from the stub's gate", &guest_gate);
    print_allowlist("The zygote, beyond those", &zygote_extra);
    print_allowlist("The sentry", &sentry_calls);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct support *)a)->name, ((const struct support *)b)->name);
}

/* Fills `all` with the listed calls and the rest of Linux's, by name. Returns the count. */
static size_t gather_support(struct support *all)
{
    size_t count = ARRAY_SIZE(listed);
    memcpy(all, listed, sizeof listed);
    qsort(all, count, sizeof *all, by_name);
    for (size_t i = 0; i < ARRAY_SIZE(linux_numbers); i++) {
        for (int nr = linux_numbers[i].first; nr <= linux_numbers[i].last; nr++) {
            struct support call = {seccomp_syscall_resolve_num_arch(MACHINE_SECCOMP, nr), "none",
                                   ""};
            if (!call.name)
                errx(1, "libseccomp has no name for syscall %d", nr);
            if (!bsearch(&call, all, ARRAY_SIZE(listed), sizeof *all, by_name))
                all[count++] = call;
        }
    }
    qsort(all, count, sizeof *all, by_name);
    return count;
}

static void print_support(void)
{
    static struct support all[ARRAY_SIZE(listed) + LINUX_CALLS_MAX];
    size_t count = gather_support(all), full = 0, partial = 0, none = 0;
    for (size_t i = 0; i < count; i++) {
        full += !strcmp(all[i].level, LEVEL_FULL);
        partial += !strcmp(all[i].level, LEVEL_PARTIAL);
        none += !strcmp(all[i].level, "none");
    }
    printf("Of %zu Linux syscalls, the sentry serves %zu in full and %zu in part.\n"
           "%zu always fail with the error shown, and %zu (\"none\") fail with ENOSYS.\n",
           count, full, partial, count - full - partial - none, none);

    print_heading("Support, by syscall", "support", "note");
    for (const struct support *call = all; call < all + count; call++) {
        const char *format = markdown      ? "| `%s` | %s | "
                             : *call->note ? "  %-24s %-10s "
                                           : "  %-24s %s";
        printf(format, call->name, call->level);
        print_cell_text(call->note);
        puts(markdown ? " |" : "");
    }
}

int main(int argc, char **argv)
{
    const char *what = argc == 2 ? argv[1] : "";
    markdown = strcmp(what, "text") != 0;
    if (!strcmp(what, "allowlists")) {
        print_allowlists();
    } else if (!strcmp(what, "support")) {
        print_support();
    } else if (!markdown) {
        print_allowlists();
        putchar('\n');
        print_support();
    } else {
        errx(2, "usage: tables allowlists|support|text");
    }
    return fflush(stdout) != 0;
}
