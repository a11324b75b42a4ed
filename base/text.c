#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/heap.h"

/* Makes room for `extra` more bytes and a NUL. */
static bool reserve(struct text *text, size_t extra)
{
    if (text->failed || extra < text->capacity - text->len)
        return !text->failed;
    size_t capacity = MAX(2 * text->capacity, text->len + extra + 128);
    char *data = extra < SIZE_MAX / 2 ? heap_resize(text->data, capacity) : NULL;
    if (!data) {
        text->failed = true;
        return false;
    }
    data[text->len] = '\0';
    text->data = data;
    text->capacity = capacity;
    return true;
}

void text_append(struct text *text, const void *bytes, size_t len)
{
    if (!reserve(text, len) || !len)
        return;
    memcpy(text->data + text->len, bytes, len);
    text->len += len;
    text->data[text->len] = '\0';
}

void text_append_string(struct text *text, const char *string)
{
    text_append(text, string, strlen(string) + 1);
}

void text_printf(struct text *text, const char *format, ...)
{
    for (size_t need = 0; reserve(text, need);) {
        size_t room = text->capacity - text->len;
        va_list args;
        va_start(args, format);
        need = vsnprintf(text->data + text->len, room, format, args);
        va_end(args);
        if (need < room) {
            text->len += need;
            return;
        }
        text->data[text->len] = '\0';
    }
}

void text_release(struct text *text)
{
    heap_free(text->data);
    *text = (struct text){0};
}

char *prepend(const char *buffer, char *start, const char *text)
{
    size_t len = strlen(text);

    // NOLINTNEXTLINE(bugprone-not-null-terminated-result)
    return start && len <= (size_t)(start - buffer) ? memcpy(start - len, text, len) : NULL;
}

char *prepend_name(const char *buffer, char *start, const char *name)
{
    return prepend(buffer, prepend(buffer, start, name), "/");
}
