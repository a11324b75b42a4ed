/*
 * Chooses a detour for each site and writes the image. The instructions just before a `syscall`
 * move to a trampoline and a jump takes their place: five bytes if there is room, and otherwise
 * two, which lead to the five in nearby padding.
 */
#include "loader/rewrite/rewrite.h"

#include <errno.h>
#include <stdlib.h>

#include "arch/x86_64/layout.h"
#include "loader/rewrite/survey.h"

#define NEAR_JUMP_BYTES  5
#define SHORT_JUMP_BYTES 2
#define DETOUR_MAX       4096
#define LOWEST_ADDRESS   (64 * KIB)
#define WHOLE_TEXT_MAX   (2 * MIB) /* up to here, one mapping is worth a copy of it all */
#define SPAN_GAP_MIN     (64 * KIB)
#define SPANS_WANTED     4
#define INT3             0xcc

struct detour {
    size_t start, site; /* the displaced instructions end where the `syscall` starts */
    size_t jump;        /* of the five-byte jump: `start`, or a place in padding */
};

struct plan {
    struct survey survey;
    struct detour detours[DETOUR_MAX];
    size_t detour_count;
    struct patch_image_header header;
    uint8_t *image;
};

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

static bool choose_detour(struct survey *survey, size_t site, struct detour *detour)
{
    detour->site = site;
    if (displace(survey, site, NEAR_JUMP_BYTES, &detour->start)) {
        detour->jump = detour->start;
        return true;
    }
    return displace(survey, site, SHORT_JUMP_BYTES, &detour->start) &&
           claim_padding(survey, detour->start + SHORT_JUMP_BYTES, &detour->jump);
}

static void choose_detours(struct plan *plan)
{
    struct survey *survey = &plan->survey;
    for (size_t site = next_marked(survey, 0, MARK_SITE);
         site < survey->len && plan->detour_count < DETOUR_MAX;
         site = next_marked(survey, site, MARK_SITE)) {
        if (choose_detour(survey, site, &plan->detours[plan->detour_count]))
            plan->detour_count++;
    }
}

static uint64_t file_offset(const struct plan *plan, size_t at)
{
    return (uint64_t)(plan->survey.text - plan->survey.binary->file.data) + at;
}

/* Covers the detours with spans at least `gap` apart. False if that takes too many. */
static bool cover_detours(struct plan *plan, uint64_t gap)
{
    struct patch_image_header *header = &plan->header;
    struct patch_span *span = NULL;
    header->span_count = 0;
    for (size_t i = 0; i < plan->detour_count; i++) {
        /* Wide enough for any padding that the detour uses, so that spans only grow upwards. */
        size_t site = plan->detours[i].site;
        uint64_t start = page_down(file_offset(plan, site - MIN(site, UINT8_MAX)));
        uint64_t end = page_up(file_offset(plan, MIN(site + UINT8_MAX, plan->survey.len)));
        if (!span || start >= span->file_offset + span->len + gap) {
            if (header->span_count == SPANS_WANTED)
                return false;
            span = &header->spans[header->span_count++];
            span->file_offset = start;
        }
        span->len = end - span->file_offset;
    }
    return true;
}

/* Fills in the header, and returns the image's length. */
static size_t lay_out(struct plan *plan)
{
    const struct binary *binary = plan->survey.binary;
    const Elf64_Phdr *code = &binary->code;
    struct patch_image_header *header = &plan->header;
    header->magic = PATCH_IMAGE_MAGIC;
    header->text_offset = page_down(code->p_offset);
    header->text_len = page_up(code->p_offset + code->p_filesz) - header->text_offset;
    header->trampoline_offset = PAGE_BYTES;
    header->trampoline_len = page_up(plan->detour_count * TRAMPOLINE_BYTES);
    header->trampoline_distance =
        (int64_t)(binary->elf.low - header->trampoline_len - page_down(code->p_vaddr));

    if (header->text_len <= WHOLE_TEXT_MAX) {
        header->spans[0] = (struct patch_span){header->text_offset, 0, header->text_len};
        header->span_count = 1;
    } else {
        for (uint64_t gap = SPAN_GAP_MIN; !cover_detours(plan, gap);)
            gap *= 2;
    }

    size_t len = header->trampoline_offset + header->trampoline_len;
    for (size_t i = 0; i < header->span_count; i++) {
        header->spans[i].image_offset = len;
        len += header->spans[i].len;
    }
    return len;
}

/* The image's copy of a position that a detour changes. */
static uint8_t *copy_of(const struct plan *plan, size_t at)
{
    uint64_t offset = file_offset(plan, at);
    const struct patch_span *span = plan->header.spans;
    while (offset >= span->file_offset + span->len)
        span++;
    return plan->image + span->image_offset + (offset - span->file_offset);
}

static void add_to_displacement(uint8_t *instruction_end, uint64_t amount)
{
    uint32_t displacement;
    memcpy(&displacement, instruction_end - sizeof displacement, sizeof displacement);
    displacement += (uint32_t)amount;
    memcpy(instruction_end - sizeof displacement, &displacement, sizeof displacement);
}

/* `position` is the cell's, and so is below zero. */
static void write_cell(const struct survey *survey, const struct detour *detour, uint8_t *cell,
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

static void write_jumps(const struct plan *plan, const struct detour *detour, uint64_t cell)
{
    static const uint8_t near_jump[NEAR_JUMP_BYTES] = {0xe9};
    uint8_t *displaced = copy_of(plan, detour->start);
    memset(displaced, INT3, detour->site - detour->start);
    if (detour->jump != detour->start) {
        displaced[0] = 0xeb;
        displaced[1] = (uint8_t)(detour->jump - (detour->start + SHORT_JUMP_BYTES));
    }
    uint8_t *end = mempcpy(copy_of(plan, detour->jump), near_jump, sizeof near_jump);
    add_to_displacement(end, cell - (detour->jump + NEAR_JUMP_BYTES));
}

static void write_image(const struct plan *plan)
{
    const struct binary *binary = plan->survey.binary;
    const struct patch_image_header *header = &plan->header;
    memcpy(plan->image, header, sizeof *header);
    for (size_t i = 0; i < header->span_count; i++) {
        const struct patch_span *span = &header->spans[i];
        memcpy(plan->image + span->image_offset, binary->file.data + span->file_offset,
               MIN(span->len, binary->file.len - span->file_offset));
    }

    uint8_t *cells = plan->image + header->trampoline_offset;
    uint64_t position = binary->elf.low - header->trampoline_len - binary->text.address;
    memset(cells, INT3, header->trampoline_len);
    for (size_t i = 0; i < plan->detour_count; i++) {
        size_t offset = i * TRAMPOLINE_BYTES;
        write_cell(&plan->survey, &plan->detours[i], cells + offset, position + offset);
        write_jumps(plan, &plan->detours[i], position + offset);
    }
}

static int carry_out(struct plan *plan, struct rewritten *out)
{
    struct survey *survey = &plan->survey;
    survey_functions(survey);
    survey_references(survey);
    int error = survey_instructions(survey);
    if (error)
        return error;
    survey_short_jumps(survey);
    survey_guards(survey);
    survey_padding(survey);
    choose_detours(plan);
    if (plan->detour_count == 0)
        return 0;

    size_t len = lay_out(plan);
    const struct elf *elf = &survey->binary->elf;
    if (elf->header.e_type == ET_EXEC && elf->low < LOWEST_ADDRESS + plan->header.trampoline_len)
        return 0;
    plan->image = calloc(1, len);
    if (!plan->image)
        return -ENOMEM;
    write_image(plan);
    *out = (struct rewritten){plan->image, len, plan->detour_count};
    return 0;
}

int rewrite(const void *file, size_t len, struct rewritten *out)
{
    *out = (struct rewritten){0};
    struct binary binary;
    if (!binary_open(&binary, cursor_over(file, len)))
        return 0;

    struct cursor text = binary.text.bytes;
    struct plan *plan = calloc(1, sizeof *plan);
    uint16_t *marks = calloc(text.len, sizeof *marks);
    int error = -ENOMEM;
    if (plan && marks) {
        plan->survey =
            (struct survey){.binary = &binary, .text = text.data, .len = text.len, .marks = marks};
        error = carry_out(plan, out);
    }
    free(marks);
    free(plan);
    return error;
}
