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

static void put(struct stack_image *image, uint64_t address, const void *bytes, size_t len)
{
    if (len)
        memcpy(image->data + (address - image->sp), bytes, len);
}

/* Puts the strings at `start` and their vector at `vector`. Returns the address after its NULL. */
static uint64_t put_strings(struct stack_image *image, const struct strings *strings,
                            uint64_t start, uint64_t vector)
{
    put(image, start, strings->data, strings->len);
    size_t offset = 0;
    for (size_t i = 0; i < strings->count; i++) {
        put(image, vector + i * WORD, &(uint64_t){start + offset}, WORD);
        offset += strlen(strings->data + offset) + 1;
    }
    return vector + (strings->count + 1) * WORD;
}

int stack_build(struct stack_image *image, const struct program *program,
                const struct strings *argv, const struct strings *envp,
                const struct stack_facts *facts)
{
    size_t name_len = strlen(facts->name) + 1;
    uint64_t name = facts->top - WORD - name_len;
    *image = (struct stack_image){.env_end = name, .env_start = name - envp->len};
    image->arg_end = image->env_start;
    image->arg_start = image->arg_end - argv->len;
    uint64_t platform = align_down(image->arg_start, 16) - sizeof MACHINE_TYPE;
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
        {AT_UID, facts->uid},
        {AT_EUID, facts->euid},
        {AT_GID, facts->gid},
        {AT_EGID, facts->egid},
        {AT_SECURE, facts->secure},
        {AT_RANDOM, random},
        {AT_HWCAP2, getauxval(AT_HWCAP2)},
        {AT_EXECFN, name},
        {AT_PLATFORM, platform},
        {AT_NULL, 0},
    };
    size_t words = 1 + (argv->count + 1) + (envp->count + 1);
    image->sp = align_down(random - sizeof auxv - words * WORD, 16);
    image->len = facts->top - image->sp;
    image->data = heap_alloc(image->len);
    if (!image->data)
        return -ENOMEM;

    put(image, image->sp, &(uint64_t){argv->count}, WORD);
    uint64_t env_vector = put_strings(image, argv, image->arg_start, image->sp + WORD);
    image->auxv_start = put_strings(image, envp, image->env_start, env_vector);
    image->auxv_end = image->auxv_start + sizeof auxv;
    put(image, image->auxv_start, auxv, sizeof auxv);
    random_fill(image->data + (random - image->sp), RANDOM_BYTES);
    put(image, platform, MACHINE_TYPE, sizeof MACHINE_TYPE);
    put(image, name, facts->name, name_len);
    return 0;
}

void stack_set_vdso(struct stack_image *image, uint64_t vdso)
{
    const uint64_t entry[] = {vdso ? AT_SYSINFO_EHDR : AT_IGNORE, vdso};
    put(image, image->auxv_start, entry, sizeof entry);
}
