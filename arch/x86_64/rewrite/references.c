/*
 * Every way into the text. Nothing is decoded: each byte is taken for the start of an instruction,
 * which finds all the real references, even in code that cannot be decoded, and a few false ones.
 */
#include "loader/rewrite/survey.h"

#define OPCODE_CALL   0xe8
#define OPCODE_JUMP   0xe9
#define OPCODE_LEA    0x8d
#define OPCODE_ESCAPE 0x0f
#define SHORT_REACH   ((size_t)130)

static bool is_rip_relative(uint8_t modrm)
{
    return (modrm & 0xc7) == 0x05;
}

/* The opcodes with which a compiler takes the address of bytes, loads them or compares them. */
static bool may_read_memory(uint8_t opcode)
{
    static const uint8_t opcodes[] = {OPCODE_LEA, 0x8a, 0x8b, 0xb6, 0xb7, 0xbe, 0xbf, 0x10,
                                      0x6f,       0x38, 0x39, 0x3a, 0x3b, 0x80, 0x81, 0x83};
    return memchr(opcodes, opcode, sizeof opcodes) != NULL;
}

static bool is_short_jump(uint8_t opcode)
{
    return (opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0 || opcode == 0xeb;
}

static void expose(struct survey *survey, uint64_t address)
{
    const Elf64_Phdr *code = &survey->binary->code;
    if (address == code->p_vaddr + code->p_filesz)
        survey->end_exposed = true;
    mark_address(survey, address, MARK_EXPOSED);
}

/* A position-independent `switch` keeps its targets as 32-bit offsets from the table. */
static void follow_jump_table(struct survey *survey, uint64_t table)
{
    struct cursor entries = binary_at(survey->binary, table);
    while (cursor_left(&entries) >= 4) {
        int32_t offset = (int32_t)cursor_le(&entries, 4);
        if (!mark_address(survey, table + (uint64_t)offset, MARK_TARGET))
            break;
    }
}

/* A call of a function that only jumps on is a call of where it leads, too. */
static void follow_call(struct survey *survey, uint64_t target)
{
    if (!mark_address(survey, target, MARK_CALLED))
        return;
    struct cursor callee = binary_at(survey->binary, target);
    if (cursor_u8(&callee) == OPCODE_JUMP)
        mark_address(survey, target + 5 + (uint64_t)(int32_t)cursor_le(&callee, 4), MARK_CALLED);
}

/* Considers each four bytes as an operand, in the light of the two before them. */
static void scan_code(struct survey *survey, struct extent code)
{
    bool absolute = survey->binary->has_own_code && survey->binary->elf.header.e_type == ET_EXEC;
    for (size_t at = 2; at + 4 <= code.bytes.len; at++) {
        uint8_t first = code.bytes.data[at - 2], second = code.bytes.data[at - 1];
        int32_t operand;
        memcpy(&operand, code.bytes.data + at, sizeof operand);
        uint64_t target = code.address + at + 4 + (uint64_t)operand;

        if (second == OPCODE_CALL) {
            follow_call(survey, target);
        } else if (second == OPCODE_JUMP || (first == OPCODE_ESCAPE && (second & 0xf0) == 0x80)) {
            mark_address(survey, target, MARK_TARGET);
        } else if (is_rip_relative(second) && may_read_memory(first)) {
            expose(survey, target);
            if (first == OPCODE_LEA)
                follow_jump_table(survey, target);
        }
        if (absolute)
            expose(survey, (uint32_t)operand);
    }
}

void survey_references(struct survey *survey)
{
    const struct binary *binary = survey->binary;
    scan_code(survey, binary_segment(binary, &binary->code));
    /* Pointers, and with them exported symbols, relocations and tables of absolute targets. */
    for (size_t i = 0; i < binary->elf.load_count; i++) {
        struct extent data = binary_segment(binary, &binary->elf.loads[i]);
        cursor_take(&data.bytes, -data.address % 8);
        while (cursor_left(&data.bytes) >= 8)
            mark_address(survey, cursor_le(&data.bytes, 8), MARK_EXPOSED);
    }
}

/* Too many bytes look like a short jump to take them all for one, so decoded code is exempt. */
void survey_short_jumps(struct survey *survey)
{
    size_t at = 0;
    for (size_t site = 0; site < survey->len; site = next_marked(survey, site, MARK_SITE)) {
        /* Padding may be one jump from the site, and a jump into it may come from as far again. */
        size_t start = site - MIN(site, 2 * SHORT_REACH);
        size_t end = MIN(site + 2 * SHORT_REACH, survey->len - 1);
        for (at = MAX(at, start); at < end; at++) {
            uint64_t target = at + 2 + (uint64_t)(int8_t)survey->text[at + 1];
            if (!marked(survey, at, MARK_DECODED) && is_short_jump(survey->text[at]))
                mark_address(survey, survey->binary->text.address + target, MARK_TARGET);
        }
    }
}
