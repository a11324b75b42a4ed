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
/* Catches up, and then passes nothing on until it is called with false. */
void terminal_output_hold(bool hold);

/* Catches up, and then does screen_release. */
void terminal_output_release(void);
void terminal_output_resume(void);
