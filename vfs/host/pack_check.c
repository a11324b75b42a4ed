#include "vfs/host/pack_check.h"

#include <errno.h>
#include <limits.h>

#include "abi/stored/pack_seal.h"
#include "abi/warden/client.h"
#include "base/call.h"
#include "base/heap.h"

static struct {
    const struct pack *pack;
    uint8_t *sound; /* a bit for each inode, since a descriptor may be opened many times */
    bool mending_tried;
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

/* One pack is mended at a time. */
static uint32_t level_in_hand;
static struct wait_queue mending_over;

static void mended(struct warden_query *query, long result, const void *reply, int fd)
{
    levels[level_in_hand].mending_tried = true;
    wait_wake(&mending_over, WAIT_ANY);
}

int pack_check_mend(const struct stack_place *place)
{
    static struct warden_query query = {.answered = mended};
    uint32_t level = (uint32_t)place->top;

    if (levels[level].mending_tried)
        return 0;
    if (!current_call) {
        while (warden_ask(REQUEST_MEND_PACK,
                          &(struct warden_exchange){.request = &level,
                                                    .request_len = sizeof level}) == -EAGAIN)
            continue;
        return 0;
    }
    if (!query.is_open) {
        level_in_hand = level;
        warden_query_send(&query, REQUEST_MEND_PACK, &level, sizeof level, -1);
    }
    return call_wait_uninterruptible(&mending_over);
}
