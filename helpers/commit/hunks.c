#include "helpers/commit/hunks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define CONTEXT 3
/* The search keeps this many rounds, each one edit further, and then starts over from its best. */
#define ROUNDS 256
/* Lines compared, for each line of the two texts. */
#define WORK_PER_LINE 1024

struct line {
    const char *text;
    uint32_t len; /* with its newline, if it has one */
    bool changed;
};

struct lines {
    struct line *items;
    int count;
};

struct search {
    struct lines old, new;
    int x, y; /* the lines before these are settled */
    int64_t work_left;
    /* By round, and by diagonal (old lines less new lines): how many old lines are passed, or -1.
     */
    int reach[ROUNDS + 1][2 * ROUNDS + 3];
};

static bool split(const char *text, struct lines *lines)
{
    size_t count = 1;

    for (const char *at = text; (at = strchr(at, '\n')); at++)
        count++;
    lines->items = calloc(count, sizeof *lines->items);
    for (const char *end; lines->items && *text; text = end) {
        end = strchrnul(text, '\n');
        end += *end == '\n';
        lines->items[lines->count++] = (struct line){text, end - text, false};
    }
    return lines->items;
}

static int *reach(struct search *search, int round, int diagonal)
{
    return &search->reach[round][diagonal + ROUNDS + 1];
}

static bool fits(const struct search *search, int x, int diagonal)
{
    return search->x + x <= search->old.count && search->y + x - diagonal <= search->new.count;
}

/* Where a diagonal is entered in a round, or -1; and whether by adding a line or removing one. */
static int enter(struct search *search, int round, int diagonal, bool *adds)
{
    int added = diagonal < round ? *reach(search, round - 1, diagonal + 1) : -1;
    int removed = diagonal > -round ? *reach(search, round - 1, diagonal - 1) : -1;

    added = added >= 0 && fits(search, added, diagonal) ? added : -1;
    removed = removed >= 0 && fits(search, removed + 1, diagonal) ? removed + 1 : -1;
    *adds = added >= removed;
    return MAX(added, removed);
}

static int slide(struct search *search, int x, int diagonal)
{
    for (; search->work_left--, x >= 0 && fits(search, x + 1, diagonal); x++) {
        const struct line *a = &search->old.items[search->x + x];
        const struct line *b = &search->new.items[search->y + x - diagonal];

        search->work_left -= a->len == b->len ? a->len / 64 : 0;
        if (a->len != b->len || memcmp(a->text, b->text, a->len) != 0)
            break;
    }
    return x;
}

/* Marks the edits on the way to a point, and settles all before it. */
static void settle(struct search *search, int round, int diagonal)
{
    int passed = *reach(search, round, diagonal), new_passed = passed - diagonal;

    for (bool adds; round > 0; round--, diagonal += adds ? 1 : -1) {
        int x = enter(search, round, diagonal, &adds);

        if (adds)
            search->new.items[search->y + x - diagonal - 1].changed = true;
        else
            search->old.items[search->x + x - 1].changed = true;
    }
    search->x += passed;
    search->y += new_passed;
}

static void search_once(struct search *search)
{
    int left = search->old.count - search->x + search->new.count - search->y;

    for (int round = 0;; round++) {
        int best = 0, most = -1;
        bool adds;

        for (int diagonal = -round; diagonal <= round; diagonal += 2) {
            int x = slide(search, round ? enter(search, round, diagonal, &adds) : 0, diagonal);

            *reach(search, round, diagonal) = x;
            if (x >= 0 && 2 * x - diagonal > most) {
                most = 2 * x - diagonal;
                best = diagonal;
            }
        }
        if (most == left || round == ROUNDS) {
            settle(search, round, best);
            return;
        }
    }
}

static void mark_changes(struct search *search)
{
    search->work_left = (int64_t)WORK_PER_LINE * (search->old.count + search->new.count);
    while (search->x < search->old.count && search->y < search->new.count && search->work_left > 0)
        search_once(search);
    while (search->x < search->old.count)
        search->old.items[search->x++].changed = true;
    while (search->y < search->new.count)
        search->new.items[search->y++].changed = true;
}

static bool is_changed(struct lines lines, int at)
{
    return at < lines.count && lines.items[at].changed;
}

static void print_line(FILE *out, char mark, const struct line *line)
{
    (void)fputc(mark, out);
    (void)fwrite(line->text, line->len, 1, out);
    if (line->text[line->len - 1] != '\n')
        (void)fputs("\n\\ No newline at end of file\n", out);
}

static void print_range(FILE *out, const char *before, int start, int end)
{
    (void)fprintf(out, "%s%d", before, start + (end > start));
    if (end - start != 1)
        (void)fprintf(out, ",%d", end - start);
}

static void print_hunk(FILE *out, const struct search *search, int x, int y, int x_end, int y_end)
{
    print_range(out, "@@ -", x, x_end);
    print_range(out, " +", y, y_end);
    (void)fputs(" @@\n", out);
    while (x < x_end || y < y_end) {
        if (is_changed(search->old, x)) {
            print_line(out, '-', &search->old.items[x++]);
        } else if (is_changed(search->new, y)) {
            print_line(out, '+', &search->new.items[y++]);
        } else {
            print_line(out, ' ', &search->old.items[x++]);
            y++;
        }
    }
}

static void print_hunks(FILE *out, const struct search *search)
{
    int x = 0, y = 0, x_start = -1, y_start = 0, common = 0;

    while (x < search->old.count || y < search->new.count) {
        if (is_changed(search->old, x) || is_changed(search->new, y)) {
            if (x_start < 0) {
                x_start = x - MIN(common, CONTEXT);
                y_start = y - MIN(common, CONTEXT);
            }
            ++*(is_changed(search->old, x) ? &x : &y);
            common = 0;
            continue;
        }
        x++, y++, common++;
        if (x_start >= 0 && common > 2 * CONTEXT) {
            print_hunk(out, search, x_start, y_start, x - common + CONTEXT, y - common + CONTEXT);
            x_start = -1;
        }
    }
    if (x_start >= 0)
        print_hunk(out, search, x_start, y_start, x - MAX(common - CONTEXT, 0),
                   y - MAX(common - CONTEXT, 0));
}

int hunks_write(FILE *out, const char *old, const char *new)
{
    static struct search search;

    search.old = search.new = (struct lines){0};
    search.x = search.y = 0;

    bool ready = split(old, &search.old) && split(new, &search.new);

    if (ready) {
        mark_changes(&search);
        print_hunks(out, &search);
    }
    free(search.old.items);
    free(search.new.items);
    return ready ? 0 : -ENOMEM;
}
