/* Surveys a binary, has a detour chosen for each site, and writes the image. */
#include "loader/rewrite/rewrite.h"

#include <errno.h>
#include <stdlib.h>

#include "arch/layout.h"
#include "loader/rewrite/survey.h"

#define DETOUR_MAX     4096
#define LOWEST_ADDRESS (64 * KIB)
#define WHOLE_TEXT_MAX (2 * MIB) /* up to here, one mapping is worth a copy of it all */
#define SPAN_GAP_MIN   (64 * KIB)
#define SPANS_WANTED   4

struct plan {
    struct survey survey;
    struct detour detours[DETOUR_MAX];
    size_t detour_count;
    struct patch_image_header header;
    uint8_t *image;
    uint16_t marks[]; /* the survey's */
};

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
    memset(cells, TRAP_BYTE, header->trampoline_len);
    for (size_t i = 0; i < plan->detour_count; i++) {
        size_t offset = i * TRAMPOLINE_BYTES;
        const struct detour *detour = &plan->detours[i];
        write_cell(&plan->survey, detour, cells + offset, position + offset);
        write_jumps(detour, copy_of(plan, detour->start), copy_of(plan, detour->jump),
                    position + offset);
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
    struct plan *plan = calloc(1, sizeof *plan + text.len * sizeof *plan->marks);
    if (!plan)
        return -ENOMEM;
    plan->survey = (struct survey){&binary, text.data, text.len, .marks = plan->marks};
    int error = carry_out(plan, out);
    free(plan);
    return error;
}
