#include "cmd/options/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <string.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/words.h"

static bool starts_with(const char *text, const char *mark)
{
    return strncmp(text, mark, strlen(mark)) == 0;
}

/* What PowerShell's `>` writes, and what Notepad calls Unicode. */
static bool decode_utf16(char **text, size_t *len)
{
    size_t room = 2 * *len;
    char *decoded = word_alloc(room + 1), *end = decoded;
    iconv_t decoder = iconv_open("UTF-8", "UTF-16");

    if ((intptr_t)decoder == -1)
        return false;
    bool whole = iconv(decoder, text, len, &end, &room) != (size_t)-1;
    iconv_close(decoder);
    *end = '\0';
    *text = decoded;
    *len = end - decoded;
    return whole;
}

static void unify_line_ends(char *text)
{
    char *end = text;

    for (; *text; text++)
        if (text[0] != '\r' || text[1] != '\n')
            *end++ = (char)(*text == '\r' ? '\n' : *text);
    *end = '\0';
}

int text_file_read(const char *option, const char *path, unsigned mebibytes, char **out)
{
    static const char utf8_mark[] = "\xef\xbb\xbf";
    AUTO_STREAM FILE *file = fopen(path, "re");
    if (!file)
        return complain_errno(-errno, "%s %s", option, path);

    char *text = word_alloc(mebibytes * MIB + 2);
    size_t len = fread(text, 1, mebibytes * MIB + 1, file);

    text[len] = '\0';
    *out = text;
    if (ferror(file))
        return complain_errno(-errno, "%s %s", option, path);
    if (len > mebibytes * MIB)
        return complain(-EFBIG, "%s %s is larger than %u MiB", option, path, mebibytes);
    bool utf16 = starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff");
    if ((utf16 && !decode_utf16(out, &len)) || strlen(*out) != len)
        return complain(-EINVAL, "%s %s is not UTF-8, nor UTF-16 with a byte-order mark", option,
                        path);
    if (starts_with(*out, utf8_mark))
        *out += strlen(utf8_mark);
    unify_line_ends(*out);
    return 0;
}
