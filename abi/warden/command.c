#include "abi/warden/command.h"

bool command_parse(struct guest_command *out, const char *text, size_t len, size_t added)
{
    const char **fields[] = {&out->program, &out->path, &out->directory, &out->argv};

    out->end = text + len;
    if (!len || text[len - 1])
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++, text = command_next(text)) {
        if (text == out->end)
            return false;
        *fields[i] = text;
    }
    for (out->called = out->argv; added && out->called < out->end; added--)
        out->called = command_next(out->called);
    return out->called < out->end;
}
