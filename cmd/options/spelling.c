#include "cmd/options/spelling.h"

#include <ctype.h>
#include <string.h>

#include "base/compiler.h"

#define LETTERS_MAX 32 /* no name is longer */

/* Letters added, dropped, changed or swapped, whatever their case. */
static unsigned edit_distance(const char *a, const char *b)
{
    unsigned cost[LETTERS_MAX + 1][LETTERS_MAX + 1] = {0};
    size_t a_len = strnlen(a, LETTERS_MAX), b_len = strnlen(b, LETTERS_MAX);

    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            bool differ = tolower((unsigned char)a[i - 1]) != b[j - 1];
            unsigned least = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            least = MIN(least, cost[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = MIN(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    }
    return cost[a_len][b_len];
}

void spelling_consider(struct spelling *spelling, const char *name)
{
    unsigned distance = 2 * edit_distance(spelling->typed, name);

    /* "mem" and "environment" are nearer to their options than any count of letters shows. */
    if (strcasestr(name, spelling->typed) || strcasestr(spelling->typed, name))
        distance = MIN(distance, 3);
    if (!spelling->nearest || distance < spelling->distance) {
        spelling->nearest = name;
        spelling->distance = distance;
    }
}
