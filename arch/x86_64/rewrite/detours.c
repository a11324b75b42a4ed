/*
 * The instructions just before a `syscall` move to a trampoline and a jump takes their place: five
 * bytes if there is room, and otherwise two, which lead to the five in nearby padding.
 */
#include "arch/layout.h"
#include "loader/rewrite/survey.h"

#define NEAR_JUMP_BYTES  5
#define SHORT_JUMP_BYTES 2

/* The fewest movable instructions before `site` that fill `need` bytes, with no way in between. */
static bool displace(const struct survey *survey, size_t site, size_t need, size_t *start)
{
    for (size_t at = site; at-- > 0 && marked(survey, at, MARK_DECODED);) {
        if (!marked(survey, at, MARK_INSTRUCTION))
            continue;
        if (!marked(survey, at, MARK_MOVABLE))
            return false;
        if (site - at >= need) {
            *start = at;
            return true;
        }
        if (marked(survey, at, MARK_LANDING))
            return false;
    }
    return false;
}

/* Takes room for a jump from the padding that a short jump ending at `from` can reach. */
static bool claim_padding(struct survey *survey, size_t from, size_t *jump)
{
    size_t run = 0;
    for (size_t at = from - MIN(from, -INT8_MIN); at < from + INT8_MAX + NEAR_JUMP_BYTES; at++) {
        run = marked(survey, at, MARK_SPARE) ? run + 1 : 0;
        if (run == NEAR_JUMP_BYTES) {
            *jump = at + 1 - run;
            for (size_t i = 0; i < run; i++)
                survey->marks[*jump + i] &= ~MARK_SPARE;
            return true;
        }
    }
    return false;
}

bool choose_detour(struct survey *survey, size_t site, struct detour *detour)
{
    detour->site = site;
    if (displace(survey, site, NEAR_JUMP_BYTES, &detour->start)) {
        detour->jump = detour->start;
        return true;
    }
    return displace(survey, site, SHORT_JUMP_BYTES, &detour->start) &&
           claim_padding(survey, detour->start + SHORT_JUMP_BYTES, &detour->jump);
}

static void add_to_displacement(uint8_t *instruction_end, uint64_t amount)
{
    uint32_t displacement;
    memcpy(&displacement, instruction_end - sizeof displacement, sizeof displacement);
    displacement += (uint32_t)amount;
    memcpy(instruction_end - sizeof displacement, &displacement, sizeof displacement);
}

void write_cell(const struct survey *survey, const struct detour *detour, uint8_t *cell,
                uint64_t position)
{
    static const uint8_t load_rcx[] = {0x48, 0x8d, 0x0d, 0, 0, 0, 0}; /* lea 0(%rip), %rcx */
    static const uint8_t enter_stub[] = {0x65, 0xff, 0x24, 0x25, 0, 0, 0, 0}; /* jmp *%gs:0 */
    const uint64_t magic = TRAMPOLINE_MAGIC;

    uint8_t *next = mempcpy(cell, survey->text + detour->start, detour->site - detour->start);
    for (size_t at = detour->start; at < detour->site; at = instruction_end(survey, at)) {
        if (marked(survey, at, MARK_RELATIVE))
            add_to_displacement(cell + (instruction_end(survey, at) - detour->start),
                                detour->start - position);
    }
    next = mempcpy(next, load_rcx, sizeof load_rcx);
    add_to_displacement(next, detour->site + SYSCALL_BYTES - (position + (size_t)(next - cell)));
    memcpy(next, enter_stub, sizeof enter_stub);
    memcpy(cell + TRAMPOLINE_BYTES - sizeof magic, &magic, sizeof magic);
}

void write_jumps(const struct detour *detour, uint8_t *displaced, uint8_t *jump, uint64_t cell)
{
    static const uint8_t near_jump[NEAR_JUMP_BYTES] = {0xe9};
    memset(displaced, TRAP_BYTE, detour->site - detour->start);
    if (detour->jump != detour->start) {
        displaced[0] = 0xeb;
        displaced[1] = (uint8_t)(detour->jump - (detour->start + SHORT_JUMP_BYTES));
    }
    uint8_t *end = mempcpy(jump, near_jump, sizeof near_jump);
    add_to_displacement(end, cell - (detour->jump + NEAR_JUMP_BYTES));
}
