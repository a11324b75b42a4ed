/*
 * A change set. One that is accepted has only clean paths, in order, and can be written out and
 * read again. Judged and committed, it changes no decoy.
 */
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "abi/stored/change_set.h"
#include "helpers/commit/guard/guard.h"
#include "helpers/commit/output/review.h"
#include "tests/fuzz/share.h"
#include "tests/fuzz/world.h"

static void check_change(const struct change_set *set, const struct change *change)
{
    char bounded[PATH_MAX + 2];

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
        REQUIRE(strlen(record_target(change->file).text) == change->file->head.size);
}

/* There is no broker, so whatever needs another helper fails. */
static void commit(int fd, bool in_step)
{
    AUTO_SET struct change_set set = {0};
    AUTO_TEXT struct text list = {0};
    static struct share share;
    struct kept journal = {0};

    share = (struct share){
        .path = share_make(), .guest_path = "/share", .guarded = true, .in_step = in_step};
    REQUIRE(share_open(&share) == 0 && change_set_load(&set, fd) == 0);
    guard_judge(&share, &set);
    review_list(&share, &set, "", &list);
    if (commit_and_tell(&share, &set, "", &journal))
        changes_for_each(change, &set)
            REQUIRE(change->fate != FATE_OPEN);
    share_check();
}

/* The fence would kill for it. */
int __wrap_kill(pid_t pid, int signal)
{
    REQUIRE(signal == 0);
    return 0;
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
        commit(fd, false);
        commit(fd, true);
    }
    close(fd);
    close(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    world_begin();
    check_set(data, len);
    world_forgive_leaks(); /* the words of its messages */
    world_end();
    return 0;
}
