/*
 * The jobs on text. The input of each is strings, with their NULs, in threes.
 *
 * For `diff` they are one to pass on as it is, which has the headers, and then a file's old text
 * and its new. The last two may be missing. The output is the patch.
 *
 * For `merge` they are the common ancestor, the host's text and the guest's. The output is a record
 * of fields (base/fields.h) for each: `clean`, and if that is 1, the merged `text`.
 */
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

static char *strings[3];

/* Returns how many it has read. */
static size_t read_strings(void)
{
    static size_t rooms[ARRAY_SIZE(strings)];
    size_t count = 0;

    while (count < ARRAY_SIZE(strings) && getdelim(&strings[count], &rooms[count], '\0', stdin) > 0)
        count++;
    if (count < ARRAY_SIZE(strings) && !feof(stdin))
        refuse("it takes too much memory");
    return count;
}

void job_diff(char **args)
{
    git_diff_options options;

    must_be_confined(confine_to_descriptors(UINT64_MAX));
    checked(git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION));
    options.flags = GIT_DIFF_FORCE_TEXT;
    for (size_t count; (count = read_strings());) {
        (void)fputs(strings[0], stdout);
        if (count == ARRAY_SIZE(strings))
            checked(git_diff_buffers(strings[1], strlen(strings[1]), NULL, strings[2],
                                     strlen(strings[2]), NULL, &options, NULL, NULL, print_hunk,
                                     print_line, NULL));
    }
}

void job_merge(char **args)
{
    git_merge_file_input texts[ARRAY_SIZE(strings)];
    git_merge_file_result result;

    must_be_confined(confine_to_descriptors(UINT64_MAX));
    while (read_strings() == ARRAY_SIZE(strings)) {
        for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
            texts[i] = (git_merge_file_input){GIT_MERGE_FILE_INPUT_VERSION, strings[i],
                                              .size = strlen(strings[i])};
        checked(git_merge_file(&result, &texts[0], &texts[1], &texts[2], NULL));
        printf("clean=%d%c", !!result.automergeable, 0);
        if (result.automergeable)
            printf("text=%.*s%c", (int)result.len, result.ptr ?: "", 0);
        git_merge_file_result_free(&result);
    }
}
