/*
 * A move is a removal and a new file. If the new file is not written, the host keeps the old one;
 * so whatever was moved onto that stays where it was too, and so on down the chain.
 */
#pragma once

#include "abi/stored/change_set.h"

struct sources {
    struct change **by_base; /* the changes that take a host file away, by its stamp */
    size_t count;
    const struct change **stack;
    size_t depth;
};

/* The caller frees `by_base`. */
MUST_CHECK struct sources sources_of(const struct change_set *set);

/* Gives `fate` to the open changes that would take away the host's file that this one came from. */
void sources_spare(struct sources *sources, const struct change *unwritten, enum fate fate);

/* Gives FATE_STRANDED to the sources of what can never be written. */
void sources_strand(const struct change_set *set);
