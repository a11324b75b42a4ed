#include "vfs/host/pack_check.h"

#include <errno.h>
#include <limits.h>

#include "abi/stored/pack_seal.h"
#include "abi/warden/client.h"
#include "base/heap.h"

static struct {
    const struct pack *pack;
    uint8_t *sound; /* a bit for each inode, since a descriptor may be opened many times */
} levels[STACK_MAX];

static size_t level_count;

int pack_check_add(struct pack *pack, int directory)
{
    int error = pack_map_seal(pack, directory);

    if (error && error != -ENOENT)
        return error;
    levels[level_count].pack = pack;
    levels[level_count].sound = heap_alloc(pack->header->inode_count / CHAR_BIT + 1);
    return levels[level_count++].sound ? 0 : -ENOMEM;
}

bool pack_check_file(const struct stack_place *place, int fd)
{
    uint32_t inode = place->inodes[place->top];
    uint8_t *sound = &levels[place->top].sound[inode / CHAR_BIT], bit = 1 << inode % CHAR_BIT;

    if (!(*sound & bit) && pack_file_is_sound(levels[place->top].pack, inode, fd))
        *sound |= bit;
    return *sound & bit;
}

bool pack_check_mend(const struct stack_place *place)
{
    uint32_t level = (uint32_t)place->top;
    struct warden_exchange exchange = {.request = &level, .request_len = sizeof level};

    return warden_ask(REQUEST_MEND_PACK, &exchange) == 0;
}
