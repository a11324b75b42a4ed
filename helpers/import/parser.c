#include "helpers/import/parser.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "abi/warden/channel.h"
#include "helpers/import/image.h"
#include "helpers/import/layer.h"
#include "helpers/import/tree.h"

#define TEXT_MAX 1024

static int keeper;

static void tell(enum import_message type, uint64_t number, const void *payload, size_t len)
{
    struct message_header header = {.type = type, .id = number};

    if (channel_send(keeper, &header, payload, len, -1, 0))
        _exit(1);
}

static PRINTF(2, 0) void tell_text(enum import_message type, const char *format, va_list args)
{
    char text[TEXT_MAX];

    vsnprintf(text, sizeof text, format, args);
    tell(type, 0, text, strlen(text));
}

void refuse(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    tell_text(IMPORT_REFUSAL, format, args);
    va_end(args);
    _exit(1);
}

void *allocated(void *block)
{
    if (!block)
        refuse("it takes too much memory to unpack");
    return block;
}

void parser_begin_file(uint32_t number, uint64_t size)
{
    tell(IMPORT_FILE, number, &size, sizeof size);
}

void parser_write(uint64_t offset, const void *bytes, size_t len)
{
    for (size_t done = 0; done < len; done += CHUNK_BYTES)
        tell(IMPORT_DATA, offset + done, (const char *)bytes + done, MIN(len - done, CHUNK_BYTES));
}

void parser_drop_file(uint32_t number)
{
    tell(IMPORT_DROP, number, NULL, 0);
}

static int ask(enum import_message type, const char *path)
{
    struct message_header reply;
    int fd;

    if (strlen(path) >= PATH_MAX)
        return -ENAMETOOLONG;
    tell(type, 0, path, strlen(path));
    if (channel_receive(keeper, &reply, NULL, 0, &fd, 0) < 0)
        _exit(1);
    return reply.status ?: fd;
}

int parser_open(const char *path)
{
    return ask(IMPORT_OPEN, path);
}

int parser_open_scratch(void)
{
    return ask(IMPORT_SCRATCH, "");
}

void parser_begin_step(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    tell_text(IMPORT_PROGRESS, format, args);
    va_end(args);
}

void parser_progress(uint64_t done, uint64_t total)
{
    static uint64_t shown;
    uint64_t percent = total ? done * 100 / total : 100;

    if (percent != shown)
        tell(IMPORT_PROGRESS, shown = percent, NULL, 0);
}

void parser_run(const struct import *import, int channel)
{
    keeper = channel;
    tree_init();
    if (import->is_image) {
        image_unpack(import);
    } else {
        struct blob blob = blob_of_file(import->source, "the layer");

        parser_begin_step("1 layer");
        tree_add_setting(PACK_LAYER_NAME, basename(import->path));
        layer_unpack(&blob, NULL);
    }
    tree_write_index();
    tell(IMPORT_DONE, 0, NULL, 0);
    _exit(0);
}
