#include "helpers/http/stream/queue.h"

#include <string.h>

#include "base/heap.h"

#define CAPACITY_MIN 1024

char *queue_reserve(struct queue *queue, size_t len)
{
    size_t used = queue_len(queue);

    if (queue->failed)
        return NULL;
    /* Moving no more than has been dropped keeps the cost of each byte constant. */
    if (queue->start && queue->start >= used) {
        memmove(queue->block, queue_data(queue), used);
        queue->start = 0;
        queue->end = used;
    }
    if (!queue->block || len > queue->capacity - queue->end) {
        size_t capacity = MAX(MAX(queue->end + len, 2 * queue->capacity), CAPACITY_MIN);
        char *block = heap_resize(queue->block, capacity);

        if ((queue->failed = !block))
            return NULL;
        queue->block = block;
        queue->capacity = capacity;
    }
    return queue->block + queue->end;
}

void queue_add(struct queue *queue, const void *bytes, size_t len)
{
    char *room = len ? queue_reserve(queue, len) : NULL;

    if (room) {
        memcpy(room, bytes, len);
        queue->end += len;
    }
}

void queue_add_text(struct queue *queue, const char *text)
{
    queue_add(queue, text, strlen(text));
}

void queue_trim(struct queue *queue)
{
    if (!queue_len(queue) && !queue->failed)
        queue_release(queue);
}

void queue_release(struct queue *queue)
{
    heap_free(queue->block);
    *queue = (struct queue){0};
}
