/* Rewrites the host's own binaries, and decodes each result afresh to hold it to the contract. */
#include "loader/rewrite/rewrite.h"

#include <capstone/capstone.h>
#include <criterion/criterion.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "arch/layout.h"
#include "loader/elf/elf.h"

#define LIBC  "/lib/x86_64-linux-gnu/libc.so.6"
#define LD_SO "/lib64/ld-linux-x86-64.so.2"

/* Addresses in these tests are offsets in the file, so the trampolines' are below zero. */
static uint8_t *original, *patched;
static size_t file_len;
static struct rewritten result;
static struct patch_image_header header;
static csh decoder;

static uint8_t *map_file(const char *path)
{
    struct stat status;
    int fd = open(path, O_RDONLY);
    cr_assert(fd >= 0 && fstat(fd, &status) == 0, "%s is missing", path);
    file_len = (size_t)status.st_size;
    void *bytes = mmap(NULL, file_len, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    close(fd);
    return bytes;
}

static void rewrite_file(const char *path)
{
    original = map_file(path);
    patched = map_file(path);
    cr_assert_eq(rewrite(original, file_len, &result), 0);
    if (!result.image)
        return;
    memcpy(&header, result.image, sizeof header);
    for (size_t i = 0; i < header.span_count; i++) {
        const struct patch_span *span = &header.spans[i];
        memcpy(patched + span->file_offset, result.image + span->image_offset, span->len);
    }
}

/* The instruction as text that means the same at any address. Returns its length. */
static size_t describe(const uint8_t *bytes, uint64_t address, char text[200])
{
    cs_insn *found;
    cr_assert_eq(cs_disasm(decoder, bytes, 15, address, 1, &found), 1);
    const cs_x86_op *source = &found->detail->x86.operands[1];
    size_t len = found->size;
    if (found->id == X86_INS_LEA && source->mem.base == X86_REG_RIP)
        (void)snprintf(text, 200, "lea %.*s, %#lx", (int)strcspn(found->op_str, ","), found->op_str,
                       address + len + source->mem.disp);
    else
        (void)snprintf(text, 200, "%s %s", found->mnemonic, found->op_str);
    cs_free(found, 1);
    return len;
}

static uint64_t jump_target(uint64_t at)
{
    int32_t distance;
    memcpy(&distance, patched + at + 1, sizeof distance);
    cr_assert(patched[at] == 0xe9 || patched[at] == 0xeb, "no jump at %#lx", at);
    return patched[at] == 0xeb ? at + 2 + (int8_t)distance : at + 5 + distance;
}

/* Checks that only padding lay under a jump at `at`, which may be inside a long nop. */
static void check_was_padding(uint64_t at)
{
    static const uint8_t parts[] = {0x00, 0x0f, 0x1f, 0x2e, 0x40, 0x44,
                                    0x66, 0x80, 0x84, 0x90, 0xcc};
    for (size_t i = 0; i < 5; i++)
        cr_assert(memchr(parts, original[at + i], sizeof parts), "code under the jump at %#lx", at);
}

/* Checks a cell against its site, and then puts the site's bytes back. */
static void check_and_undo(const uint8_t *cell, uint64_t address)
{
    static const uint8_t enter_stub[] = {0x65, 0xff, 0x24, 0x25, 0, 0, 0, 0};
    cr_assert_arr_eq(cell + TRAMPOLINE_BYTES - 8, &(uint64_t){TRAMPOLINE_MAGIC}, 8);
    const uint8_t *tail = memmem(cell, TRAMPOLINE_BYTES, enter_stub, sizeof enter_stub);
    cr_assert_not_null(tail);

    char moved[200], replaced[200];
    size_t displaced = (size_t)(tail - cell) - 7;
    describe(cell + displaced, address + displaced, moved);
    cr_assert_arr_eq(moved, "lea rcx, ", 9);
    uint64_t site = strtoull(moved + 9, NULL, 0) - 2, start = site - displaced;
    cr_assert_arr_eq(patched + site, "\x0f\x05", 2);

    for (size_t at = 0; at < displaced;) {
        describe(original + start + at, start + at, replaced);
        at += describe(cell + at, address + at, moved);
        cr_assert_leq(at, displaced);
        cr_assert_str_eq(moved, replaced);
        cr_assert(moved[0] != 'j' && !strstr(moved, "call") && !strstr(moved, " rsp,") &&
                      (!strstr(moved, "ptr") || strstr(moved, "ptr [rsp")),
                  "%s may branch or fault", moved);
    }

    uint64_t jump = patched[start] == 0xeb ? jump_target(start) : start;
    cr_assert_eq(jump_target(jump), address);
    if (jump != start) {
        check_was_padding(jump);
        memcpy(patched + jump, original + jump, 5);
    }
    memcpy(patched + start, original + start, displaced);
}

static void check_contract(const char *path, size_t least_sites)
{
    rewrite_file(path);
    cr_assert_geq(result.site_count, least_sites);
    struct elf elf;
    cr_assert(elf_parse(&elf, cursor_over(original, file_len), file_len));
    uint64_t trampolines = header.text_offset + header.trampoline_distance;
    cr_assert_eq(trampolines + header.trampoline_len, elf.loads[0].p_offset);

    for (size_t i = 0; i < result.site_count; i++)
        check_and_undo(result.image + header.trampoline_offset + i * TRAMPOLINE_BYTES,
                       trampolines + i * TRAMPOLINE_BYTES);
    cr_assert(memcmp(patched, original, file_len) == 0, "bytes changed beyond the sites");
}

static void set_up(void)
{
    cs_open(CS_ARCH_X86, CS_MODE_64, &decoder);
    cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
}

static void tear_down(void)
{
    cs_close(&decoder);
    free(result.image);
}

TestSuite(rewrite, .init = set_up, .fini = tear_down);

Test(rewrite, glibc_in_one_span)
{
    check_contract(LIBC, 400);
    cr_assert_eq(header.span_count, 1);
    cr_assert_eq(header.spans[0].len, header.text_len);
}

Test(rewrite, the_dynamic_loader)
{
    check_contract(LD_SO, 25);
}

Test(rewrite, musl)
{
    check_contract("/lib/ld-musl-x86_64.so.1", 350);
}

Test(rewrite, a_stripped_static_program)
{
    check_contract("/bin/busybox", 200);
}

Test(rewrite, go_in_a_few_small_spans)
{
    check_contract("/usr/bin/go", 35);
    cr_assert_lt(result.len, header.text_len / 20);
}

Test(rewrite, other_files_keep_trapping)
{
    rewrite_file("/bin/ls");
    cr_assert_null(result.image);
    rewrite_file("/lib/x86_64-linux-gnu/libm.so.6");
    cr_assert_null(result.image);
}

static bool first_site_changed(const char *function)
{
    Dl_info where;
    const char *code = dlsym(dlopen(LIBC, RTLD_NOW), function);
    cr_assert(code && dladdr(code, &where), "%s", function);
    const uint8_t *site = memmem(original + (code - (char *)where.dli_fbase), 400, "\x0f\x05", 2);
    cr_assert_not_null(site, "%s", function);
    return memcmp(site - 2, patched + (site - original) - 2, 2) != 0;
}

Test(rewrite, hot_calls_jump_and_direct_ones_do_not)
{
    static const char *const hot[] = {
        "read",   "write",  "openat", "close", "fstatat",         "lseek",
        "mmap",   "clone",  "vfork",  "_Fork", "pthread_sigmask", "__libc_sigaction",
        "getpid", "execve", "wait4",  "ioctl", "epoll_wait",      "syscall",
    };
    static const char *const direct[] = {"munmap", "mprotect", "madvise", "sched_yield"};
    rewrite_file(LIBC);
    for (size_t i = 0; i < ARRAY_SIZE(hot); i++)
        cr_expect(first_site_changed(hot[i]), "%s", hot[i]);
    for (size_t i = 0; i < ARRAY_SIZE(direct); i++)
        cr_expect_not(first_site_changed(direct[i]), "%s", direct[i]);
    cr_expect(memmem(patched, file_len, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9), "rt_sigreturn");
}

/* Rewrites the loader with `code` in place of the start of one of its wrappers. */
static const uint8_t *rewrite_planted(const char *code, size_t len)
{
    static const char close_wrapper[] = "\xb8\x03\0\0\0\x0f\x05\x48\x3d\0\xf0\xff\xff\x77";
    original = map_file(LD_SO);
    uint8_t *at = memmem(original, file_len, close_wrapper, sizeof close_wrapper - 1);
    cr_assert_not_null(at);
    memset(at, 0x90, sizeof close_wrapper);
    memcpy(at, code, len);
    cr_assert_eq(rewrite(original, file_len, &result), 0);
    memcpy(&header, result.image, sizeof header);
    return result.image + header.spans[0].image_offset + (at - original - header.text_offset);
}

#define PLANTED(name, code, changes)                                                               \
    Test(rewrite, name)                                                                            \
    {                                                                                              \
        const uint8_t *after = rewrite_planted(code, sizeof(code) - 1);                            \
        cr_assert_eq(memcmp(after, code, sizeof(code) - 1) != 0, changes);                         \
    }

/* mov %rdx, %rsi; mov %rcx, %rdx; syscall */
PLANTED(two_instructions_are_displaced, "\x48\x89\xd6\x48\x89\xca\x0f\x05", true)
/* movabs $0x050f00000027b8, %rax */
PLANTED(a_site_inside_a_constant_is_none, "\x48\xb8\xb8\x27\0\0\0\x0f\x05\0", false)
/* mov 0x100(%rdi), %eax; syscall */
PLANTED(a_load_that_may_fault_stays, "\x8b\x87\0\x01\0\0\x0f\x05", false)
/* mov $39, %eax; syscall; jmp to the second byte */
PLANTED(a_jump_into_an_instruction_spoils_the_proof, "\xb8\x27\0\0\0\x0f\x05\xeb\xf8", false)

Test(rewrite, an_instruction_that_a_jump_reaches_stays_reachable)
{
    /* mov %rdx, %rsi; 1: mov %rcx, %rdx; syscall; jmp 1b */
    static const char code[] = "\x48\x89\xd6\x48\x89\xca\x0f\x05\xeb\xf9";
    const uint8_t *after = rewrite_planted(code, sizeof code - 1);
    cr_assert_arr_eq(after, code, 3);
    cr_assert_eq(after[3], 0xeb);
}

Test(rewrite, damaged_files_give_whole_images_or_none)
{
    unsigned short seed[3] = {1, 2, 3};
    size_t images = 0;
    for (int round = 0; round < 60; round++) {
        uint8_t *mapped = map_file(LD_SO);
        size_t len = round % 10 ? file_len : (size_t)nrand48(seed) % file_len + 1;
        uint8_t *file = memcpy(malloc(len), mapped, len);
        munmap(mapped, file_len);
        /* The program headers, the section headers, and anywhere. */
        file[(size_t)nrand48(seed) % MIN(len, 600)] ^= (uint8_t)nrand48(seed);
        file[len - 1 - (size_t)nrand48(seed) % MIN(len, 1500)] ^= (uint8_t)nrand48(seed);
        for (int i = 0; i < 200; i++)
            file[(size_t)nrand48(seed) % len] ^= (uint8_t)nrand48(seed);

        struct rewritten damaged;
        cr_assert_eq(rewrite(file, len, &damaged), 0);
        cr_assert_eq(damaged.len % PAGE_BYTES, 0);
        images += damaged.image != NULL;
        free(damaged.image);
        free(file);
    }
    cr_assert_gt(images, 10);
}
