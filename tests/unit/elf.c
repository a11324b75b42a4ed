#include "loader/elf/elf.h"

#include <criterion/criterion.h>

static struct elf elf;
static struct {
    Elf64_Ehdr header;
    Elf64_Phdr text, data, stack;
    char rest[2 * PAGE_BYTES];
} file;

static void make_sound(void)
{
    file.header = (Elf64_Ehdr){
        .e_ident = ELFMAG,
        .e_type = ET_DYN,
        .e_machine = EM_X86_64,
        .e_phoff = sizeof file.header,
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = 3,
    };
    file.text = (Elf64_Phdr){PT_LOAD, PF_R | PF_X, 0, 0x10000, 0, 0x800, 0x800, 2 * MIB};
    file.data = (Elf64_Phdr){PT_LOAD, PF_R | PF_W, 0x1100, 0x20100, 0, 0x10, 0x3000, PAGE_BYTES};
    file.stack = (Elf64_Phdr){.p_type = PT_GNU_STACK, .p_flags = PF_R | PF_W | PF_X};
}

static bool parse(void)
{
    return elf_parse(&elf, cursor_over(&file, sizeof file), sizeof file);
}

TestSuite(elf, .init = make_sound);

Test(elf, describes_a_sound_file)
{
    cr_assert(parse());
    cr_assert_eq(elf.load_count, 2);
    cr_assert_eq(elf.low, 0x10000);
    cr_assert_eq(elf.high, 0x24000);
    cr_assert_eq(elf.alignment, 2 * MIB);
    cr_assert_eq(elf.table_address, 0x10040);
    cr_assert(elf.executable_stack);
    cr_assert_eq(elf.interpreter.p_type, PT_NULL);
}

Test(elf, ignores_an_alignment_that_is_no_power_of_two)
{
    file.text.p_align = 3 * MIB;
    cr_assert(parse());
    cr_assert_eq(elf.alignment, PAGE_BYTES);
}

#define REFUSES(name, damage)                                                                      \
    Test(elf, refuses_##name)                                                                      \
    {                                                                                              \
        (damage);                                                                                  \
        cr_assert_not(parse());                                                                    \
    }

REFUSES(another_machine, file.header.e_machine = EM_AARCH64)
REFUSES(a_table_that_wraps, file.header.e_phoff = UINT64_MAX - 8)
REFUSES(a_file_with_nothing_to_load, file.text.p_type = file.data.p_type = PT_NOTE)
REFUSES(more_file_than_memory, file.data.p_memsz = 1)
REFUSES(memory_that_wraps, file.data.p_memsz = UINT64_MAX - 0x100)
REFUSES(a_kernel_address, file.data.p_vaddr = 0xffff800000000100)
REFUSES(an_offset_out_of_step, file.data.p_offset++)
REFUSES(an_offset_that_wraps, file.data.p_offset = 0xfffffffffffff100)
REFUSES(pages_past_the_end, file.data.p_filesz = 0x2000)
