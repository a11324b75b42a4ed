#include "sentry/mm/host_maps.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "sentry/platform/host.h"
#include "sentry/platform/host_stats.h"

int host_maps_open(struct host_maps *maps, const struct process *process, bool detailed)
{
    *maps = (struct host_maps){.process = process};
    return host_proc_file(process, NULL, detailed ? PROC_FILE_SMAPS : PROC_FILE_MAPS, &maps->text);
}

void host_maps_release(struct host_maps *maps)
{
    text_release(&maps->text);
}

/* Reads a number, and steps over the one separator after it. */
static uint64_t take_number(char **at, int base)
{
    uint64_t value = strtoull(*at, at, base);
    *at += **at != '\0';
    return value;
}

static bool contains(const struct mapping *mapping, uint64_t address)
{
    return mapping->start <= address && address < mapping->end;
}

static const char *label_of(struct host_maps *maps, const struct mapping *mapping,
                            const char *host_name)
{
    static const char *const kept[] = {"[vdso]", "[vvar]", "[vvar_vclock]", "[vsyscall]"};
    for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
        if (strcmp(host_name, kept[i]) == 0)
            return kept[i];
    }
    const struct image_layout *layout = &maps->process->layout;
    if (contains(mapping, layout->stack_start))
        return "[stack]";
    /* What the heap gains after a fork is a mapping of its own. */
    if (!contains(mapping, layout->brk_start) && mapping->start != maps->heap_end)
        return "";
    maps->heap_end = mapping->end;
    return "[heap]";
}

/* Parses "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE NAME". False if it is not the guest's. */
static bool parse_line(struct host_maps *maps, char *at, struct mapping *mapping)
{
    mapping->start = take_number(&at, 16);
    mapping->end = take_number(&at, 16);
    size_t len = strnlen(at, sizeof mapping->permissions - 1);
    memcpy(mapping->permissions, at, len);
    at += len;
    uint64_t offset = take_number(&at, 16);
    unsigned major = take_number(&at, 16), minor = take_number(&at, 16);
    ino_t ino = take_number(&at, 10);
    at += strspn(at, " ");

    bool stack_of_zygote = strcmp(at, "[stack]") == 0;
    if (stack_of_zygote || (mapping->start >= STUB_BASE && mapping->end <= CORDON_END))
        return false;
    if (ino)
        mapping->file = mapped_files_find(&maps->process->space->mapped, makedev(major, minor), ino,
                                          &offset, &mapping->on_host);
    mapping->offset = mapping->file ? offset : 0;
    mapping->label = mapping->file ? "" : label_of(maps, mapping, at);
    return true;
}

static char *line_after(char *line)
{
    char *end = strchrnul(line, '\n');
    return *end ? end + 1 : end;
}

bool host_maps_next(struct host_maps *maps, struct mapping *mapping)
{
    while (maps->offset < maps->text.len) {
        char *line = maps->text.data + maps->offset;
        char *details = line_after(line), *next = details;
        /* An address is in lower case, and every field of smaps starts with a capital. */
        while (*next >= 'A' && *next <= 'Z')
            next = line_after(next);
        if (next == line)
            break;
        maps->offset = next - maps->text.data;
        *strchrnul(line, '\n') = '\0';

        *mapping = (struct mapping){.details = details, .details_len = next - details};
        if (parse_line(maps, line, mapping))
            return true;
    }
    return false;
}

int mapping_protection(const struct mapping *mapping)
{
    return (mapping->permissions[0] == 'r' ? PROT_READ : 0) |
           (mapping->permissions[1] == 'w' ? PROT_WRITE : 0) |
           (mapping->permissions[2] == 'x' ? PROT_EXEC : 0);
}

bool host_maps_cover(const struct process *process, uint64_t start, uint64_t end)
{
    AUTO_MAPS struct host_maps maps = {0};
    if (start < end && host_maps_open(&maps, process, false))
        return false;
    for (struct mapping next; start < end && host_maps_next(&maps, &next);) {
        if (contains(&next, start))
            start = next.end;
    }
    return start >= end;
}
