#include "helpers/http/exchange/range.h"

#include <stdio.h>
#include <stdlib.h>

#include "helpers/http/secrets/scrub.h"

#define DIGITS_MAX 18
#define UNKNOWN    ((uint64_t)INT64_MAX)

/* Takes `before`, and then any digits. UNKNOWN if there are none. `*text` is NULL on failure. */
static uint64_t take_number(const char **text, const char *before)
{
    const char *digits =
        *text && strncasecmp(*text, before, strlen(before)) == 0 ? *text + strlen(before) : NULL;
    size_t len = digits ? strspn(digits, "0123456789") : 0;

    *text = digits && len <= DIGITS_MAX ? digits + len : NULL;
    return *text && len ? strtoull(digits, NULL, 10) : UNKNOWN;
}

void range_widen(struct range *range, struct head *request)
{
    const char *name = head_get(request, "x-ms-range") ? "x-ms-range" : "range";
    const char *text = head_get(request, name);
    uint64_t margin = scrub_reach();
    char wider[64];

    if (text && (strcasestr(text, "bytes") || head_count(request, name) > 1)) {
        uint64_t first = take_number(&text, "bytes="), last = take_number(&text, "-");

        *range = first == UNKNOWN ? (struct range){.last = UNKNOWN, .suffix = last}
                                  : (struct range){.first = first, .last = last};
        range->is_widened =
            text && !*text && (first == UNKNOWN ? last && last != UNKNOWN : first <= last);
        if (range->suffix)
            sprintf(wider, "bytes=-%lu", last + margin);
        else if (last == UNKNOWN)
            sprintf(wider, "bytes=%lu-", first - MIN(first, margin));
        else
            sprintf(wider, "bytes=%lu-%lu", first - MIN(first, margin), last + margin);
        head_set(request, "range", NULL);
        head_set(request, name, range->is_widened ? wider : NULL);
    } else {
        range->is_foreign = text;
    }
    head_set(request, "request-range", NULL);
}

/* The guest's range begins past the end, which the wider one did not. */
static void refuse_range(struct message *response, uint64_t total)
{
    char text[64];

    sprintf(text, "bytes */%lu", total);
    head_set(&response->head, ":status", "416");
    head_set(&response->head, "content-range", text);
    response->body.first = response->body.end = UNKNOWN;
}

bool range_narrow(const struct range *range, struct message *response)
{
    const char *text = head_get(&response->head, "content-range");

    if (!range->is_widened)
        return text ? !strcasestr(text, "bytes") : !range->is_foreign;

    uint64_t start = take_number(&text, "bytes "), stop = take_number(&text, "-");
    uint64_t total = take_number(&text, "/"), margin = scrub_reach();
    uint64_t first = range->suffix ? total - MIN(total, range->suffix) : range->first;
    char line[96];

    if (!text || start > stop || stop >= total || (start && first < start + margin))
        return false;

    /* A server may send less than it was asked for. */
    uint64_t end =
        MIN(range->last + 1, stop + 1 == total ? total : stop + 1 - MIN(stop + 1, margin));

    if (first >= total) {
        refuse_range(response, total);
        end = first;
    } else if (first < end) {
        int len = sprintf(line, "bytes %lu-%lu/", first, end - 1);

        total == UNKNOWN ? sprintf(line + len, "*") : sprintf(line + len, "%lu", total);
        head_set(&response->head, "content-range", line);
        response->body.first = first - start;
        response->body.end = end - start;
    } else {
        return false;
    }
    sprintf(line, "%lu", end - first);
    if (head_get(&response->head, "content-length"))
        head_set(&response->head, "content-length", line);
    return true;
}
