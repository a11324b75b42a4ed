#include "loader/rewrite/binary.h"
#include "arch/cpu.h"

/* Keeps every jump within reach, and the work bounded. */
#define CODE_BYTES_MAX (256 * MIB)
#define CODE_END_MAX   GIB

struct extent binary_segment(const struct binary *binary, const Elf64_Phdr *load)
{
    return (struct extent){cursor_slice(binary->file, load->p_offset, load->p_filesz),
                           load->p_vaddr};
}

struct cursor binary_at(const struct binary *binary, uint64_t address)
{
    for (size_t i = 0; i < binary->elf.load_count; i++) {
        struct extent segment = binary_segment(binary, &binary->elf.loads[i]);
        uint64_t offset = address - segment.address;
        if (offset < segment.bytes.len)
            return cursor_slice(segment.bytes, offset, segment.bytes.len - offset);
    }
    return (struct cursor){.failed = true};
}

bool bytes_are_at(struct cursor whole, uint64_t pos, const void *bytes, size_t len)
{
    struct cursor found = cursor_slice(whole, pos, len);
    return !found.failed && memcmp(found.data, bytes, len) == 0;
}

static Elf64_Shdr section_header(const struct binary *binary, size_t index)
{
    Elf64_Shdr section;
    struct cursor table = binary->file;
    cursor_seek(&table, binary->elf.header.e_shoff);
    cursor_take(&table, index * sizeof section);
    cursor_copy(&table, &section, sizeof section);
    return section;
}

/* Goes by the section's address, so that its bytes are those that will be mapped. */
static struct extent find_section(const struct binary *binary, const char *name)
{
    Elf64_Shdr index = section_header(binary, binary->elf.header.e_shstrndx);
    struct cursor names = cursor_slice(binary->file, index.sh_offset, index.sh_size);
    for (size_t i = 0; i < binary->elf.header.e_shnum; i++) {
        Elf64_Shdr section = section_header(binary, i);
        if (bytes_are_at(names, section.sh_name, name, strlen(name) + 1))
            return (struct extent){
                cursor_slice(binary_at(binary, section.sh_addr), 0, section.sh_size),
                section.sh_addr};
    }
    return (struct extent){.bytes.failed = true};
}

static bool find_code(struct binary *binary)
{
    size_t count = 0;
    for (size_t i = 0; i < binary->elf.load_count; i++) {
        const Elf64_Phdr *load = &binary->elf.loads[i];
        if (i > 0 && load->p_vaddr < page_up(load[-1].p_vaddr + load[-1].p_memsz))
            return false; /* one would be mapped over another */
        if (load->p_flags & PF_X) {
            binary->code = *load;
            count++;
        }
    }
    const Elf64_Phdr *code = &binary->code;
    binary->text = find_section(binary, ".text");
    return count == 1 && !(code->p_flags & PF_W) && code->p_filesz == code->p_memsz &&
           code->p_filesz <= CODE_BYTES_MAX && code->p_vaddr - binary->elf.low <= CODE_END_MAX &&
           binary->text.bytes.len > 0 && binary->text.address - code->p_vaddr < code->p_filesz;
}

/* All zeroes if there is none. */
static Elf64_Dyn dynamic_entry(const struct binary *binary, int64_t tag)
{
    const Elf64_Phdr *dynamic = &binary->elf.dynamic;
    struct cursor entries = cursor_slice(binary->file, dynamic->p_offset, dynamic->p_filesz);
    for (Elf64_Dyn entry; cursor_copy(&entries, &entry, sizeof entry) && entry.d_tag != DT_NULL;) {
        if (entry.d_tag == tag)
            return entry;
    }
    return (Elf64_Dyn){0};
}

static bool is_shared_glibc(const struct binary *binary)
{
    static const char *const names[] = {"libc.so.6", "libpthread.so.0", GLIBC_LOADER};
    Elf64_Dyn table = dynamic_entry(binary, DT_STRTAB), name = dynamic_entry(binary, DT_SONAME);
    struct cursor strings = binary_at(binary, table.d_un.d_ptr);
    for (size_t i = 0; table.d_tag && name.d_tag && i < ARRAY_SIZE(names); i++) {
        if (bytes_are_at(strings, name.d_un.d_val, names[i], strlen(names[i]) + 1))
            return true;
    }
    return false;
}

static bool identify(struct binary *binary)
{
    binary->go_table = find_section(binary, ".gopclntab");
    if (binary->go_table.bytes.failed)
        binary->go_table = find_section(binary, ".data.rel.ro.gopclntab");
    if (!binary->go_table.bytes.failed) {
        binary->runtime = RUNTIME_GO;
        return true;
    }

    binary->unwind_table = find_section(binary, ".eh_frame");
    binary->runtime = RUNTIME_GLIBC;
    if (is_shared_glibc(binary))
        return true;
    if (binary->elf.interpreter.p_type == PT_INTERP)
        return false;
    binary->has_own_code = binary->elf.header.e_type == ET_EXEC ||
                           (dynamic_entry(binary, DT_FLAGS_1).d_un.d_val & DF_1_PIE);
    if (!find_section(binary, ".note.ABI-tag").bytes.failed)
        return binary->has_own_code;

    binary->runtime = RUNTIME_MUSL;
    return memmem(binary->text.bytes.data, binary->text.bytes.len, MUSL_SIGNATURE,
                  sizeof MUSL_SIGNATURE - 1) != NULL;
}

bool binary_open(struct binary *binary, struct cursor file)
{
    *binary = (struct binary){.file = file};
    return elf_parse(&binary->elf, file, file.len) && find_code(binary) &&
           !dynamic_entry(binary, DT_TEXTREL).d_tag && identify(binary);
}
