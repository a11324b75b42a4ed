#include "base/host/words.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/host/message.h"
#include "base/host/status.h"

#define FIRST_CAPACITY 16
#define PLAIN          "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_"

void *must_allocate(void *block)
{
    if (!block)
        exit(complain(STATUS_FAILED, "out of memory"));
    return block;
}

void *array_grow(void *items, size_t count, size_t item_size)
{
    bool full = count == 0 || (count >= FIRST_CAPACITY && (count & (count - 1)) == 0);

    return full ? must_allocate(reallocarray(items, MAX(count * 2, FIRST_CAPACITY), item_size))
                : items;
}

void words_add(struct words *words, const char *word)
{
    words->items = array_grow(words->items, words->count, sizeof *words->items);
    words->items[words->count++] = word;
}

char *word_printf(const char *format, ...)
{
    char *word;
    va_list args;

    va_start(args, format);
    int len = vasprintf(&word, format, args);
    va_end(args);
    return must_allocate(len < 0 ? NULL : word);
}

char *word_alloc(size_t size)
{
    return must_allocate(malloc(size));
}

void *word_alloc_zeroed(size_t size)
{
    return memset(word_alloc(size), 0, size);
}

static bool is_printable(char byte)
{
    return byte >= ' ' && byte <= '~' && byte != '\'';
}

char *shell_quote(char *at, const char *word)
{
    bool printable = true;

    if (*word && !word[strspn(word, PLAIN)])
        return stpcpy(at, word);
    for (const char *byte = word; *byte; byte++)
        printable &= is_printable(*byte);

    at = stpcpy(at, printable ? "'" : "$'");
    for (; *word; word++) {
        if (!printable && (*word == '\'' || *word == '\\' || *word == '\n'))
            at += sprintf(at, "\\%c", *word == '\n' ? 'n' : *word);
        else if (is_printable(*word))
            *at++ = *word;
        else
            at += sprintf(at, "\\x%02x", (uint8_t)*word);
    }
    return stpcpy(at, "'");
}

const char *shell_word(const char *word)
{
    char *quoted = word_alloc(4 * (strlen(word) + 1));

    shell_quote(quoted, word);
    return quoted;
}

const char *show_size(uint64_t bytes)
{
    size_t unit = 0;

    while (unit < 3 && bytes >> 10 * (unit + 1))
        unit++;
    return word_printf("%.4g%c", (double)bytes / (double)(1 << 10 * unit), "bkmg"[unit]);
}

int word_index(const char *word, const char *const *choices)
{
    for (int i = 0; word && choices[i]; i++)
        if (strcmp(word, choices[i]) == 0)
            return i;
    return -1;
}

char *word_printable(const char *word)
{
    char *copy = word_printf("%s", word);

    for (char *at = copy; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    return copy;
}

const char *word_typed(char *line)
{
    size_t len = strlen(line += strspn(line, " "));

    while (len && strchr(" \n", line[len - 1]))
        line[--len] = '\0';
    while (len--)
        line[len] = (char)tolower((uint8_t)line[len]);
    return line;
}
