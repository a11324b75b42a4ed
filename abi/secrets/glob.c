#include "abi/secrets/glob.h"

#include <assert.h>
#include <fnmatch.h>
#include <limits.h>

#include "abi/secrets/span.h"

/* Takes the last component off `path`, passing over "." and spare slashes. Empty if it has none. */
static struct span take_last(struct span *path)
{
    while (span_len(*path)) {
        const char *slash = memrchr(path->start, '/', span_len(*path));
        struct span last = {slash ? slash + 1 : path->start, path->end};

        path->end = slash ?: path->start;
        if (span_len(last) > 1 || (span_len(last) && *last.start != '.'))
            return last;
    }
    return *path;
}

static const char *terminated(struct span span, char buffer[NAME_MAX + 1])
{
    *(char *)mempcpy(buffer, span.start, MIN(span_len(span), NAME_MAX)) = '\0';
    return buffer;
}

static bool is_literal(char letter)
{
    return letter != '*' && letter != '?' && letter != '[' && letter != ']' && letter != '\\';
}

static bool match_name(struct span glob, struct span name)
{
    char glob_text[NAME_MAX + 1], name_text[NAME_MAX + 1];
    char first = *glob.start;

    /* Every name that the guest looks up comes here, and nearly all stop at their first letter. */
    if (!span_len(name) || (is_literal(first) && (first | ' ') != (*name.start | ' ')))
        return false;
    return fnmatch(terminated(glob, glob_text), terminated(name, name_text), FNM_CASEFOLD) == 0;
}

/* Backwards. After a mismatch, the latest `**` takes one more component. */
static bool match_tail(struct span glob, struct span path, bool whole)
{
    struct span retry_glob = {0}, retry_path = {0};

    for (;;) {
        struct span part = take_last(&glob);

        if (span_len(part) == 2 && memcmp(part.start, "**", 2) == 0) {
            retry_glob = glob;
            retry_path = path;
            continue;
        }

        struct span name = take_last(&path);

        if (!span_len(part) && (!whole || !span_len(name)))
            return true;
        if (span_len(part) && match_name(part, name))
            continue;
        if (!span_len(take_last(&retry_path)))
            return false;
        glob = retry_glob;
        path = retry_path;
    }
}

static bool match(struct span glob, const struct shared_path *path)
{
    struct span whole = {path->text, path->text + path->len};

    if (*glob.start != '/')
        return span_len(glob) && match_tail(glob, whole, false);

    struct span inside = {path->text + path->root_len, whole.end};
    size_t len = strlen(path->guest_root);

    return match_tail(glob, whole, true) || match_tail(glob, inside, true) ||
           (span_len(glob) > len && memcmp(glob.start, path->guest_root, len) == 0 &&
            glob.start[len] == '/' &&
            match_tail((struct span){glob.start + len, glob.end}, inside, true));
}

bool globs_match(struct globs globs, const struct shared_path *path)
{
    for (size_t i = 0; i < globs.count; i++)
        if (match((struct span){globs.items[i], strchr(globs.items[i], '\0')}, path))
            return true;
    return false;
}

bool globs_pass_through(struct globs globs, const struct shared_path *path)
{
    for (size_t i = 0; i < globs.count; i++)
        for (const char *slash = globs.items[i]; *slash && (slash = strchr(slash + 1, '/'));)
            if (slash[1] && match((struct span){globs.items[i], slash}, path))
                return true;
    return false;
}

bool shared_path_descend(struct shared_path *path)
{
    if (!path->text[path->len])
        return false;
    path->len = strchrnul(path->text + path->len + 1, '/') - path->text;
    return true;
}

/* The first, the last and the one before it. */
static const char *letter_at(struct span name, size_t place)
{
    return place && place <= span_len(name) ? name.end - place : name.start;
}

/* The same in either case. */
static size_t letter_class(char letter)
{
    return letter & 31;
}

void glob_index_add(struct glob_index *index, struct globs globs, uint8_t value)
{
    assert(index->count + globs.count <= GLOB_INDEX_MAX);
    for (size_t i = 0; i < globs.count; i++, index->count++) {
        struct span glob = {globs.items[i], strchr(globs.items[i], '\0')}, name = take_last(&glob);

        index->globs[index->count] = globs.items[i];
        index->values[index->count] = value;
        for (size_t place = 0; place < ARRAY_SIZE(index->places); place++) {
            char letter = *letter_at(name, place);
            bool is_fixed = is_literal(letter) && (!place || is_literal(name.end[-1]));
            struct glob_set *set = is_fixed ? &index->places[place].by_letter[letter_class(letter)]
                                            : &index->places[place].any;

            set->bits[index->count / 64] |= (uint64_t)1 << index->count % 64;
        }
    }
}

uint8_t glob_index_match(const struct glob_index *index, const struct shared_path *path)
{
    struct span rest = {path->text, path->text + path->len}, name = take_last(&rest);

    for (size_t word = 0; span_len(name) && word * 64 < index->count; word++) {
        uint64_t bits = UINT64_MAX;

        for (size_t place = 0; place < ARRAY_SIZE(index->places); place++)
            bits &=
                index->places[place].any.bits[word] |
                index->places[place].by_letter[letter_class(*letter_at(name, place))].bits[word];
        for (; bits; bits &= bits - 1) {
            size_t i = word * 64 + __builtin_ctzll(bits);

            if (globs_match((struct globs){&index->globs[i], 1}, path))
                return index->values[i];
        }
    }
    return 0;
}
