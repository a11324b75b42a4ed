/* An ELF file of a kind that is worth rewriting. */
#pragma once

#include "loader/elf/elf.h"

enum runtime {
    RUNTIME_GLIBC,
    RUNTIME_MUSL,
    RUNTIME_GO,
};

/* A section's or a segment's bytes. Absent: the cursor has failed. */
struct extent {
    struct cursor bytes;
    uint64_t address;
};

struct binary {
    struct cursor file;
    struct elf elf;
    Elf64_Phdr code;    /* the one executable segment */
    struct extent text; /* the section .text, which lies within it */
    struct extent unwind_table, go_table;
    enum runtime runtime;
    bool has_own_code; /* a static C program, in which libc is mixed with anything at all */
};

/* False unless the file is a C library, its loader, a program that embeds one, or a Go program. */
MUST_CHECK bool binary_open(struct binary *binary, struct cursor file);

struct extent binary_segment(const struct binary *binary, const Elf64_Phdr *load);
/* The bytes from `address` to the end of its segment. */
struct cursor binary_at(const struct binary *binary, uint64_t address);

bool bytes_are_at(struct cursor whole, uint64_t pos, const void *bytes, size_t len);
