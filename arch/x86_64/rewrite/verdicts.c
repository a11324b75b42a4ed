/* Which bytes must not change because the program may look at them, and which are free to. */
#include "loader/rewrite/survey.h"

#define FUNCTION_ALIGNMENT 16

#define AFTER_SITE(bytes)  bytes_are_at(text, site + SYSCALL_BYTES, bytes, sizeof(bytes) - 1)
#define BEFORE_SITE(bytes) bytes_are_at(text, site + 1 - sizeof(bytes), bytes, sizeof(bytes) - 1)

/* Is the code round this site unmistakably libc's? Mostly it turns the result into errno. */
static bool is_libc_wrapper(const struct survey *survey, size_t site, bool uses_thread_local)
{
    struct cursor text = survey->binary->text.bytes;
    if (survey->binary->runtime == RUNTIME_MUSL)
        return AFTER_SITE("\x48\x89\xc7\xe8") || /* mov %rax, %rdi; call __syscall_ret */
               BEFORE_SITE("\x4c\x8b\x4c\x24\x10\x4c\x89\x5c\x24\x08");    /* __syscall_cp_asm */
    return uses_thread_local && (AFTER_SITE("\x48\x3d\x00\xf0\xff\xff") || /* cmp $-4096, %rax */
                                 AFTER_SITE("\x48\x3d\x01\xf0\xff\xff"));  /* cmp $-4095, %rax */
}

/* Without unwind tables, an aligned target of a call is the only sign of a function's start. */
static size_t function_end(const struct survey *survey, size_t start)
{
    const struct binary *binary = survey->binary;
    unsigned starts = binary->runtime == RUNTIME_MUSL ? MARK_ENTRY | MARK_CALLED : MARK_ENTRY;
    size_t at = next_marked(survey, start, starts);
    while (at < survey->len && !marked(survey, at, MARK_ENTRY) &&
           (binary->text.address + at) % FUNCTION_ALIGNMENT != 0)
        at = next_marked(survey, at, starts);
    return at;
}

/* A program can read or copy a function only if it holds its address. Libc's own are exempt. */
static void guard_function(struct survey *survey, size_t start, size_t end)
{
    unsigned found = 0;
    for (size_t at = start; at < end; at++)
        found |= survey->marks[at];
    if (!(found & MARK_EXPOSED) && !survey->end_exposed)
        return;

    bool all_libc = found & MARK_SITE;
    for (size_t at = start; at < end; at++) {
        if (marked(survey, at, MARK_SITE) &&
            (survey->end_exposed || !is_libc_wrapper(survey, at, found & MARK_THREAD_LOCAL))) {
            survey->marks[at] &= ~MARK_SITE;
            all_libc = false;
        }
    }
    if (!all_libc)
        mark_range(survey, start, end, MARK_GUARDED);
}

void survey_guards(struct survey *survey)
{
    if (!survey->binary->has_own_code)
        return;
    for (size_t start = 0, end; start < survey->len; start = end) {
        end = function_end(survey, start);
        guard_function(survey, start, end);
    }
}

void survey_padding(struct survey *survey)
{
    for (size_t at = 0; at < survey->len; at = next_marked(survey, at, MARK_EXIT)) {
        if (!marked(survey, at, MARK_EXIT))
            continue;
        size_t start = instruction_end(survey, at);
        while (marked(survey, start, MARK_FILLER) &&
               !marked(survey, start, MARK_LANDING | MARK_GUARDED)) {
            size_t end = instruction_end(survey, start);
            mark_range(survey, start, end, MARK_SPARE);
            start = end;
        }
    }
}
