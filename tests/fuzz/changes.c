/*
 * A change set. One that is accepted has only clean paths, in order, and can be written out and
 * read again. Its bytes also serve as two texts to compare.
 */
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "abi/stored/change_set.h"
#include "helpers/commit/hunks.h"
#include "tests/fuzz/world.h"

static void check_change(const struct change_set *set, const struct change *change)
{
    char bounded[PATH_MAX + 2], target[PATH_MAX];

    snprintf(bounded, sizeof bounded, "/%s/", change->path);
    REQUIRE(!strstr(bounded, "/../") && !strstr(bounded, "/./"));
    REQUIRE(!*change->path || !strstr(bounded, "//"));
    REQUIRE(change_set_find(set, change->path) == change);
    if (!change->file)
        return;
    for (struct piece piece = {0}; record_next_piece(change->file, &piece);)
        REQUIRE(piece.offset + piece.len <= change->file->head.size &&
                piece.bytes + piece.len <= (char *)set->bytes + set->size);
    if (S_ISLNK(change_new_type(change)))
        REQUIRE(strlen(record_target(change->file, target)) == change->file->head.size);
}

static void check_set(const uint8_t *data, size_t len)
{
    AUTO_SET struct change_set set = {0};
    AUTO_SET struct change_set again = {0};
    int fd = memfd_create("set", 0), copy = memfd_create("copy", 0);

    REQUIRE(write(fd, data, len) == (ssize_t)len);
    if (change_set_load(&set, fd) == 0) {
        changes_for_each(change, &set)
            check_change(&set, change);
        REQUIRE(change_set_write(&set, ~0U, NULL, NULL, copy) == 0);
        REQUIRE(change_set_load(&again, copy) == 0 && again.count <= set.count);
    }
    close(fd);
    close(copy);
}

static void compare_halves(const uint8_t *data, size_t len)
{
    char *old = strndup((const char *)data, len / 2);
    char *new = strndup((const char *)data + len / 2, len / 2), *hunks;
    FILE *out = open_memstream(&hunks, &len);

    REQUIRE(hunks_write(out, old, new) == 0 && fclose(out) == 0);
    REQUIRE(!len == !strcmp(old, new));
    free(old);
    free(new);
    free(hunks);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    world_begin();
    check_set(data, len);
    compare_halves(data, len);
    world_end();
    return 0;
}
