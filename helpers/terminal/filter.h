/*
 * What of a guest's output may reach a terminal. It does no input or output of its own.
 *
 * filter.c splits the bytes into text and sequences, as ECMA-48 does. rules.c
 * has the list of sequences that pass, and keeps account of what they make the terminal send.
 * picture.c keeps account of how they leave the screen, so that it can be lent.
 */
#pragma once

#include "abi/helpers/terminal.h"
#include "base/text.h"

#define KEYBOARD_STACK_MAX 8

/* What the guest has switched on that outlasts it, and must not be left to the shell. */
struct terminal_switches {
    uint64_t modes; /* a bit for each row of the table of private modes */
    bool keypad;
    unsigned other_keys;                   /* xterm's modifyOtherKeys */
    unsigned keyboard[KEYBOARD_STACK_MAX]; /* kitty's flags. The terminal has only the top entry */
    unsigned keyboard_depth;
};

/* How the guest has left the screen. All zeroes is as a shell expects it. */
struct terminal_drawing {
    unsigned alternate;   /* the mode by which it went to the other screen, or 0 */
    unsigned top, bottom; /* margins */
    bool hides_cursor, never_wraps, inserts;
    bool went_up; /* the cursor did, since a shell's prompt last came or went */
};

enum filter_state {
    FILTER_TEXT,
    FILTER_ESCAPE,
    FILTER_CONTROL,       /* after CSI */
    FILTER_STRING,        /* after OSC, DCS, APC, PM or SOS */
    FILTER_STRING_ESCAPE, /* which may be the start of ST */
};

/* Zero it, and set `eight_bit`. */
struct terminal_filter {
    bool eight_bit; /* the terminal does not use UTF-8 */
    bool attached;  /* what the terminal sends comes to us. If not, it is made to send nothing */
    struct terminal_switches switches;
    struct terminal_debt debt;
    struct terminal_drawing drawing;
    struct terminal_use use;
    struct terminal_picture picture;

    enum filter_state state;
    bool refused; /* this sequence is being skipped */
    bool from_c1, shifted;
    char sequence[SEQUENCE_MAX + 1]; /* what has followed its ESC */
    size_t len;
    uint8_t character[4]; /* the start of one */
    size_t character_len;
};

/* Appends what may pass: only whole characters and whole sequences, however the input is cut. */
void terminal_filter_run(struct terminal_filter *filter, const void *bytes, size_t len,
                         struct text *out);
/* Sets `attached`, and appends what turns the guest's switches on or off to match. */
void terminal_filter_attach(struct terminal_filter *filter, bool attached, struct text *out);

/* Sets `use`, and attaches it or not. Appends what lends the screen, or takes it back, to match. */
void terminal_filter_hand_over(struct terminal_filter *filter, struct terminal_use use,
                               bool attached, struct text *out);
/* Brings `picture` up to date. */
void terminal_filter_appraise(struct terminal_filter *filter);
/* A private mode has been set or reset. */
void terminal_drawing_note_mode(struct terminal_drawing *drawing, unsigned number, bool on);

/* Appends a whole sequence, or the part of it that is allowed. A string comes without its end. */
void terminal_rules_apply(struct terminal_filter *filter, const char *sequence,
                          const char *string_end, struct text *out);
