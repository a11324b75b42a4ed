/* The sentry writes to no terminal. It writes to pipes, whose bytes the warden takes to a screen.
 */
#pragma once

#include "warden/terminal/screen.h"

/*
 * Leads a new pipe to the terminal at `fd`, and returns its end for writing, or -errno. There is
 * room for one a standard stream. `screen` may be NULL.
 */
MUST_CHECK int terminal_output_open(int fd, bool answerable, struct screen **screen);

/* Waits until the terminals have all that is in the pipes now. False if that was given up. */
bool terminal_output_catch_up(void);
/* screen_hand_over for each. Before the guest loses them it catches up; then nothing is passed on.
 */
bool terminal_output_hand_over(enum terminal_holder holder);
