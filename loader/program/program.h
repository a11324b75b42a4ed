/* Turning an executable file into a plan that a blank process can follow. Guest input throughout.
 */
#pragma once

#include "base/text.h"
#include "vfs/core/caller.h"
#include "vfs/core/dentry.h"

/* Arguments and environments are strings laid end to end, each with its NUL. */
size_t strings_count(const struct text *strings);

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
 * NULL if the new program could not reach the file. Release it even after a failure.
 */
MUST_CHECK int program_load(struct program *program, struct path found, const char *name,
                            struct text *argv, bool randomize);
void program_release(struct program *program);

/* Where a new stack has the strings and the auxiliary vector. */
struct stack_layout {
    uint64_t top, sp, arg_start, arg_end, env_start, env_end, auxv_start, auxv_end;
};

/* The first bytes of a new stack: on the heap, to be put from `at.sp` up to `at.top`. */
struct stack_image {
    char *data;
    struct stack_layout at;
};

/* `name` is for AT_EXECFN. Set `image->at.top` first. */
MUST_CHECK int stack_build(struct stack_image *image, const struct program *program,
                           const struct text *argv, const struct text *envp, const char *name,
                           const struct cred *cred);
/* Comes later, since the first stack is built before the host has placed the vDSO. */
void stack_set_vdso(struct stack_image *image, uint64_t vdso);
