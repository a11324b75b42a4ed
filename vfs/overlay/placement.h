/*
 * Where the bytes of a copied file are kept: in blocks, which are evicted one by one; in a memfd,
 * since it has been mapped; or in a spill file of its own, since it is large or memfds have had
 * their share of memory. While a file is mapped, it stays where it is.
 */
#pragma once

#include "vfs/overlay/node.h"

/* Is a file that holds this much better off in a spill file of its own? */
bool placement_is_large(const struct node *node, uint64_t bytes);
/* Comes before a file gains up to `bytes`. It stays where it is if it cannot move. */
void placement_grow(struct node *node, uint64_t bytes);
/* Comes before a shared mapping that reaches to `end`, which may foretell that the file grows. */
void placement_expect(struct node *node, uint64_t end, bool takes_stores);
/* Gives it a memfd or a spill file, for a mapping. */
MUST_CHECK int placement_own_file(struct node *node);

/* Is it in a memfd that could be given up, if nothing maps it? */
bool placement_may_spill(const struct node *node, const void *unused);
/* Processes need the memory: spills all that can be. */
void placement_spill_all(void);
