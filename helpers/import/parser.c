#include "helpers/import/parser.h"

#include <stdarg.h>
#include <stdio.h>

#include "abi/warden/channel.h"
#include "helpers/import/tree.h"

void parser_tell(enum import_message type, uint64_t number, const void *payload, size_t len)
{
    struct message_header header = {.type = type, .id = number};

    if (channel_send(STDOUT_FILENO, &header, payload, len, -1, 0))
        _exit(1);
}

void refuse(const char *format, ...)
{
    char text[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    parser_tell(IMPORT_REFUSAL, 0, text, strlen(text));
    _exit(1);
}

void parser_write(uint64_t offset, const void *bytes, size_t len)
{
    for (size_t done = 0; done < len; done += CHUNK_BYTES)
        parser_tell(IMPORT_DATA, offset + done, (const char *)bytes + done,
                    MIN(len - done, CHUNK_BYTES));
}

int parser_ask(enum import_message type, const char *path)
{
    struct message_header reply;
    int fd;

    if (strlen(path) >= PATH_MAX)
        return -ENAMETOOLONG;
    parser_tell(type, 0, path, strlen(path));
    if (channel_receive(STDOUT_FILENO, &reply, NULL, 0, &fd, 0) < 0)
        _exit(1);
    return reply.status ?: fd;
}

void parser_begin_step(const char *step)
{
    parser_tell(IMPORT_PROGRESS, 0, step, strlen(step));
}

static void show_progress(const struct stream *stream)
{
    static uint64_t shown;
    uint64_t percent = stream->blob.size ? stream->consumed * 100 / stream->blob.size : 100;

    if (percent != shown)
        parser_tell(IMPORT_PROGRESS, shown = percent, NULL, 0);
}

struct stream *parser_open_stream(const struct blob *blob)
{
    struct stream *stream = stream_open(blob);

    stream->progress = show_progress;
    return stream;
}

void parser_run(const struct import *import)
{
    if (strcmp(import->kind, "image") == 0) {
        image_unpack(import);
    } else {
        struct blob blob = blob_of_file(import->source, "the layer");

        parser_begin_step("1 layer");
        tree_add_setting(PACK_LAYER_NAME, basename(import->path));
        layer_unpack(&blob, NULL);
    }
    tree_write_index();
    parser_tell(IMPORT_DONE, 0, NULL, 0);
    _exit(0);
}
