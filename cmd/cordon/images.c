/* `cordon images`: lists and prunes the store. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>

#include "abi/stored/pack_seal.h"
#include "abi/stored/pack_store.h"
#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/status.h"
#include "base/host/words.h"
#include "cmd/commands.h"

#define SHORT_ID 12
#define ROW      "%-12.12s  %-7s  %7s  %-16s  %s\n"

static const char usage[] =
    "usage: cordon images [ls]\n"
    "       cordon images prune [ID...]\n\n"
    "Lists the cached images and layers, or removes them: those named, or all that are not in use.";

static void list_pack(int store, const char *id)
{
    AUTO_CLOSE int directory = store_lock(store, id, LOCK_SH | LOCK_NB);
    struct pack pack;
    struct stat st;
    char used[32];

    if (directory < 0)
        return;

    int error = fstat(directory, &st) ? -EIO : pack_map_checked(&pack, directory);

    if (error == -ENOENT)
        return;
    if (error && error != -ENOKEY) {
        printf(ROW, id, "damaged", "", "", "");
        return;
    }

    const char *image = pack_setting(&pack, PACK_IMAGE_NAME, NULL);
    const char *name = image ?: pack_setting(&pack, PACK_LAYER_NAME, NULL) ?: "";

    if (!strftime(used, sizeof used, "%F %R", localtime(&st.st_mtime) ?: &(struct tm){0}))
        used[0] = '\0';
    printf(ROW, id, image ? "image" : "layer", show_size(pack.header->bytes), used,
           word_printable(name));
}

/* False if it is still there. */
static bool prune_pack(int store, const char *id)
{
    AUTO_CLOSE int directory = store_lock(store, id, LOCK_EX | LOCK_NB);
    int error = directory < 0 ? directory : store_remove(store, id, directory);

    if (!error)
        printf("removed %.*s\n", SHORT_ID, id);
    else if (error == -EWOULDBLOCK)
        complain(error, "%.*s is in use, and stays", SHORT_ID, id);
    else if (error != -ENOENT)
        complain_errno(error, "cannot remove %.*s", SHORT_ID, id);
    return !error || error == -ENOENT;
}

static const char *find_id(const struct words *ids, const char *prefix)
{
    const char *found = NULL;
    size_t matches = 0;

    for (size_t i = 0; *prefix && i < ids->count; i++) {
        if (strncasecmp(ids->items[i], prefix, strlen(prefix)) == 0) {
            found = ids->items[i];
            matches++;
        }
    }
    if (matches != 1)
        complain(0, "%s id begins with '%s'; see cordon images", matches ? "more than one" : "no",
                 prefix);
    return matches == 1 ? found : NULL;
}

static int prune(int store, char **prefixes)
{
    struct words ids = store_list(store);
    int status = 0;

    for (size_t i = 0; !*prefixes && i < ids.count; i++)
        prune_pack(store, ids.items[i]);
    for (; *prefixes; prefixes++) {
        const char *id = find_id(&ids, *prefixes);

        if (!id || !prune_pack(store, id))
            status = STATUS_FAILED;
    }
    store_sweep(store);
    return status;
}

int command_images(char **words)
{
    bool pruning = word_among(words[0], "prune");

    for (char **word = words; *word; word++)
        if (word_among(*word, "--help", "-h"))
            return puts(usage) < 0;
    if (!pruning && words[0] && (!word_among(words[0], "ls") || words[1]))
        return complain(STATUS_FAILED, "images takes ls or prune; see cordon images --help");

    int store = store_open();

    if (store < 0)
        return STATUS_FAILED;
    if (pruning)
        return prune(store, words + 1);

    struct words ids = store_list(store);

    printf(ROW, "ID", "KIND", "SIZE", "LAST USED", "NAME");
    for (size_t i = 0; i < ids.count; i++)
        list_pack(store, ids.items[i]);
    return 0;
}
