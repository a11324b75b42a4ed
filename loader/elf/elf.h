/* The headers of this machine's kind of ELF file, checked. Pure: the loader and the rewriter share
 * it. */
#pragma once

#include <elf.h>

#include "base/cursor.h"

#define ELF_LOAD_MAX    16
#define ELF_ADDRESS_END ((uint64_t)0x7ffffffff000)

/* Addresses are the file's own, before any bias. Absent entries have the type PT_NULL. */
struct elf {
    Elf64_Ehdr header;
    Elf64_Phdr loads[ELF_LOAD_MAX]; /* none is empty, wraps, or has a page past the file's end */
    size_t load_count;
    Elf64_Phdr interpreter, dynamic;
    uint64_t low, high; /* the whole pages that the loads span */
    uint64_t alignment; /* a power of two, at least a page */
    uint64_t table_address;
    bool executable_stack;
};

/* Starts `elf` from the file's first bytes. False if they are malformed or foreign. */
MUST_CHECK bool elf_parse_header(struct elf *elf, struct cursor head);

/* The length of the program header table, which is at `header.e_phoff`. At most 64 KiB. */
size_t elf_table_bytes(const struct elf *elf);

/* Completes `elf` from that table. */
MUST_CHECK bool elf_parse_table(struct elf *elf, struct cursor table, uint64_t file_size);

/* Both steps, where `head` holds the table too. */
MUST_CHECK bool elf_parse(struct elf *elf, struct cursor head, uint64_t file_size);
