/*
 * The hunks of a patch. The input is strings, each with its NUL, in threes: one to pass on as it
 * is, which has the headers, and then a file's old text and its new. The last two may be missing.
 */
#include <git2.h>
#include <stdio.h>
#include <string.h>

#include "helpers/git/jobs.h"

static int print_hunk(const git_diff_delta *delta, const git_diff_hunk *hunk, void *context)
{
    (void)fwrite(hunk->header, 1, hunk->header_len, stdout);
    return 0;
}

static int print_line(const git_diff_delta *delta, const git_diff_hunk *hunk,
                      const git_diff_line *line, void *context)
{
    if (strchr(" +-", line->origin)) /* the others are remarks, such as "No newline" */
        putchar(line->origin);
    (void)fwrite(line->content, 1, line->content_len, stdout);
    return 0;
}

static bool read_string(char **string, size_t *room)
{
    return getdelim(string, room, '\0', stdin) > 0;
}

void job_diff(char **args)
{
    git_diff_options options;
    char *old = NULL, *new = NULL;
    size_t old_room, new_room;

    must_be_confined(confine_to_descriptors(UINT64_MAX));
    checked(git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION));
    options.flags = GIT_DIFF_FORCE_TEXT;
    while (read_string(&old, &old_room)) {
        (void)fputs(old, stdout);
        if (read_string(&old, &old_room) && read_string(&new, &new_room))
            checked(git_diff_buffers(old, strlen(old), NULL, new, strlen(new), NULL, &options, NULL,
                                     NULL, print_hunk, print_line, NULL));
    }
    if (!feof(stdin))
        refuse("it takes too much memory");
}
