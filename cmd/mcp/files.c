/* The tools that read, write and list files, and show what has changed. */
#include <inttypes.h>
#include <resolv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/heap.h"
#include "base/host/words.h"
#include "cmd/mcp/job.h"
#include "cmd/mcp/tools.h"

#define IMAGE_BYTES_MAX (ANSWER_IMAGE_MAX / 4 * 3)

struct reading {
    struct job job;
    uint64_t offset, position;
    struct text part;
};

static struct job file_job(const struct tool_call *call, const char *op)
{
    struct job job = job_new(call->sandbox, op, call->answer);

    fields_add(&job.call.request, "path", tool_text(call, "path") ?: ".");
    return job;
}

/* NULL unless it is the start of an image that models can see. */
static const char *image_type(const struct reading *reading)
{
    const char *start = reading->part.len && !reading->offset ? reading->part.data : "";

    if (strncmp(start, "\x89PNG\r\n\x1a\n", 8) == 0)
        return "image/png";
    return strncmp(start, "\xff\xd8\xff", 3) == 0 ? "image/jpeg" : NULL;
}

static void hear_file(struct job *job, enum job_pipe pipe, const char *bytes, size_t len)
{
    struct reading *reading = container_of(job, struct reading, job);
    size_t skipped = MIN(len, reading->offset - MIN(reading->offset, reading->position));

    reading->position += len;
    text_append(&reading->part, bytes + skipped, len - skipped);
    job->satisfied = reading->part.len > (image_type(reading) ? IMAGE_BYTES_MAX : ANSWER_TEXT_MAX);
}

static void show_image(struct answer *answer, const struct reading *reading)
{
    size_t room = (reading->part.len + 2) / 3 * 4 + 1;
    AUTO_FREE char *base64 = heap_alloc(room);
    int len = base64
                  ? b64_ntop((const uint8_t *)reading->part.data, reading->part.len, base64, room)
                  : -1;

    answer_image(answer, image_type(reading), len < 0 ? "" : base64, (size_t)MAX(len, 0));
}

/* A part ends with a line, unless that would halve it. */
static void show_text(struct answer *answer, const struct reading *reading, int64_t size)
{
    const char *text = reading->part.data ?: "";
    size_t len = reading->part.len, half = ANSWER_TEXT_MAX / 2;

    if (len > ANSWER_TEXT_MAX) {
        const char *newline = memrchr(text + half, '\n', half);
        len = newline ? (size_t)(newline + 1 - text) : whole_characters(text, ANSWER_TEXT_MAX);
        answer_remark(answer, "the file has %" PRId64 " bytes; read on with offset %" PRIu64, size,
                      reading->offset + len);
    } else if (!len) {
        answer_remark(answer, "the file has %" PRId64 " bytes", size);
    }
    excerpt_add(&answer->output, text, len);
}

void tool_read_file(const struct tool_call *call)
{
    struct reading reading = {
        .job = file_job(call, "read"),
        .offset = (uint64_t)json_number_value(json_object_get(call->arguments, "offset")),
    };
    struct job *job = &reading.job;

    job->hear = hear_file;
    int error = job_ask(job, 1U << JOB_OUTPUT, call->deadline);
    int64_t size = fields_number(job->call.reply, "size", 0);
    if (!job_check(job, error ?: job_await(job, call->deadline))) {
        if (image_type(&reading))
            show_image(call->answer, &reading);
        else
            show_text(call->answer, &reading, size);
    }
    text_release(&reading.part);
    job_release(job);
}

void tool_write_file(const struct tool_call *call)
{
    AUTO_JOB struct job job = file_job(call, "write");

    job.input = tool_text(call, "content");
    job.input_left = json_string_length(json_object_get(call->arguments, "content"));
    fields_add_number(&job.call.request, "parents", 1);
    int error = job_ask(&job, 1U << JOB_INPUT, call->deadline) ?: job_await(&job, call->deadline);
    if (!job_check(&job, error))
        answer_remark(call->answer, "wrote %" PRId64 " bytes",
                      fields_number(job.call.reply, "size", 0));
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct fields *)a)->data, ((const struct fields *)b)->data);
}

/* So that no name can pass for another line. */
static void add_name(struct text *line, const char *name)
{
    for (; *name; name++) {
        if ((uint8_t)*name < ' ' || *name == '\\')
            text_printf(line, "\\x%02x", *name);
        else
            text_append(line, name, 1);
    }
}

static void show_entry(struct answer *answer, struct fields entry)
{
    AUTO_TEXT struct text line = {0};
    mode_t mode = (mode_t)fields_number(entry, "mode", 0);

    add_name(&line, fields_get(entry, "name"));
    if (S_ISDIR(mode))
        text_printf(&line, "/");
    if (S_ISREG(mode))
        text_printf(&line, "\t%" PRId64, fields_number(entry, "size", 0));
    if (S_ISLNK(mode)) {
        text_printf(&line, "\t-> ");
        add_name(&line, fields_get(entry, "target") ?: "");
    }
    text_printf(&line, "\n");
    excerpt_add(&answer->output, line.data, line.len);
}

void tool_list_files(const struct tool_call *call)
{
    AUTO_JOB struct job job = file_job(call, "list");
    struct fields *entries = NULL;
    size_t count = 0;

    if (job_check(&job, job_ask(&job, 0, call->deadline)))
        return;
    for (struct fields entry; fields_take_record(&job.call.reply, "name", &entry);) {
        entries = array_grow(entries, count, sizeof *entries);
        entries[count++] = entry;
    }
    if (entries)
        qsort(entries, count, sizeof *entries, by_name);
    else
        answer_remark(call->answer, "the directory is empty");
    for (size_t i = 0; i < count; i++)
        show_entry(call->answer, entries[i]);
    free(entries);
}

static void show_change(struct answer *answer, struct fields change, bool names_only)
{
    AUTO_TEXT struct text line = {0};

    text_printf(&line, "%s ", fields_get(change, "change") ?: "?");
    add_name(&line, fields_get(change, "path"));
    if (fields_number(change, "held", 0) && !line.failed)
        answer_remark(answer, "held back from a commit, since the host could run or follow it: %s",
                      line.data);
    text_printf(&line, "\n");
    if (names_only)
        excerpt_add(&answer->output, line.data, line.len);
}

void tool_show_diff(const struct tool_call *call)
{
    AUTO_JOB struct job job = job_new(call->sandbox, "diff", call->answer);
    bool names_only = json_is_true(json_object_get(call->arguments, "names_only"));

    fields_add_number(&job.call.request, "patch", !names_only);
    if (job_check(&job, job_ask(&job, 0, call->deadline)))
        return;

    const char *patch = fields_get(job.call.reply, "patch") ?: "";
    excerpt_add(&call->answer->output, patch, strlen(patch));
    if (!fields_get(job.call.reply, "path"))
        answer_remark(call->answer, "nothing has changed");
    /* A patch has no way to show some changes, such as an empty directory. */
    for (struct fields change; fields_take_record(&job.call.reply, "path", &change);)
        show_change(call->answer, change, !*patch);
}
