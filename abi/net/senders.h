/* Who has lately sent to a published UDP port, and so may be answered. Each has an address noted.
 */
#pragma once

#include "base/endpoint.h"
#include "base/hash.h"
#include "base/list.h"

#define SENDERS_MAX 16384 /* past that, the one that has been silent longest goes */

/* All zeroes is empty. */
struct senders {
    struct hash_table table;
    struct list by_age;
};

/* False without memory. */
MUST_CHECK bool senders_add(struct senders *senders, struct endpoint from, struct in6_addr note);
/* Its note, or NULL. */
const struct in6_addr *senders_find(const struct senders *senders, struct endpoint from);
