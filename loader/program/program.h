/* Turning an executable file into a plan that a blank process can follow. Guest input throughout.
 */
#pragma once

#include "vfs/core/dentry.h"

/* Strings laid end to end on the heap, each with its NUL. */
struct strings {
    char *data;
    size_t len, count;
};

/* Pages to map, privately and at a fixed address. In order: one may replace part of another. */
struct segment {
    struct file *file; /* borrowed from the program; NULL for zeroes */
    uint64_t address, len, offset;
    uint64_t zero_from; /* if not 0, clear from here to the end of that page; it is writable */
    int prot;
};

#define PROGRAM_SEGMENT_MAX 64

struct program {
    struct file *file, *interpreter; /* after any `#!`; `interpreter` may be NULL */
    struct segment segments[PROGRAM_SEGMENT_MAX];
    size_t segment_count;
    uint64_t start;                                /* the first instruction to run */
    uint64_t entry, phdr, phnum, interpreter_base; /* for the auxiliary vector */
    uint64_t code_start, code_end, brk;
    bool executable_stack;
};

/*
 * Follows `#!` lines, editing `argv` as Linux does (`name` is the path that a script's interpreter
 * is given), checks the ELF files and picks their addresses, at random if `randomize`. `name` is
 * NULL if the new program could not reach the file. A failure leaves nothing to release.
 */
MUST_CHECK int program_load(struct program *program, struct path found, const char *name,
                            struct strings *argv, bool randomize);
void program_release(struct program *program);

/* What the auxiliary vector needs beyond the program. */
struct stack_facts {
    const char *name; /* AT_EXECFN */
    uint64_t top;
    uid_t uid, euid;
    gid_t gid, egid;
    bool secure;
};

/* The first bytes of a new stack: `len` of them, on the heap, to be put at `sp`. */
struct stack_image {
    char *data;
    size_t len;
    uint64_t sp, arg_start, arg_end, env_start, env_end, auxv_start, auxv_end;
};

MUST_CHECK int stack_build(struct stack_image *image, const struct program *program,
                           const struct strings *argv, const struct strings *envp,
                           const struct stack_facts *facts);
/* Comes later, since the first stack is built before the host has placed the vDSO. */
void stack_set_vdso(struct stack_image *image, uint64_t vdso);
