/*
 * A new program's stack, from the top down: eight zero bytes, the program's name, the environment,
 * the arguments, the platform, random bytes, and then, from `sp` up, argc and the three vectors.
 */
#include <errno.h>
#include <string.h>
#include <sys/auxv.h>

#include "arch/cpu.h"
#include "base/heap.h"
#include "base/random.h"
#include "loader/program/program.h"

#define RANDOM_BYTES 16
#define CLOCK_TICKS  100
#define WORD         sizeof(uint64_t)

size_t strings_count(const struct text *strings)
{
    size_t count = 0;
    for (size_t at = 0; at < strings->len; at += strlen(strings->data + at) + 1)
        count++;
    return count;
}

static void put(struct stack_image *image, uint64_t address, const void *bytes, size_t len)
{
    if (len)
        memcpy(image->data + (address - image->at.sp), bytes, len);
}

/* Puts the strings at `start` and their vector at `vector`. Returns the address after its NULL. */
static uint64_t put_strings(struct stack_image *image, const struct text *strings, uint64_t start,
                            uint64_t vector)
{
    put(image, start, strings->data, strings->len);
    for (size_t at = 0; at < strings->len; at += strlen(strings->data + at) + 1, vector += WORD)
        put(image, vector, &(uint64_t){start + at}, WORD);
    return vector + WORD;
}

int stack_build(struct stack_image *image, const struct program *program, const struct text *argv,
                const struct text *envp, const char *name, const struct cred *cred)
{
    struct stack_layout *at = &image->at;
    size_t name_len = strlen(name) + 1, argc = strings_count(argv);
    at->env_end = at->top - WORD - name_len;
    at->arg_end = at->env_start = at->env_end - envp->len;
    at->arg_start = at->arg_end - argv->len;
    uint64_t platform = align_down(at->arg_start, 16) - sizeof MACHINE_TYPE;
    uint64_t random = platform - RANDOM_BYTES;

    static uint64_t hwcap;
    hwcap = hwcap ?: cpu_hwcap();
    const uint64_t auxv[][2] = {
        {AT_IGNORE, 0}, /* see stack_set_vdso */
        {AT_MINSIGSTKSZ, getauxval(AT_MINSIGSTKSZ)},
        {AT_HWCAP, hwcap},
        {AT_PAGESZ, PAGE_BYTES},
        {AT_CLKTCK, CLOCK_TICKS},
        {AT_PHDR, program->phdr},
        {AT_PHENT, sizeof(Elf64_Phdr)},
        {AT_PHNUM, program->phnum},
        {AT_BASE, program->interpreter_base},
        {AT_FLAGS, 0},
        {AT_ENTRY, program->entry},
        {AT_UID, cred->uid},
        {AT_EUID, cred->euid},
        {AT_GID, cred->gid},
        {AT_EGID, cred->egid},
        {AT_SECURE, cred->uid != cred->euid || cred->gid != cred->egid},
        {AT_RANDOM, random},
        {AT_HWCAP2, getauxval(AT_HWCAP2)},
        {AT_EXECFN, at->env_end},
        {AT_PLATFORM, platform},
        {AT_NULL, 0},
    };
    size_t words = 1 + (argc + 1) + (strings_count(envp) + 1);
    at->sp = align_down(random - sizeof auxv - words * WORD, 16);
    image->data = heap_alloc(at->top - at->sp);
    if (!image->data)
        return -ENOMEM;

    put(image, at->sp, &(uint64_t){argc}, WORD);
    uint64_t env_vector = put_strings(image, argv, at->arg_start, at->sp + WORD);
    at->auxv_start = put_strings(image, envp, at->env_start, env_vector);
    at->auxv_end = at->auxv_start + sizeof auxv;
    put(image, at->auxv_start, auxv, sizeof auxv);
    random_fill(image->data + (random - at->sp), RANDOM_BYTES);
    put(image, platform, MACHINE_TYPE, sizeof MACHINE_TYPE);
    put(image, at->env_end, name, name_len);
    return 0;
}

void stack_set_vdso(struct stack_image *image, uint64_t vdso)
{
    const uint64_t entry[] = {vdso ? AT_SYSINFO_EHDR : AT_IGNORE, vdso};
    put(image, image->at.auxv_start, entry, sizeof entry);
}
