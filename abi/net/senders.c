#include "abi/net/senders.h"

#include "base/heap.h"

struct sender {
    struct hash_node node;
    struct list link;
    struct endpoint from;
    struct in6_addr note;
};

static uint64_t hash_of(struct endpoint from)
{
    return hash_bytes(&from.ip, sizeof from.ip, from.port);
}

static struct sender *find(const struct senders *senders, struct endpoint from)
{
    hash_for_each_match(sender, &senders->table, hash_of(from), struct sender, node)
        if (endpoint_equal(sender->from, from))
            return sender;
    return NULL;
}

bool senders_add(struct senders *senders, struct endpoint from, struct in6_addr note)
{
    struct sender *sender = find(senders, from);

    if (!sender && senders->table.count == SENDERS_MAX)
        sender = list_first(&senders->by_age, struct sender, link);
    if (sender) {
        hash_remove(&senders->table, &sender->node);
        list_remove(&sender->link);
    } else if (!(sender = heap_new(struct sender))) {
        return false;
    }
    sender->from = from;
    sender->note = note;
    hash_insert(&senders->table, &sender->node, hash_of(from));
    list_append(&senders->by_age, &sender->link);
    return true;
}

const struct in6_addr *senders_find(const struct senders *senders, struct endpoint from)
{
    const struct sender *sender = find(senders, from);
    return sender ? &sender->note : NULL;
}
