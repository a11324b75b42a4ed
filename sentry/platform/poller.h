/*
 * The poller: a thread that polls the poll slot in the arena, so that a call costs a few cache
 * misses in place of two context switches. It needs a core to itself, so it works only while calls
 * come thick and fast, and leaves as soon as anyone else wants that core.
 */
#pragma once

/* For each notification. Calls the poller in if there have been enough lately. */
void poller_note_call(void);
