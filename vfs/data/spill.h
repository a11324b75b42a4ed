/*
 * The spill: unnamed files on the host's disk, for what outgrows memory. Their pages are the host's
 * to cache and to evict, and so count against no memory limit. docs/files.md has the policy.
 *
 * The warden makes each file when it is first wanted, and keeps it until the end. So one that is no
 * longer needed is emptied and used again.
 */
#pragma once

#include "base/compiler.h"

struct spill_settings {
    uint64_t room;    /* what the files may take together; 0 if nothing spills */
    bool can_execute; /* so one of them may stand behind a guest's mapping */
};

extern struct spill_settings spill_settings;

struct spill_file {
    int fd;
    uint32_t number;
};

/* An empty file, which may have been lent to guests before unless it `is_private`. 0 or -errno. */
MUST_CHECK int spill_open(bool is_private, struct spill_file *out);
void spill_close(struct spill_file file); /* of one that is not private */
/* Has the host set a range aside, so that a store through a mapping finds room. 0 or -ENOSPC. */
MUST_CHECK int spill_reserve(struct spill_file file, uint64_t start, uint64_t end);
/* How much of it the host has taken. */
MUST_CHECK size_t spill_write(struct spill_file file, const void *bytes, size_t len,
                              uint64_t offset);

/*
 * The host takes one large write much faster than many small ones. Between the first and the last
 * of these, writes whose room is reserved may be gathered. spill_flush comes before any other use
 * of their file, unless that is in this module. spill_end_gathering is false if any was lost.
 */
void spill_begin_gathering(void);
MUST_CHECK bool spill_gather(struct spill_file file, const void *bytes, size_t len,
                             uint64_t offset);
void spill_flush(void);
MUST_CHECK bool spill_end_gathering(void);

/* Whoever fills a file keeps this count. */
void spill_charge(uint64_t bytes);
void spill_refund(uint64_t bytes);
uint64_t spill_used(void);
uint64_t spill_room(void);
/* The errno with which the host last refused something, or 0 if it has taken a write since. */
int spill_error(void);

/* What each kind of file data may keep in memory while there is a spill: blocks, and memfds. */
uint64_t spill_memory_share(void);
