/* --io-rate. A transfer is made at once, and its call returns when time has paid for it. */
#pragma once

#include "base/call.h"

void pace_set_rate(uint64_t bytes_a_second);
/* Counts bytes that the current call has moved to or from a regular file. */
void pace_charge(size_t bytes);
/* True if the finished call must not return yet. Its deadline is then when it may. */
bool pace_holds(struct call *call);
