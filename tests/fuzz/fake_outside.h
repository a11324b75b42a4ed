/*
 * The network, the other processes and the approver, as far as the warden can tell. They reach
 * nothing, and fail the run if they are asked for what the rules in warden.c do not allow.
 */
#pragma once

#include "base/cursor.h"

#define SENTRY 0x1000000 /* above the host's highest pid */
#define GUEST  (SENTRY + 1)

/* For each input. The network is `open` to a container, and once a user has been asked about it. */
void outside_reset(bool open);

void outside_servers_speak(void);
void outside_servers_leave(void);

/* Each listener gets a connection that says this. */
void outside_connect(struct cursor speech);

/* Ends the approver, if it is running, with an enum answer. */
void outside_approve(unsigned answer);

void outside_pass_time(uint8_t tenths_of_seconds);
void outside_run_threads(void);
