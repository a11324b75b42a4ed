#include "cmd/plan/view/images.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "abi/stored/pack_seal.h"
#include "base/host/message.h"
#include "base/host/resolve.h"
#include "cmd/plan/view/source.h"
#include "warden/services/services.h"

#define LINKS_MAX 40

static struct stack stack;
static int directories[STACK_MAX];
static const struct pack *image;

static struct plan *plan;

static int push(const char *kind, const char *path)
{
    plan->packs[stack.count] = (struct pack_source){.kind = kind, .path = path};

    int directory = source_open_pack(&plan->packs[stack.count], &stack.packs[stack.count]);

    if (directory < 0)
        return directory;
    directories[stack.count++] = directory;
    plan->pack_count = stack.count;
    return 0;
}

static void add_settings(struct words *words, enum pack_setting setting)
{
    for (const char *word = NULL; image && (word = pack_setting(image, setting, word));)
        words_add(words, word);
}

/* As in Docker: arguments replace Cmd, and --entrypoint replaces Entrypoint and drops Cmd. */
static int choose_command(struct options *options)
{
    struct words command = {0};

    if (!options->entrypoint)
        add_settings(&command, PACK_ENTRYPOINT);
    else if (*options->entrypoint)
        words_add(&command, options->entrypoint);
    if (!options->entrypoint && !options->command[0])
        add_settings(&command, PACK_COMMAND);
    for (char **word = options->command; *word; word++)
        words_add(&command, *word);
    words_add(&command, NULL);
    options->command = (char **)command.items;
    return command.items[0] ? 0 : complain(-EINVAL, "there is no command to run; name a program");
}

int images_open(struct options *options, struct plan *planned)
{
    plan = planned;
    if (options->image && options->rootfs)
        return complain(-EINVAL, "--image and --rootfs each name the root; give one of them");
    if (options->layers.count >= STACK_MAX)
        return complain(-E2BIG, "at most %d layers can be stacked with --layer", STACK_MAX - 1);

    int error = options->image ? push("image", options->image) : 0;

    for (size_t i = 0; !error && i < options->layers.count; i++)
        error = push("layer", options->layers.items[i]);
    if (error)
        return error;
    if (options->image) {
        const char *workdir = pack_setting(image = &stack.packs[0], PACK_WORKDIR, NULL);

        options->user = options->user ?: pack_setting(image, PACK_USER, NULL) ?: "0";
        if (workdir && !options->workspace)
            options->workdir = path_clean(path_clean("/", workdir), options->workdir ?: ".");
    }
    if (options->name) /* `cordon start`, which runs nothing until it is asked */
        return 0;
    return image || options->entrypoint ? choose_command(options) : 0;
}

const char *images_next_variable(const char *previous)
{
    do
        previous = image ? pack_setting(image, PACK_ENV, previous) : NULL;
    while (previous && !strchr(previous, '=')); /* a bare name would pass the caller's value */
    return previous;
}

/* If `path`, which is clean, goes through a link of the packs', where that leads. Or else NULL. */
static const char *follow_link(const char *path)
{
    for (const char *name = path, *end; *name; name = end) {
        end = strchrnul(name + 1, '/');

        struct stack_place place = stack_walk(&stack, word_printf("%.*s", (int)(end - path), path));
        struct stat st;

        if (place.top < 0)
            break;
        stack_stat(&stack, &place, &st);
        if (S_ISLNK(st.st_mode))
            return path_clean(word_printf("%.*s", (int)(name - path), path),
                              word_printf("%s%s", stack_target(&stack, &place), end));
    }
    return NULL;
}

static int open_file(const char *path)
{
    const char *next;

    for (int links = 0; links < LINKS_MAX && (next = follow_link(path)); links++)
        path = next;

    struct stack_place place = stack_walk(&stack, path);

    if (place.top < 0)
        return -1;

    const struct pack *pack = &stack.packs[place.top];
    uint32_t inode = place.inodes[place.top];
    int fd = S_ISREG(pack->inodes[inode].mode) ? pack_open_file(pack, directories[place.top], inode)
                                               : -1;

    if (fd == -EUCLEAN && importer_run(&plan->packs[place.top], -1, "") == 0)
        fd = pack_open_file(pack, directories[place.top], inode);
    return MAX(fd, -1);
}

bool images_decide(const char *path, int *fd)
{
    struct stack_place place = stack_walk(&stack, path);
    bool decided = place.top >= 0 || place.hides_base;

    if (decided && fd)
        *fd = open_file(path);
    return decided;
}

static bool is_hidden(const struct view_entry *entry)
{
    bool merges = entry->is_directory || entry->launch.kind == ENTRY_DIRECTORY;

    return merges ? stack_walk(&stack, entry->path).hides_base : images_decide(entry->path, NULL);
}

void images_cover_root(struct view *view)
{
    size_t kept = 0;

    if (!stack.count)
        return;
    for (size_t i = 0; i < view->count; i++) {
        struct view_entry *entry = &view->entries[i];

        entry->launch.stacked = true;
        if (i == 0 || !is_hidden(entry))
            view->entries[kept++] = *entry;
        else if (entry_has_fd(&entry->launch))
            close(entry->launch.fd);
    }
    view->count = kept;
}

void images_add_packs(struct view *view)
{
    for (unsigned i = 0; i < stack.count; i++) {
        struct view_entry *entry = view_add(view, ENTRY_PACK, "pack"); /* at no path of its own */

        entry->launch.fd = directories[i];
        entry->launch.public_only = true; /* reading it takes no capability */
        entry->is_directory = true;
        entry->host_path = realpath(word_printf("/proc/self/fd/%d", directories[i]), NULL) ?: "";
    }
}
