/* However a body is cut up, paused or trimmed, it comes out as if it had held the placeholder. */
#include <criterion/criterion.h>
#include <openssl/evp.h>

#include "abi/net/path.h"
#include "helpers/http/exchange/body.h"
#include "helpers/http/secrets/scrub.h"

#define TEXT_MAX 512

static const struct {
    const char *value, *placeholder;
} secrets[] = {
    {"Zq7/Lw+9tVx2Kd8RbN4mYc6HsJ1pF=e", "cordon0123456789abcdef012345678"},
    {"s3cr~?t!", "cordon42"},
};

static void learn(size_t first, size_t end)
{
    srandom(1);
    for (size_t i = first; i < end; i++)
        scrub_learn(secrets[i].value, secrets[i].placeholder);
}

static size_t drain(struct body *body, char *out)
{
    size_t len = body_ready(body);

    memcpy(out, body_data(body), len);
    body_take(body, len);
    return len;
}

static void pass_in_pieces(struct body *body, const char *text, char *out)
{
    for (size_t left = strlen(text), len; left; left -= len, text += len) {
        len = 1 + random() % (random() % 2 ? 3 : 80);
        body_add(body, text, len = MIN(len, left));
        out += random() % 2 ? drain(body, out) : 0;
    }
    body_end(body);
    out[drain(body, out)] = '\0';
    body_release(body);
}

/* The same random text round a secret, and round its placeholder. */
static void surround(size_t secret, bool in_base64, char with_value[TEXT_MAX],
                     char without[TEXT_MAX])
{
    char around[2][64] = {"", ""}, plain[TEXT_MAX / 2];

    for (size_t side = 0; side < 2; side++)
        for (long i = random() % 60; i--;)
            around[side][i] = "abcXYZ019+/ \n\"\xfb\xff"[random() % 16];
    for (int i = 0; i < 2; i++) {
        int len = sprintf(plain, "%s%s%s", around[0],
                          i ? secrets[secret].placeholder : secrets[secret].value, around[1]);

        if (in_base64)
            EVP_EncodeBlock((uint8_t *)(i ? without : with_value), (uint8_t *)plain, len);
        else
            strcpy(i ? without : with_value, plain);
    }
}

static void check_random_bodies(size_t first, size_t end)
{
    char text[TEXT_MAX], wanted[TEXT_MAX], found[TEXT_MAX];

    learn(first, end);
    for (int round = 0; round < 3000; round++) {
        struct body body = {.is_scrubbed = true};

        surround(first + random() % (end - first), round % 2, text, wanted);
        if (round % 3 == 0) {
            body.first = random() % strlen(text);
            body.end = body.first + 1 + random() % (strlen(text) - body.first);
            wanted[body.end] = '\0';
        }

        const char *part = wanted + body.first;

        pass_in_pieces(&body, text, found);
        cr_assert_str_eq(found, part, "%s: %s, and not %s", text, found, part);
    }
}

Test(scrub, replaces_a_long_secret)
{
    check_random_bodies(0, 1);
}

Test(scrub, replaces_the_shortest)
{
    check_random_bodies(1, 2);
}

Test(scrub, replaces_either_of_two)
{
    check_random_bodies(0, 2);
}

Test(scrub, withholds_as_much_of_a_near_guess_as_of_any_word)
{
    learn(0, 1);
    cr_assert_eq(scrub_last_word("a Zq7/Lw+9tV", 12), 10);
    cr_assert_eq(scrub_last_word("a 0123456789", 12), 10);
    cr_assert_eq(scrub_last_word("data: Zq7/\n\n", 12), 0);
}

Test(scrub, withholds_nothing_between_the_messages_of_an_rpc)
{
    static const char stream[] = "\0\0\0\0\4word"
                                 "\0\0\0\0\0"
                                 "\0\0\0\0\x0a"
                                 "a s3cr~?t!";
    struct body body = {.is_scrubbed = true, .is_rpc = true};

    learn(0, 2);
    for (size_t len = 1; len < sizeof stream; len++) {
        body_add(&body, &stream[len - 1], 1);
        if (len == 9 || len == 14 || len == sizeof stream - 1)
            cr_assert_eq(body_ready(&body), len);
        else if (len > 21)
            cr_assert_leq(body_ready(&body), 21);
    }
    cr_assert_arr_eq(body_data(&body) + 19, "a cordon42", 10);
    body_release(&body);
}

Test(path, has_the_normal_form_of_rfc_3986)
{
    const char *pairs[][2] = {
        {"/a/b/c/./../../g", "/a/g"},
        {"/../../g", "/g"},
        {"/a/b/..", "/a/"},
        {"/a/.", "/a/"},
        {"/..", "/"},
        {"/a//../b", "/a/b"},
        {"/a/.../..b", "/a/.../..b"},
        {"/%7e%2f%c3\xa9", "/~%2F%C3%A9"},
    };
    char found[TEXT_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        cr_assert(path_normalise(pairs[i][0], strlen(pairs[i][0]), found));
        cr_assert_str_eq(found, pairs[i][1]);
    }
}
