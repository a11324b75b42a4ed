#include "abi/secrets/names.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "abi/secrets/contents.h"
#include "abi/secrets/git_tokens.h"

/* Of exactly `*len` bytes with no NUL after them, so that the sanitizer sees a read past the end.
 */
static char *shuffled(unsigned *seed, struct globs parts, size_t most, size_t *len)
{
    char text[4096], *end = text;

    for (size_t count = 1 + rand_r(seed) % most; count; count--)
        end = stpcpy(end, parts.items[rand_r(seed) % parts.count]);
    *len = end - text;
    return memcpy(malloc(*len), text, *len);
}

Test(secrets, an_index_answers_as_its_globs_would)
{
    static const char *const globs[] = {"a.b",    "*.b", "b*",  "[ab]", "a?",
                                        "*[ab].", "b/a", "a*b", "?"};
    static const char *const letters[] = {"a", "B", "b", ".", "/", "!"};
    static struct glob_index index;
    unsigned seed = 1;

    for (size_t i = 0; i < ARRAY_SIZE(globs); i++)
        glob_index_add(&index, (struct globs){&globs[i], 1}, i + 1);
    for (int round = 0; round < 20000; round++) {
        struct shared_path path = {.guest_root = ""};
        char *text = shuffled(&seed, GLOBS(letters), 5, &path.len);
        size_t first = 0;

        path.text = text;
        while (first < ARRAY_SIZE(globs) && !globs_match((struct globs){&globs[first], 1}, &path))
            first++;
        cr_assert_eq(glob_index_match(&index, &path), (first + 1) % (ARRAY_SIZE(globs) + 1));
        free(text);
    }
}

Test(secrets, no_text_keeps_a_token_or_is_read_past_its_end)
{
    static const char *const parts[] = {
        " https://me:DECOY@h/",
        " ssh://me:DECOY@h/",
        " http://h/?token=DECOY ",
        "://",
        "@",
        ":",
        "?",
        "\"",
        "[",
        "]",
        "=",
        "\\",
        "\r",
        "\n",
        " ",
        "#",
        "{",
        "pass",
        "_auth",
        "0\x82",
        "\xff\xfe",
        "-----BEGIN ",
        "-----END ",
        "PRIVATE KEY-----",
        "[remote \"",
        "\x95",
    };
    unsigned seed = 1;

    for (int round = 0; round < 20000; round++) {
        size_t len;
        char *text = shuffled(&seed, GLOBS(parts), 12, &len);
        bool had_token = memmem(text, len, "DECOY", 5);

        for (enum secrecy by_name = SECRECY_NONE; by_name <= SECRECY_GIT_LOG; by_name++) {
            cr_assert_eq(contents_wanted(by_name, text, len, len), len);
            cr_assert_leq(contents_judge(by_name, text, len, len), FOUND_GIT_LOG);
        }
        cr_assert(git_tokens_remove(text, len, round % 2) || !had_token);
        cr_assert_null(memmem(text, len, "DECOY", 5), "%.*s", (int)len, text);
        free(text);
    }
}

Test(secrets, what_has_no_token_is_left_alone)
{
    char config[] = "[branch \"fix-token\"]\n\tmerge = refs/heads/password\n[core]\n\taskpass = a\n"
                    "[remote \"a\"]\n\turl = ssh://git@h:22/r\n\turl = git@h:r\n";
    char log[] = "0 1 A <a@h> 2 +0\tcommit: token=1, see https://h/@me?page=2\n";

    cr_assert_not(git_tokens_remove(config, strlen(config), true));
    cr_assert_not(git_tokens_remove(log, strlen(log), false));
}
