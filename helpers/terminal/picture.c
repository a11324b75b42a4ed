/*
 * A prompt is put on whichever screen a full-screen program is not using. The terminal itself keeps
 * the main screen and its cursor meanwhile. It does not keep the alternate one, so a program that
 * was there has to draw it again.
 */
#include "helpers/terminal/filter.h"

enum {
    MODE_WRAP = 7,
    MODE_CURSOR = 25,
    MODE_SCREEN = 47,
    MODE_SCREEN_CLEARED = 1047,
    MODE_SCREEN_AND_CURSOR = 1049,
    MODE_PASTE = 2004, /* a shell has it on at its prompt, and off while a command runs */
};

void terminal_drawing_note_mode(struct terminal_drawing *drawing, unsigned number, bool on)
{
    bool is_screen =
        number == MODE_SCREEN || number == MODE_SCREEN_CLEARED || number == MODE_SCREEN_AND_CURSOR;

    if (is_screen)
        drawing->alternate = on ? number : 0;
    if (is_screen || number == MODE_PASTE)
        drawing->went_up = false;
    if (number == MODE_CURSOR)
        drawing->hides_cursor = !on;
    if (number == MODE_WRAP)
        drawing->never_wraps = !on;
}

/* A program that has hidden the cursor may leave raw mode for a moment, and not be done. */
void terminal_filter_appraise(struct terminal_filter *filter)
{
    const struct terminal_drawing *drawing = &filter->drawing;
    bool is_raw = filter->use.keys == KEYS_UNKNOWN ? drawing->went_up || drawing->hides_cursor
                                                   : filter->use.keys == KEYS_RAW;

    if (filter->use.holder == HOLDER_GUEST)
        filter->picture = (struct terminal_picture){
            drawing->alternate || is_raw || (filter->picture.is_taken && drawing->hides_cursor),
            drawing->alternate != 0};
}

static void send_mode(unsigned number, bool on, struct text *out)
{
    text_printf(out, "\e[?%u%c", number, on ? 'h' : 'l');
}

/* To set margins moves the cursor. */
static void send_drawing(const struct terminal_filter *filter, bool on, struct text *out)
{
    const struct terminal_drawing *drawing = &filter->drawing;

    if ((drawing->top || drawing->bottom) && on)
        text_printf(out, "\e7\e[%u;%ur\e8", drawing->top, drawing->bottom);
    else if (drawing->top || drawing->bottom)
        text_printf(out, "\e7\e[r\e8");
    if (drawing->hides_cursor)
        send_mode(MODE_CURSOR, !on, out);
    if (drawing->never_wraps)
        send_mode(MODE_WRAP, !on, out);
    if (drawing->inserts)
        text_printf(out, "\e[4%c", on ? 'h' : 'l');
    if (filter->shifted)
        text_printf(out, on ? "\x0e" : "\x0f");
}

/* Each screen has its own keyboard flags, so the filter is not attached meanwhile. */
static void change_screen(const struct terminal_filter *filter, bool for_guest, struct text *out)
{
    if (filter->drawing.alternate)
        send_mode(filter->drawing.alternate, for_guest, out);
    else if (filter->picture.is_taken && filter->use.holder == HOLDER_PROMPT)
        send_mode(MODE_SCREEN_AND_CURSOR, !for_guest, out);
}

void terminal_filter_hand_over(struct terminal_filter *filter, struct terminal_use use,
                               bool attached, struct text *out)
{
    bool changes = use.holder != filter->use.holder;

    if (changes && filter->use.holder != HOLDER_GUEST) {
        change_screen(filter, true, out);
        send_drawing(filter, true, out);
    }
    filter->use = use;
    terminal_filter_attach(filter, attached && use.holder == HOLDER_GUEST, out);
    if (changes && use.holder != HOLDER_GUEST) {
        send_drawing(filter, false, out);
        change_screen(filter, false, out);
    }
}
