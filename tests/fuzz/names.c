/*
 * The server names in a TLS or HTTP opening. The warden stops looking once a verdict is complete,
 * so no later byte may change the names; and a name is shown to the user, so it must be plain.
 */
#include "abi/net/rule.h"
#include "helpers/net/opening.h"
#include "tests/fuzz/fuzz.h"

static bool is_name_or_address(const char *claim)
{
    char normal[HOST_NAME_BYTES];
    struct in6_addr ip;
    size_t len = strlen(claim);
    return ip_parse(claim, len, &ip) ||
           (name_normalise(claim, len, normal) && !strcmp(normal, claim));
}

/* From a copy of just that length, so that the sanitizer sees a read past it. */
static enum opening_kind parse(const uint8_t *data, size_t len, bool last, struct claims *claims)
{
    void *copy = memcpy(malloc(len), data, len);
    enum opening_kind kind = opening_parse(copy, len, last, claims);
    free(copy);
    for (size_t i = 0; kind == OPENING_COMPLETE && i < claims->count; i++)
        REQUIRE(is_name_or_address(claims->names[i]));
    return kind;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    struct cursor input = cursor_over(data, len);
    size_t cut = cursor_be(&input, 2);
    len = MIN(cursor_left(&input), OPENING_MAX);
    data = cursor_take(&input, len);
    if (!len)
        return 0;

    struct claims early, whole;
    enum opening_kind kind = parse(data, len, true, &whole);
    REQUIRE(kind == OPENING_COMPLETE || kind == OPENING_MALFORMED);
    if (parse(data, 1 + cut % len, false, &early) != OPENING_COMPLETE)
        return 0;
    REQUIRE(kind == OPENING_COMPLETE && early.count == whole.count);
    for (size_t i = 0; i < whole.count; i++)
        REQUIRE(!strcmp(early.names[i], whole.names[i]));
    return 0;
}
