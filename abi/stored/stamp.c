#include <string.h>
#include <xxhash.h>

#include "abi/stored/changes.h"

/*
 * A file's stamp has its ctime apart, and leaves it out while the file has several names: removing
 * one of them changes the ctime of the others, which are no less the same.
 */
#define STAMP_OF_FILE     ((file_stamp)1 << 63)
#define STAMP_OF_CONTENTS ((file_stamp)1 << 62)
#define STAMP_CTIME       (((file_stamp)1 << 24) - 1)

file_stamp stamp_of_directory(mode_t mode)
{
    return S_IFDIR | (mode & (ACCESSPERMS | S_ISVTX));
}

file_stamp stamp_of_contents(uint64_t hash)
{
    return STAMP_OF_CONTENTS | (hash & (STAMP_OF_CONTENTS - 1));
}

bool stamp_is_of_contents(file_stamp seen)
{
    return (seen & (STAMP_OF_FILE | STAMP_OF_CONTENTS)) == STAMP_OF_CONTENTS;
}

file_stamp stamp_of(const struct stat *st)
{
    if (S_ISDIR(st->st_mode))
        return stamp_of_directory(st->st_mode);

    uint64_t facts[] = {st->st_ino, st->st_mode, st->st_size, st->st_mtim.tv_sec,
                        st->st_mtim.tv_nsec};
    file_stamp ctime = st->st_nlink > 1 ? 0 : XXH3_64bits(&st->st_ctim, sizeof st->st_ctim) | 1;

    return STAMP_OF_FILE | (XXH3_64bits(facts, sizeof facts) & ~STAMP_CTIME) |
           (ctime & STAMP_CTIME);
}

bool stamp_matches_moved(file_stamp seen, file_stamp now)
{
    return (seen & STAMP_OF_FILE) && (seen ^ now) <= STAMP_CTIME;
}

bool stamp_matches(file_stamp seen, file_stamp now)
{
    bool linked = !(seen & STAMP_CTIME) || !(now & STAMP_CTIME);

    return seen == now || (linked && stamp_matches_moved(seen, now));
}

bool change_set_is_readable(const char *bytes, size_t len)
{
    size_t version = strlen(CHANGE_SET_NAME);

    return len > version && memcmp(bytes, CHANGE_SET_NAME, version) == 0 && bytes[version] >= 1 &&
           bytes[version] <= CHANGE_SET_MAGIC[version];
}
