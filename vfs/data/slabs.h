/*
 * Where the heap's pageable blocks go once they have had their share of memory: inodes, names and
 * the index of files' data. A slab is a mapped segment of the spill, cut into blocks of one size.
 */
#pragma once

#include "base/compiler.h"

void slabs_init(void);
/* Memory is short: for a while, all that is pageable goes to slabs. False if there is no spill. */
bool slabs_take_all(void);
