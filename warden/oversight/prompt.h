/*
 * A question on a terminal that a guest may have been using, and may have left in any state. The
 * caller keeps the guest away from it meanwhile.
 */
#pragma once

#include "warden/oversight/approval.h"

#define PROMPT_SUBJECT_MAX (64 * KIB) /* that is ever shown */

/*
 * A guest can have the terminal type: it replies to queries, in sequences that may end in y or n.
 * So all input is dropped until there has been none for this long, and an answer is a whole line.
 */
#define PROMPT_SILENCE (300 * MILLISECOND)

#define PROMPT_RESET                                                                               \
    "\x18\e\\\x18\e\\"           /* end an unfinished sequence or string */                        \
    "\e[4i\e<\e%G\e[?2026l"      /* no printer, VT52, other encoding or frozen screen */           \
    "\e7\e[?69l\e[r\e8"          /* no margins; the cursor stays */                                \
    "\e(B\x0f\e[4l\e[?7h\e[?25h" /* ASCII, overwriting, wrapping, and a visible cursor */          \
    "\e[0m\r\n\e[J"
#define PROMPT_COLOURS                                                                             \
    "\e[0;38;2;255;255;255;48;2;0;64;128m" /* which no change of palette affects */

struct prompt {
    int fd; /* non-blocking */
    const char *verb, *subject;
    size_t subject_len; /* before any cut to PROMPT_SUBJECT_MAX */
    void (*done)(enum answer answer);
};

/* One at a time. Unless this fails or is closed, `done` is called from the event loop. */
MUST_CHECK int prompt_open(const struct prompt *what);
/* Withdraws it, if it is open. */
void prompt_close(void);
