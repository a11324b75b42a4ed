/*
 * It knows the replies to just those queries that cordon-terminal lets through. It sees all the
 * input, in order, so a guest that reads the start of a reply cannot pass the rest off as typed.
 */
#include "warden/terminal/replies.h"

#include <ctype.h>
#include <string.h>

#define X10_REPORT_BYTES 6 /* CSI M, and a byte each for the button, the column and the row */

enum input_kind {
    INPUT_UNFINISHED,
    INPUT_TYPED,
    INPUT_REPORT,
    INPUT_REPLY,
    INPUT_POSITION,
};

static enum input_kind classify_control(const struct reply_scanner *scanner, char last)
{
    char first = scanner->held[2];

    if (first == 'M')
        return scanner->len < X10_REPORT_BYTES ? INPUT_UNFINISHED : INPUT_REPORT;
    if (last >= ' ' && last < '@')
        return INPUT_UNFINISHED;
    if (last == 'R' && isdigit(first))
        return INPUT_POSITION;
    if (first == '?' || first == '>' || (isdigit(first) && (last == 'n' || last == 't')))
        return INPUT_REPLY;
    return last && strchr("IOMmu", last) ? INPUT_REPORT : INPUT_TYPED;
}

/* Alt with ] or P also sends the start of a string, but is not followed as a reply's is. */
static enum input_kind classify(const struct reply_scanner *scanner, char last)
{
    const char *held = scanner->held;

    if (held[0] != '\e' || (scanner->len > 1 && (!held[1] || !strchr("[]P", held[1]))))
        return INPUT_TYPED;
    if (scanner->len < 3)
        return INPUT_UNFINISHED;
    if (held[1] == '[')
        return classify_control(scanner, last);
    if (held[1] == ']' ? !isdigit(held[2]) : held[2] != '>')
        return INPUT_TYPED;
    return last == '\a' || (scanner->after_escape && last == '\\') ? INPUT_REPLY : INPUT_UNFINISHED;
}

static void conclude(struct reply_scanner *scanner, enum input_kind kind,
                     struct sorted_input *sorted)
{
    if (sorted && kind >= INPUT_REPLY)
        sorted->last_reply = sorted->replies.len;
    if (sorted && kind != INPUT_REPORT)
        text_append(kind == INPUT_TYPED ? &sorted->typed : &sorted->replies,
                    scanner->held + scanner->given, scanner->len - scanner->given);
    scanner->len = scanner->given = 0;
}

void replies_end(struct reply_scanner *scanner, struct sorted_input *sorted)
{
    conclude(scanner, scanner->len < 3 ? INPUT_TYPED : INPUT_REPORT, sorted);
}

static void hold(struct reply_scanner *scanner, char byte, struct sorted_input *sorted)
{
    bool in_string = scanner->len >= 3 && scanner->held[1] != '[';

    if (in_string && scanner->after_escape && byte != '\\') {
        conclude(scanner, INPUT_REPORT, sorted);
        scanner->held[scanner->len++] = '\e';
        in_string = false;
    }
    if (byte == '\e' && !in_string)
        replies_end(scanner, sorted);
    if (scanner->len < sizeof scanner->held)
        scanner->held[scanner->len++] = byte;
    if (!sorted)
        scanner->given = scanner->len;
}

void replies_scan(struct reply_scanner *scanner, struct terminal_debt *debt, const char *bytes,
                  size_t len, struct sorted_input *sorted)
{
    for (size_t i = 0; i < len; i++) {
        hold(scanner, bytes[i], sorted);

        enum input_kind kind = classify(scanner, bytes[i]);

        /* With a modifier, F3 looks like a position. */
        if (kind == INPUT_POSITION && !debt->positions)
            kind = INPUT_TYPED;
        debt->positions -= kind == INPUT_POSITION;
        debt->replies -= kind >= INPUT_REPLY && debt->replies > debt->positions;
        /* A terminal answers in order, so what it has skipped it will never answer. */
        if (kind == INPUT_POSITION && !debt->positions && !debt->unfenced)
            debt->replies = 0;
        scanner->after_escape = bytes[i] == '\e';
        if (kind != INPUT_UNFINISHED)
            conclude(scanner, kind, sorted);
    }
}
