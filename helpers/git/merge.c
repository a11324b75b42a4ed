/* Three-way merges of text. See abi/helpers/merge.h. */
#include <git2.h>
#include <stdio.h>
#include <stdlib.h>

#include "abi/helpers/merge.h"
#include "helpers/git/jobs.h"

/* False at the end of the input. The bytes are the caller's to free. */
static bool read_text(git_merge_file_input *text)
{
    uint64_t len;

    if (fread(&len, sizeof len, 1, stdin) != 1 || len > MERGE_TEXT_MAX)
        return false;

    char *bytes = allocated(malloc(len + 1));

    *text = (git_merge_file_input){GIT_MERGE_FILE_INPUT_VERSION, bytes, len, NULL, 0};
    if (fread(bytes, 1, len, stdin) != len)
        refuse("its input was cut short");
    return true;
}

static void answer(const git_merge_file_input texts[3])
{
    git_merge_file_result result;

    checked(git_merge_file(&result, &texts[0], &texts[1], &texts[2], NULL));

    uint64_t len = result.automergeable ? result.len : MERGE_OVERLAPS;

    (void)fwrite(&len, sizeof len, 1, stdout);
    if (result.automergeable && len)
        (void)fwrite(result.ptr, len, 1, stdout);
    git_merge_file_result_free(&result);
}

void job_merge(char **args)
{
    git_merge_file_input texts[3];

    must_be_confined(confine_to_descriptors(UINT64_MAX));
    while (read_text(&texts[0]) && read_text(&texts[1]) && read_text(&texts[2])) {
        answer(texts);
        for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
            free((char *)texts[i].ptr);
    }
}
