/* Guessing which name was meant. */
#pragma once

/* Zero it and set `typed`. */
struct spelling {
    const char *typed;
    const char *nearest; /* of the names considered so far */
    unsigned distance;
};

void spelling_consider(struct spelling *spelling, const char *name);
