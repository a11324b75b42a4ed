/* Intrusive hash tables. Hashes are keyed with a random seed, since guests choose the names. */
#pragma once

#include "base/compiler.h"

struct hash_node {
    struct hash_node *next;
    uint64_t hash;
};

/* All zeroes is an empty table, and an emptied table holds no memory. */
struct hash_table {
    struct hash_node **buckets; /* NULL while `only` is the one bucket */
    struct hash_node *only;
    size_t mask, count;
};

void hash_seed(uint64_t seed);
/* `salt` separates equal names in different places, such as two directories. */
uint64_t hash_bytes(const void *data, size_t len, uint64_t salt);
uint64_t hash_number(uint64_t value); /* one to one: XXH3 only permutes eight bytes */

/* Cannot fail: without memory to grow, the chains get longer. */
void hash_insert(struct hash_table *table, struct hash_node *node, uint64_t hash);
void hash_remove(struct hash_table *table, struct hash_node *node);
/* The first node after `after` (NULL to begin) that has this hash. */
struct hash_node *hash_find(const struct hash_table *table, uint64_t hash,
                            const struct hash_node *after);

static inline void *hash_item_(struct hash_node *node, size_t offset)
{
    return node ? (char *)node - offset : NULL;
}

/* For a table whose keyed hashes stand for the keys. NULL if none has this one. */
#define hash_lookup(table, value, type, member)                                                    \
    ((type *)hash_item_(hash_find(table, value, NULL), offsetof(type, member)))

/* Declares `item` and visits each entry with this hash; the body compares the keys. */
#define hash_for_each_match(item, table, value, type, member)                                      \
    for (__typeof__(type) *item =                                                                  \
             hash_item_(hash_find(table, value, NULL), offsetof(type, member));                    \
         item; (item) = hash_item_(hash_find(table, (item)->member.hash, &(item)->member),         \
                                   offsetof(type, member)))

/* The entry that was inserted with the hash of this number, or NULL. */
#define hash_find_number(table, number, type, member)                                              \
    ((type *)hash_item_(hash_find(table, hash_number(number), NULL), offsetof(type, member)))
