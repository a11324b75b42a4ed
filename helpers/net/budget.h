/* What the network may use: bytes a second (--net-rate), and descriptors. */
#pragma once

#include "base/timer.h"

/* How many bytes may pass now, in either direction. */
size_t rate_allowance(void);
/* May overdraw. */
void rate_spend(size_t bytes);
/* When a worthwhile allowance will have built up. */
nanos rate_next_refill(void);

void slots_set(uint64_t descriptors);
/* A place for one connection, relay or host port, which may hold two descriptors. */
MUST_CHECK bool slot_take(void);
void slot_give_back(void);
