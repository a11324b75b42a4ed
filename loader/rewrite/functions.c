/* Where functions lie, according to the toolchain: C's unwind table, or Go's table of lines. */
#include "loader/rewrite/survey.h"

/* How .eh_frame encodes an address. */
#define ENCODING_SIZE_MASK 0x0f
#define ENCODING_SDATA4    0x0b
#define ENCODING_PC_SDATA4 0x1b

#define GO_1_18_MAGIC 0xfffffff0
#define GO_1_20_MAGIC 0xfffffff1

struct go_header {
    uint32_t magic;
    uint8_t padding[2], instruction_size, pointer_size;
    uint64_t function_count, file_count, text_address;
    uint64_t names, units, files, lines, functions; /* offsets from this header */
};

static void add_function(struct survey *survey, uint64_t address, uint64_t len, bool rewritable)
{
    size_t at = address - survey->binary->text.address;
    if (mark_address(survey, address, MARK_ENTRY) && rewritable && len <= survey->len - at)
        mark_range(survey, at, at + len, MARK_DESCRIBED);
}

static void skip_leb128(struct cursor *cursor)
{
    while (cursor_u8(cursor) & 0x80)
        continue;
}

/* The record at `offset`, less its length. */
static struct cursor unwind_record(struct cursor table, uint64_t offset)
{
    cursor_seek(&table, offset);
    uint64_t len = cursor_le(&table, 4);
    return cursor_split(&table, len);
}

/*
 * Do the functions under this common entry have the usual 32-bit relative addresses? Signal frames
 * ('S') do not count: theirs start a byte early, in the middle of an instruction.
 */
static bool describes_plain_functions(struct cursor common)
{
    if (cursor_le(&common, 4) != 0 || cursor_u8(&common) != 1)
        return false;
    struct cursor letters = common;
    while (cursor_u8(&common))
        continue;
    skip_leb128(&common); /* code alignment */
    skip_leb128(&common); /* data alignment */
    cursor_u8(&common);   /* return address column */
    skip_leb128(&common); /* length of what the letters describe */

    uint8_t encoding = 0;
    if (cursor_u8(&letters) != 'z')
        return false;
    for (uint8_t letter; (letter = cursor_u8(&letters));) {
        uint8_t value = cursor_u8(&common);
        if (letter == 'R')
            encoding = value;
        else if (letter == 'P' && (value & ENCODING_SIZE_MASK) == ENCODING_SDATA4)
            cursor_take(&common, 4);
        else if (letter != 'L')
            return false;
    }
    return encoding == ENCODING_PC_SDATA4;
}

static void read_unwind_table(struct survey *survey, struct extent table)
{
    for (uint64_t offset = 0;;) {
        struct cursor record = unwind_record(table.bytes, offset);
        if (record.len == 0)
            return;
        uint64_t body = offset + 4;
        uint64_t back = cursor_le(&record, 4); /* to the common entry; 0 in one */
        int32_t start = (int32_t)cursor_le(&record, 4);
        uint64_t len = cursor_le(&record, 4);
        if (back && !record.failed &&
            describes_plain_functions(unwind_record(table.bytes, body - back)))
            add_function(survey, table.address + body + 4 + (uint64_t)start, len, true);
        offset = body + record.len;
    }
}

/* Is this function of Go's own making, and not the program's? */
static bool is_go_runtime(struct cursor name)
{
    static const char *const prefixes[] = {"runtime.", "runtime/", "internal/", "syscall.",
                                           "time."};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        if (bytes_are_at(name, name.pos, prefixes[i], strlen(prefixes[i])))
            return true;
    }
    return false;
}

static struct cursor cursor_within(struct cursor table, uint64_t part, uint64_t offset)
{
    cursor_seek(&table, part);
    cursor_take(&table, offset);
    return table;
}

/* The table has a row for each function, and then one for the end: its start, and its record. */
static void read_go_table(struct survey *survey, struct cursor table)
{
    struct go_header header;
    cursor_copy(&table, &header, sizeof header);
    if ((header.magic != GO_1_18_MAGIC && header.magic != GO_1_20_MAGIC) ||
        header.function_count > table.len)
        return;
    if (header.text_address == 0) {
        /* It is filled in at run time, but can be inferred if Go's code is all the text. */
        struct cursor last = cursor_within(table, header.functions, header.function_count * 8);
        if (survey->len - cursor_le(&last, 4) > 1)
            return;
        header.text_address = survey->binary->text.address;
    }

    struct cursor rows = cursor_within(table, header.functions, 0);
    uint64_t start = cursor_le(&rows, 4);
    for (uint64_t i = 0; i < header.function_count; i++) {
        struct cursor record = cursor_within(table, header.functions, cursor_le(&rows, 4) + 4);
        struct cursor name = cursor_within(table, header.names, cursor_le(&record, 4));
        uint64_t end = cursor_le(&rows, 4);
        if (rows.failed || record.failed || end < start)
            return;
        add_function(survey, header.text_address + start, end - start, is_go_runtime(name));
        start = end;
    }
}

void survey_functions(struct survey *survey)
{
    const struct binary *binary = survey->binary;
    survey->marks[0] |= MARK_ENTRY;
    if (binary->runtime == RUNTIME_GO)
        read_go_table(survey, binary->go_table.bytes);
    else
        read_unwind_table(survey, binary->unwind_table);

    /* musl is built without unwind tables. That all of it decodes cleanly has to serve as proof. */
    if (binary->runtime == RUNTIME_MUSL)
        mark_range(survey, 0, survey->len, MARK_DESCRIBED);
}
