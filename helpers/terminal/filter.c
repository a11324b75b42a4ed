/*
 * Splits a guest's output into text and sequences. Every byte is hostile.
 *
 * Terminals disagree on malformed input, so none is passed on. A sequence is held until it is
 * whole, and text is whole characters with no control among them that could begin one. Whatever we
 * made of the input, the terminal is therefore in its ground state after each piece of the output.
 */
#include "helpers/terminal/filter.h"

#include <string.h>

#define CAN 0x18
#define SUB 0x1a
#define SO  0x0e
#define SI  0x0f
#define DEL 0x7f
#define ST  0x9c

#define C1_TO_FINAL 0x40     /* a C1 control stands for ESC and the byte that is this much less */
#define REPLACEMENT "\ufffd" /* as a terminal shows what it cannot decode */

static bool is_plain(uint8_t byte)
{
    return (byte >= ' ' && byte < DEL) || (byte >= '\a' && byte <= '\r');
}

static bool in_string(const struct terminal_filter *filter)
{
    return filter->state == FILTER_STRING || filter->state == FILTER_STRING_ESCAPE;
}

/* The state that ESC and this byte lead to. `k` begins a window's name in screen and tmux. */
static enum filter_state state_after(uint8_t byte)
{
    return byte == '[' ? FILTER_CONTROL : strchr("]P_^Xk", byte) ? FILTER_STRING : FILTER_TEXT;
}

static void begin(struct terminal_filter *filter, enum filter_state state, bool from_c1)
{
    filter->state = state;
    filter->refused = filter->from_c1 = from_c1;
    filter->len = 0;
}

static void collect(struct terminal_filter *filter, uint8_t byte)
{
    filter->refused |= filter->len == SEQUENCE_MAX || byte < ' ' || byte >= DEL;
    if (!filter->refused)
        filter->sequence[filter->len++] = (char)byte;
}

static void conclude(struct terminal_filter *filter, const char *string_end, struct text *out)
{
    filter->state = FILTER_TEXT;
    filter->sequence[filter->len] = '\0';
    if (!filter->refused)
        terminal_rules_apply(filter, filter->sequence, string_end, out);
}

/* These act even in the middle of a sequence. ENQ, among the rest, would have the terminal type. */
static void take_c0(struct terminal_filter *filter, uint8_t byte, struct text *out)
{
    if (byte == SO || byte == SI)
        filter->shifted = byte == SO;
    if (is_plain(byte) || byte == SO || byte == SI)
        text_append(out, &byte, 1);
}

static void take_in_string(struct terminal_filter *filter, uint8_t byte, struct text *out)
{
    if (byte == '\e') {
        filter->state = FILTER_STRING_ESCAPE;
    } else if (byte == '\a' && (filter->from_c1 || filter->sequence[0] == ']')) {
        conclude(filter, "\a", out);
    } else if (byte == '\n' && filter->from_c1) {
        /* That was more likely text in another encoding, and should cost no more than its line. */
        filter->state = FILTER_TEXT;
        take_c0(filter, byte, out);
    } else {
        collect(filter, byte);
    }
}

static void take_ascii(struct terminal_filter *filter, uint8_t byte, struct text *out)
{
    if (filter->state == FILTER_STRING_ESCAPE) {
        if (byte == '\\') {
            conclude(filter, "\e\\", out);
            return;
        }
        begin(filter, FILTER_ESCAPE, false);
    }
    if (byte == CAN || byte == SUB) {
        filter->state = FILTER_TEXT;
    } else if (filter->state == FILTER_STRING) {
        take_in_string(filter, byte, out);
    } else if (byte == '\e') {
        begin(filter, FILTER_ESCAPE, false);
    } else if (byte < ' ' || byte == DEL) {
        take_c0(filter, byte, out);
    } else if (filter->state == FILTER_TEXT) {
        text_append(out, &byte, 1);
    } else {
        collect(filter, byte);
        if (filter->state == FILTER_ESCAPE && filter->len == 1 && state_after(byte) != FILTER_TEXT)
            filter->state = state_after(byte);
        else if (byte >= (filter->state == FILTER_ESCAPE ? '0' : '@'))
            conclude(filter, "", out);
    }
}

/* Linux's console decodes no UTF-8 while it is shifted out, and would find C1 controls in it. */
static void take_character(struct terminal_filter *filter, const void *bytes, size_t len,
                           struct text *out)
{
    if (in_string(filter)) {
        filter->state = FILTER_STRING;
        filter->refused = true;
        return;
    }
    filter->state = FILTER_TEXT;
    if (filter->shifted)
        text_append(out, &(char){SI}, 1);
    text_append(out, bytes, len);
    if (filter->shifted)
        text_append(out, &(char){SO}, 1);
}

static void take_malformed(struct terminal_filter *filter, struct text *out)
{
    const char *mark = filter->eight_bit ? "?" : REPLACEMENT;

    take_character(filter, mark, strlen(mark), out);
}

/* No program needs these, so what one introduces is skipped unread. */
static void take_c1(struct terminal_filter *filter, uint8_t code, struct text *out)
{
    enum filter_state next = state_after(code - C1_TO_FINAL);

    if (in_string(filter) && code == ST)
        filter->state = FILTER_TEXT;
    else if (!in_string(filter) && next != FILTER_TEXT)
        begin(filter, next, true);
    else
        take_malformed(filter, out);
}

/* Unicode's table 3-7, which leaves out overlong forms, surrogates and what is past U+10FFFF. */
static bool continues(const struct terminal_filter *filter, uint8_t byte)
{
    uint8_t lead = filter->character_len == 1 ? filter->character[0] : 0;
    uint8_t least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;

    return byte >= least && byte <= most;
}

static void take_continuation(struct terminal_filter *filter, uint8_t byte, struct text *out)
{
    uint8_t lead = filter->character[0];
    size_t len = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;

    filter->character[filter->character_len++] = byte;
    if (filter->character_len < len)
        return;
    filter->character_len = 0;
    if (lead == 0xc2 && byte < 0xa0)
        take_c1(filter, byte, out);
    else
        take_character(filter, filter->character, len, out);
}

static void take_byte(struct terminal_filter *filter, uint8_t byte, struct text *out)
{
    if (filter->character_len) {
        if (continues(filter, byte)) {
            take_continuation(filter, byte, out);
            return;
        }
        filter->character_len = 0;
        take_malformed(filter, out);
    }
    if (byte < 0x80)
        take_ascii(filter, byte, out);
    else if (byte < 0xa0)
        take_c1(filter, byte, out);
    else if (filter->eight_bit)
        take_character(filter, &byte, 1, out);
    else if (byte >= 0xc2 && byte <= 0xf4)
        filter->character[filter->character_len++] = byte;
    else
        take_malformed(filter, out);
}

void terminal_filter_run(struct terminal_filter *filter, const void *bytes, size_t len,
                         struct text *out)
{
    for (const uint8_t *at = bytes, *end = at + len; at < end;) {
        const uint8_t *start = at;

        if (filter->state == FILTER_TEXT && !filter->character_len)
            while (at < end && is_plain(*at))
                at++;
        if (at > start)
            text_append(out, start, (size_t)(at - start));
        else
            take_byte(filter, *at++, out);
    }
}
