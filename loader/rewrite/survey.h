/*
 * What is known of each byte of a binary's text. Passes add marks in the order declared here, and
 * err one way: a doubtful byte may be marked as a landing, but never as code.
 */
#pragma once

#include "arch/registers.h"
#include "loader/rewrite/binary.h"

enum mark {
    /* From the tables of functions. */
    MARK_ENTRY = 1 << 0,     /* a function starts here */
    MARK_DESCRIBED = 1 << 1, /* part of a function that may be rewritten */

    /* From references, real or apparent. */
    MARK_TARGET = 1 << 2,  /* a jump may land here */
    MARK_CALLED = 1 << 3,  /* a call may */
    MARK_EXPOSED = 1 << 4, /* the program may hold this address */

    /* From decoding: the first on every byte, the rest on an instruction's first. */
    MARK_DECODED = 1 << 5,
    MARK_INSTRUCTION = 1 << 6,
    MARK_MOVABLE = 1 << 7,       /* can neither branch nor fault, so it may run in a trampoline */
    MARK_RELATIVE = 1 << 8,      /* and ends in a displacement from itself */
    MARK_FILLER = 1 << 9,        /* a no-op or a breakpoint */
    MARK_EXIT = 1 << 10,         /* control never falls out of it */
    MARK_THREAD_LOCAL = 1 << 11, /* uses the thread pointer, as a store to errno does */
    MARK_SITE = 1 << 12,         /* a `syscall` that is worth rewriting */
    MARK_BRANCHED = 1 << 13,     /* a decoded branch lands here */

    /* From the verdicts. */
    MARK_GUARDED = 1 << 14, /* the program may look here, so no padding is spare */
    MARK_SPARE = 1 << 15,   /* padding that never runs */

    MARK_LANDING = MARK_ENTRY | MARK_TARGET | MARK_CALLED | MARK_EXPOSED | MARK_BRANCHED,
};

/* Positions count from the start of the text. */
struct survey {
    const struct binary *binary;
    const uint8_t *text;
    size_t len;
    uint16_t *marks;
    bool end_exposed; /* the program may hold the address at which its code ends */
};

static inline bool marked(const struct survey *survey, size_t at, unsigned marks)
{
    return at < survey->len && (survey->marks[at] & marks);
}

/* Does nothing outside the text. */
static inline bool mark_address(struct survey *survey, uint64_t address, unsigned marks)
{
    uint64_t at = address - survey->binary->text.address;
    if (at < survey->len)
        survey->marks[at] |= marks;
    return at < survey->len;
}

static inline void mark_range(struct survey *survey, size_t start, size_t end, unsigned marks)
{
    for (size_t at = start; at < end; at++)
        survey->marks[at] |= marks;
}

/* The first position after `at` that has one of these marks, or the text's length. */
static inline size_t next_marked(const struct survey *survey, size_t at, unsigned marks)
{
    do
        at++;
    while (at < survey->len && !(survey->marks[at] & marks));
    return at;
}

/* Where the decoded instruction at `at` ends. */
static inline size_t instruction_end(const struct survey *survey, size_t at)
{
    do
        at++;
    while (marked(survey, at, MARK_DECODED) && !marked(survey, at, MARK_INSTRUCTION));
    return at;
}

void survey_functions(struct survey *survey);

/* The rest is the back end, which each processor provides: arch/x86_64/rewrite, say. */
void survey_references(struct survey *survey);
MUST_CHECK int survey_instructions(struct survey *survey); /* 0 or -ENOMEM */
void survey_short_jumps(struct survey *survey);
void survey_guards(struct survey *survey);
void survey_padding(struct survey *survey);

struct detour {
    size_t start, site; /* the displaced instructions end where the `syscall` starts */
    size_t jump;        /* of the jump to the trampoline: `start`, or a place in padding */
};

bool choose_detour(struct survey *survey, size_t site, struct detour *detour);
/* `position` is the cell's, and so is below zero. */
void write_cell(const struct survey *survey, const struct detour *detour, uint8_t *cell,
                uint64_t position);
/* `displaced` and `jump` are the image's copies of the detour's `start` and `jump`. */
void write_jumps(const struct detour *detour, uint8_t *displaced, uint8_t *jump, uint64_t cell);
