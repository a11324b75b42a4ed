#include "sentry/proc/cpu.h"

#include "sentry/task/machine.h"

static bool has_cpu(const uint64_t *set, unsigned cpu)
{
    return cpu < machine_cpus() && (!set || (set[cpu / 64] >> (cpu % 64) & 1));
}

void cpu_set_show_mask(const uint64_t *set, struct text *out)
{
    for (unsigned digit = (machine_cpus() + 3) / 4; digit-- > 0;) {
        unsigned value = 0;
        for (unsigned bit = 0; bit < 4; bit++)
            value |= has_cpu(set, digit * 4 + bit) << bit;
        text_printf(out, "%x%s", value, digit && digit % 8 == 0 ? "," : "");
    }
    text_printf(out, "\n");
}

void cpu_set_show_list(const uint64_t *set, struct text *out)
{
    size_t start = out->len;
    for (unsigned cpu = 0; cpu < machine_cpus(); cpu++) {
        if (has_cpu(set, cpu) && !has_cpu(set, cpu - 1))
            text_printf(out, "%s%u", out->len > start ? "," : "", cpu);
        else if (has_cpu(set, cpu) && !has_cpu(set, cpu + 1))
            text_printf(out, "-%u", cpu);
    }
    text_printf(out, "\n");
}
