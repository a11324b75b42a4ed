#include "sentry/mm/vma.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "sentry/mm/status.h"

void vma_walk_release(struct vma_walk *walk)
{
    text_release(&walk->text);
}

/* Reads a number, and steps over the one separator after it. */
static uint64_t take_number(char **at, int base)
{
    uint64_t value = strtoull(*at, at, base);
    *at += **at != '\0';
    return value;
}

static bool contains(const struct vma *vma, uint64_t address)
{
    return vma->start <= address && address < vma->end;
}

static const char *label_of(struct vma_walk *walk, const struct vma *vma, const char *host_name)
{
    static const char *const kept[] = {"[vdso]", "[vvar]", "[vvar_vclock]", "[vsyscall]"};
    for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
        if (strcmp(host_name, kept[i]) == 0)
            return kept[i];
    }
    const struct image_layout *layout = &walk->mm->layout;
    if (contains(vma, layout->stack.sp))
        return "[stack]";
    /* What the heap gains after a fork is a mapping of its own. */
    if (!contains(vma, layout->brk_start) && vma->start != walk->heap_end)
        return "";
    walk->heap_end = vma->end;
    return "[heap]";
}

/* Parses "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE NAME". False if it is not the guest's. */
static bool parse_line(struct vma_walk *walk, char *at, struct vma *vma)
{
    vma->start = take_number(&at, 16);
    vma->end = take_number(&at, 16);
    if (strnlen(at, 4) < 4)
        return false;
    vma->prot = (at[0] == 'r' ? PROT_READ : 0) | (at[1] == 'w' ? PROT_WRITE : 0) |
                (at[2] == 'x' ? PROT_EXEC : 0);
    vma->shared = at[3] == 's';
    at += 4;
    uint64_t offset = take_number(&at, 16);
    unsigned major = take_number(&at, 16), minor = take_number(&at, 16);
    ino_t ino = take_number(&at, 10);
    at += strspn(at, " ");

    bool stack_of_zygote = strcmp(at, "[stack]") == 0;
    if (stack_of_zygote || (vma->start >= STUB_BASE && vma->end <= CORDON_END))
        return false;
    if (ino)
        vma->file =
            mapped_files_find(&walk->mm->files, makedev(major, minor), ino, &offset, &vma->on_host);
    vma->offset = vma->file.dentry ? offset : 0;
    vma->label = vma->file.dentry ? "" : label_of(walk, vma, at);
    return true;
}

static char *line_after(char *line)
{
    char *end = strchrnul(line, '\n');
    return *end ? end + 1 : end;
}

bool vma_next(struct vma_walk *walk, struct vma *vma)
{
    if (!walk->text.data && !walk->error)
        walk->error =
            mm_read_proc(walk->mm, NULL, walk->detailed ? PROC_FILE_SMAPS : PROC_FILE_MAPS,
                         walk->reading, &walk->text);
    while (!walk->error && walk->offset < walk->text.len) {
        char *line = walk->text.data + walk->offset;
        char *details = line_after(line), *next = details;
        /* An address is in lower case, and every field of smaps starts with a capital. */
        while (*next >= 'A' && *next <= 'Z')
            next = line_after(next);
        if (next == line)
            break;
        walk->offset = next - walk->text.data;
        *strchrnul(line, '\n') = '\0';

        *vma = (struct vma){.details = details, .details_len = next - details};
        if (parse_line(walk, line, vma) && vma->end > walk->start)
            return vma->start < walk->end;
    }
    return false;
}

uint64_t vma_kib(const struct vma *vma, const char *field)
{
    const char *found = memmem(vma->details, vma->details_len, field, strlen(field));
    return found ? strtoull(found + strlen(field), NULL, 10) : 0;
}

bool vma_has_flag(const struct vma *vma, const char *flag)
{
    return memmem(vma->details, vma->details_len, flag, strlen(flag));
}

bool mm_is_mapped(const struct mm *mm, uint64_t start, uint64_t end)
{
    VMA_WALK(walk, mm, start, end);
    for (struct vma vma; start < end && vma_next(&walk, &vma) && vma.start <= start;)
        start = vma.end;
    return start >= end;
}
