#include "sentry/filter/compile.h"

#include <err.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/layout.h"

/* Stands for "try what follows" until link_onward replaces it. */
#define ONWARD SCMP_ACT_TRACE(0)

static void must(int result, const char *what)
{
    if (result < 0)
        errx(1, "%s: %s", what, strerror(-result));
}

static scmp_filter_ctx begin(uint32_t otherwise, uint32_t foreign_architecture)
{
    /* Describe the kernels that cordon runs on, whatever this build machine has. */
    must(seccomp_api_set(5), "seccomp_api_set");
    scmp_filter_ctx filter = seccomp_init(otherwise);
    if (!filter)
        errx(1, "seccomp_init failed");
    must(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, foreign_architecture), "bad arch");
    return filter;
}

/* libseccomp takes one comparison an argument, so each combination of values is a rule there. */
static void add_rule(scmp_filter_ctx filter, const struct rule *rule, uint32_t action)
{
    unsigned checks = 0;
    size_t combinations = 1;
    for (; checks < RULE_CHECKS_MAX && rule->checks[checks].text; checks++)
        combinations *= rule->checks[checks].count;

    for (size_t combination = 0; combination < combinations; combination++) {
        struct scmp_arg_cmp comparisons[RULE_CHECKS_MAX];
        size_t digits = combination;
        for (unsigned i = 0; i < checks; i++) {
            const struct check *check = &rule->checks[i];
            uint64_t value = check->values[digits % check->count];
            digits /= check->count;
            comparisons[i] =
                check->mask == UINT64_MAX
                    ? SCMP_CMP(check->argument, SCMP_CMP_EQ, value)
                    : SCMP_CMP(check->argument, SCMP_CMP_MASKED_EQ, check->mask, value);
        }
        must(seccomp_rule_add_exact_array(filter, action, rule->nr, checks, comparisons),
             rule->name);
    }
}

static void add_table(scmp_filter_ctx filter, const struct table *table, uint32_t notify)
{
    for (size_t i = 0; i < table->count; i++) {
        const struct rule *rule = &table->rules[i];
        if (!rule->why || !*rule->why)
            errx(1, "%s is allowed without a reason", rule->name);
        uint32_t action = rule->verdict == ANSWER   ? SCMP_ACT_ERRNO(rule->error)
                          : rule->verdict == NOTIFY ? notify
                                                    : SCMP_ACT_ALLOW;
        add_rule(filter, rule, action);
        must(seccomp_syscall_priority(filter, rule->nr, UINT8_MAX - i), rule->name);
    }
}

static void append(struct program *program, const struct sock_filter *code, size_t len)
{
    if (len > BPF_MAXINSNS - program->len)
        errx(1, "a filter is too long");
    memcpy(program->code + program->len, code, len * sizeof *code);
    program->len += len;
}

static void finish(struct program *program, scmp_filter_ctx filter)
{
    static struct sock_filter code[BPF_MAXINSNS];
    int fd = memfd_create("bpf", 0);
    if (fd < 0)
        err(1, "memfd_create");
    must(seccomp_export_bpf(filter, fd), "seccomp_export_bpf");
    ssize_t bytes = pread(fd, code, sizeof code, 0);
    if (bytes <= 0)
        err(1, "reading the filter back");
    append(program, code, bytes / sizeof *code);
    close(fd);
    seccomp_release(filter);
}

/* Makes each ONWARD verdict a jump to whatever is appended next. */
static void link_onward(struct program *program)
{
    for (size_t i = 0; i < program->len; i++)
        if (program->code[i].code == (BPF_RET | BPF_K) && program->code[i].k == ONWARD)
            program->code[i] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, program->len - i - 1);
}

/* libseccomp cannot compare the instruction pointer. */
static void append_gate_test(struct program *program)
{
    _Static_assert(GATE_BASE % GATE_BYTES == 0 && (GATE_BYTES & (GATE_BYTES - 1)) == 0,
                   "the gate is tested with a mask");
    enum {
        LOW = offsetof(struct seccomp_data, instruction_pointer),
        HIGH = LOW + 4
    };
    static const struct sock_filter test[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, HIGH),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, GATE_BASE >> 32, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, LOW),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, ~(uint32_t)(GATE_BYTES - 1)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)GATE_BASE, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
    };
    append(program, test, ARRAY_SIZE(test));
}

/*
 * The rows for anywhere come before the gate test. They are then written once, and the kernel can
 * prove the unchecked ones constant and skip the filter for them.
 */
void compile_guest(struct program *program)
{
    scmp_filter_ctx filter = begin(ONWARD, SCMP_ACT_TRAP);
    add_table(filter, &guest_anywhere, SCMP_ACT_NOTIFY);
    finish(program, filter);
    link_onward(program);
    append_gate_test(program);

    filter = begin(SCMP_ACT_TRAP, SCMP_ACT_TRAP);
    add_table(filter, &guest_gate, SCMP_ACT_NOTIFY);
    finish(program, filter);
}

/* Guests inherit this one, so it must trap, not kill, and leave notifying to the guest filter. */
void compile_zygote(struct program *program)
{
    scmp_filter_ctx filter = begin(SCMP_ACT_TRAP, SCMP_ACT_TRAP);
    add_table(filter, &guest_anywhere, SCMP_ACT_ALLOW);
    add_table(filter, &guest_gate, SCMP_ACT_ALLOW);
    add_table(filter, &zygote_extra, SCMP_ACT_ALLOW);
    finish(program, filter);
}

/* The trap is fatal: see filter.c. */
void compile_sentry(struct program *program)
{
    scmp_filter_ctx filter = begin(SCMP_ACT_TRAP, SCMP_ACT_KILL_PROCESS);
    add_table(filter, &sentry_calls, SCMP_ACT_KILL_PROCESS);
    finish(program, filter);
}
