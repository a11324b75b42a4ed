#include "helpers/net/claims.h"

#include "abi/net/rule.h"

bool claims_add(struct claims *claims, const char *text, size_t len)
{
    char *out = claims->names[claims->count++];
    struct in6_addr ip;

    if (!ip_parse(text, len, &ip))
        return name_normalise(text, len, out);
    memcpy(out, text, len);
    out[len] = '\0';
    return true;
}
