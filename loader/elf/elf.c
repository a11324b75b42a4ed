#include "loader/elf/elf.h"
#include "arch/cpu.h"

#define TABLE_BYTES_MAX (64 * KIB)

size_t elf_table_bytes(const struct elf *elf)
{
    return elf->header.e_phnum * sizeof(Elf64_Phdr);
}

/* Like Linux, this goes by the machine and the entry size, and ignores the rest of e_ident. */
bool elf_parse_header(struct elf *elf, struct cursor head)
{
    *elf = (struct elf){.low = UINT64_MAX, .alignment = PAGE_BYTES};
    const Elf64_Ehdr *header = &elf->header;
    return cursor_copy(&head, &elf->header, sizeof elf->header) &&
           memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           (header->e_type == ET_EXEC || header->e_type == ET_DYN) &&
           header->e_machine == MACHINE_ELF && header->e_phentsize == sizeof(Elf64_Phdr) &&
           header->e_phnum > 0 && elf_table_bytes(elf) <= TABLE_BYTES_MAX;
}

static bool load_is_sound(const Elf64_Phdr *load, uint64_t file_size)
{
    if (load->p_filesz > load->p_memsz || load->p_memsz > ELF_ADDRESS_END ||
        load->p_vaddr > ELF_ADDRESS_END - load->p_memsz)
        return false;
    if (load->p_filesz == 0)
        return true;
    uint64_t mappable = page_up(file_size);
    return (load->p_vaddr - load->p_offset) % PAGE_BYTES == 0 && load->p_offset <= mappable &&
           load->p_filesz <= mappable - load->p_offset;
}

static bool add_load(struct elf *elf, const Elf64_Phdr *load, uint64_t file_size)
{
    if (!load_is_sound(load, file_size))
        return false;
    if (load->p_memsz == 0)
        return true;
    if (elf->load_count == ELF_LOAD_MAX)
        return false;
    elf->loads[elf->load_count++] = *load;
    elf->low = MIN(elf->low, page_down(load->p_vaddr));
    elf->high = MAX(elf->high, page_up(load->p_vaddr + load->p_memsz));
    if (__builtin_popcountll(load->p_align) == 1)
        elf->alignment = MAX(elf->alignment, load->p_align);

    uint64_t table = elf->header.e_phoff;
    if (table >= load->p_offset && table - load->p_offset < load->p_filesz)
        elf->table_address = load->p_vaddr + (table - load->p_offset);
    return true;
}

bool elf_parse_table(struct elf *elf, struct cursor table, uint64_t file_size)
{
    for (size_t i = 0; i < elf->header.e_phnum; i++) {
        Elf64_Phdr entry;
        if (!cursor_copy(&table, &entry, sizeof entry))
            return false;
        if (entry.p_type == PT_LOAD && !add_load(elf, &entry, file_size))
            return false;
        if (entry.p_type == PT_INTERP && elf->interpreter.p_type == PT_NULL)
            elf->interpreter = entry;
        if (entry.p_type == PT_DYNAMIC)
            elf->dynamic = entry;
        if (entry.p_type == PT_GNU_STACK)
            elf->executable_stack = entry.p_flags & PF_X;
    }
    return elf->load_count > 0;
}

bool elf_parse(struct elf *elf, struct cursor head, uint64_t file_size)
{
    return elf_parse_header(elf, head) &&
           elf_parse_table(elf, cursor_slice(head, elf->header.e_phoff, elf_table_bytes(elf)),
                           file_size);
}
