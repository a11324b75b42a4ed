/* /proc/cpuinfo and the caches in /sys, as the cpuid instruction describes them to any guest. */
#include <cpuid.h>
#include <string.h>

#include "sentry/proc/cpu.h"
#include "sentry/task/machine.h"

#define EXTENDED 0x80000000u

enum {
    EAX,
    EBX,
    ECX,
    EDX
};

/* A register of feature bits, with Linux's names from bit 0 up. "-" is a bit that is not shown. */
static const struct {
    unsigned leaf, subleaf, reg;
    const char *names;
} feature_words[] = {
    {1, 0, EDX,
     "fpu vme de pse tsc msr pae mce cx8 apic - sep mtrr pge mca cmov pat pse36 - clflush - - - "
     "mmx fxsr sse sse2 ss ht"},
    {EXTENDED + 1, 0, EDX,
     "- - - - - - - - - - - syscall - - - - - - - - nx - mmxext - - fxsr_opt pdpe1gb rdtscp - lm"},
    {EXTENDED + 7, 0, EDX, "- - - - - - - - constant_tsc"},
    {1, 0, ECX,
     "pni pclmulqdq - - - - - - - ssse3 - - fma cx16 - - - pcid - sse4_1 sse4_2 x2apic movbe "
     "popcnt - aes xsave - avx f16c rdrand hypervisor"},
    {EXTENDED + 1, 0, ECX,
     "lahf_lm - - - - abm sse4a misalignsse 3dnowprefetch - - xop - - - - fma4 - - - - tbm"},
    {7, 0, EBX,
     "fsgsbase - - bmi1 hle avx2 - smep bmi2 erms invpcid rtm - - - - avx512f avx512dq rdseed adx "
     "smap avx512ifma - clflushopt clwb - avx512pf avx512er avx512cd sha_ni avx512bw avx512vl"},
    {13, 1, EAX, "xsaveopt xsavec xgetbv1 xsaves"},
    {7, 1, EAX, "- - - - avx_vnni avx512_bf16"},
    {7, 0, ECX,
     "- avx512vbmi umip - - waitpkg avx512_vbmi2 - gfni vaes vpclmulqdq avx512_vnni avx512_bitalg "
     "- avx512_vpopcntdq - - - - - - - rdpid - - cldemote - movdiri movdir64b"},
    {7, 0, EDX,
     "- - - - fsrm - - - avx512_vp2intersect - - - - - serialize - - - - - - - - avx512_fp16"},
};

/* cpuid traps to the hypervisor in a virtual machine, so it is all read once, on first use. */
static struct processor {
    char vendor[13], brand[49];
    unsigned max_leaf, signature, address_bits;
    unsigned features[ARRAY_SIZE(feature_words)];
    double megahertz;
    struct cpu_cache caches[CPU_CACHES_MAX + 1];
} processor;

/* Zero for a leaf that the processor lacks. */
static unsigned cpuid_word(unsigned leaf, unsigned subleaf, unsigned reg)
{
    unsigned words[4] = {0};
    __get_cpuid_count(leaf, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]);
    return words[reg];
}

static unsigned bits(unsigned word, unsigned lowest, unsigned count)
{
    return (word >> lowest) & ((1u << count) - 1);
}

static void read_caches(void)
{
    static const char *const types[] = {NULL, "Data", "Instruction", "Unified"};
    unsigned leaf = cpuid_word(4, 0, EAX) ? 4 : EXTENDED + 0x1d; /* Intel's, or AMD's */
    for (unsigned i = 0; i < CPU_CACHES_MAX; i++) {
        unsigned kind = cpuid_word(leaf, i, EAX), shape = cpuid_word(leaf, i, EBX);
        if (!bits(kind, 0, 2))
            return;
        struct cpu_cache *cache = &processor.caches[i];
        cache->type = types[bits(kind, 0, 2)];
        cache->level = bits(kind, 5, 3);
        cache->line_bytes = bits(shape, 0, 12) + 1;
        cache->ways = bits(shape, 22, 10) + 1;
        cache->sets = cpuid_word(leaf, i, ECX) + 1;
        cache->bytes =
            (uint64_t)cache->line_bytes * (bits(shape, 12, 10) + 1) * cache->ways * cache->sets;
    }
}

static void read_processor(void)
{
    if (processor.max_leaf)
        return;
    nanos started = time_now();
    uint64_t cycles = cpu_ticks();

    unsigned vendor[3], brand[12] = {0};
    __cpuid(0, processor.max_leaf, vendor[0], vendor[2], vendor[1]);
    for (unsigned *part = brand, leaf = EXTENDED + 2; leaf <= EXTENDED + 4; leaf++, part += 4)
        __get_cpuid(leaf, &part[EAX], &part[EBX], &part[ECX], &part[EDX]);
    memcpy(processor.vendor, vendor, sizeof vendor);
    memcpy(processor.brand, brand, sizeof brand);
    processor.signature = cpuid_word(1, 0, EAX);
    processor.address_bits = cpuid_word(EXTENDED + 8, 0, EAX);
    for (size_t i = 0; i < ARRAY_SIZE(feature_words); i++)
        processor.features[i] =
            cpuid_word(feature_words[i].leaf, feature_words[i].subleaf, feature_words[i].reg);
    read_caches();

    nanos elapsed;
    do
        elapsed = time_now() - started;
    while (elapsed < 100 * MICROSECOND);
    processor.megahertz = (double)(cpu_ticks() - cycles) * MICROSECOND / (double)elapsed;
}

const struct cpu_cache *cpu_cache(unsigned index)
{
    read_processor();
    return &processor.caches[MIN(index, CPU_CACHES_MAX)];
}

static void append_flags(struct text *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(feature_words); i++) {
        const char *name = feature_words[i].names;
        for (unsigned word = processor.features[i]; *name; word >>= 1) {
            int len = (int)strcspn(name, " ");
            if ((word & 1) && *name != '-')
                text_printf(out, " %.*s", len, name);
            name += len + (name[len] == ' ');
        }
    }
}

static void append_processor(unsigned cpu, struct text *out)
{
    unsigned signature = processor.signature, family = bits(signature, 8, 4);
    unsigned model = bits(signature, 4, 4) | (family >= 6 ? bits(signature, 16, 4) << 4 : 0);
    uint64_t largest_cache = 0;
    for (const struct cpu_cache *cache = processor.caches; cache->level; cache++)
        largest_cache = MAX(largest_cache, cache->bytes);

    text_printf(out, "processor\t: %u\nvendor_id\t: %s\ncpu family\t: %u\nmodel\t\t: %u\n", cpu,
                processor.vendor, family == 15 ? family + bits(signature, 20, 8) : family, model);
    text_printf(out, "model name\t: %s\nstepping\t: %u\ncpu MHz\t\t: %.3f\ncache size\t: %lu KB\n",
                processor.brand + strspn(processor.brand, " "), bits(signature, 0, 4),
                processor.megahertz, largest_cache / KIB);
    text_printf(out, "physical id\t: 0\nsiblings\t: %u\ncore id\t\t: %u\ncpu cores\t: %u\n",
                machine_cpus(), cpu, machine_cpus());
    text_printf(out, "apicid\t\t: %u\ninitial apicid\t: %u\nfpu\t\t: yes\nfpu_exception\t: yes\n",
                cpu, cpu);
    text_printf(out, "cpuid level\t: %u\nwp\t\t: yes\nflags\t\t:", processor.max_leaf);
    append_flags(out);
    text_printf(out, "\nbugs\t\t:\nbogomips\t: %.2f\nclflush size\t: 64\ncache_alignment\t: 64\n",
                2 * processor.megahertz);
    text_printf(out, "address sizes\t: %u bits physical, %u bits virtual\npower management:\n\n",
                bits(processor.address_bits, 0, 8), bits(processor.address_bits, 8, 8));
}

void cpu_show_info(struct text *out)
{
    read_processor();
    for (unsigned cpu = 0; cpu < machine_cpus(); cpu++)
        append_processor(cpu, out);
}
