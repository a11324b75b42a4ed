/* Bytes that wait their turn, in one piece, on the charged heap. A failure to grow sticks. */
#pragma once

#include "base/compiler.h"

/* All zeroes is empty. */
struct queue {
    char *block;
    size_t start, end, capacity;
    bool failed;
};

static inline size_t queue_len(const struct queue *queue)
{
    return queue->end - queue->start;
}

static inline char *queue_data(const struct queue *queue)
{
    return queue->block ? queue->block + queue->start : (char *)"";
}

static inline void queue_drop(struct queue *queue, size_t len)
{
    queue->start += len;
}

/* Room for `len` more bytes, or NULL. Add to `end` what was put there. */
char *queue_reserve(struct queue *queue, size_t len);
void queue_add(struct queue *queue, const void *bytes, size_t len);
void queue_add_text(struct queue *queue, const char *text);
/* Gives its memory back, if it is empty. */
void queue_trim(struct queue *queue);
void queue_release(struct queue *queue);
