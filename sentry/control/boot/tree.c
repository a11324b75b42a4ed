/* Builds the guest's tree from the warden's list of entries. */
#include <errno.h>
#include <string.h>

#include "abi/secrets/names.h"
#include "base/heap.h"
#include "netstack-shim/netstack.h"
#include "netstack-shim/unix/unix.h"
#include "sentry/control/boot/boot.h"
#include "sentry/proc/proc.h"
#include "sentry/trust/trust.h"
#include "sentry/writeback/changes.h"
#include "vfs/dev/devices.h"
#include "vfs/hidden/secrecy.h"
#include "vfs/host/stacked.h"
#include "vfs/tree/tree.h"

static struct secrets secrets;

static struct globs read_globs(const struct launch *launch, struct launch_list list)
{
    const char **items = list.count ? heap_alloc_array(list.count, sizeof *items) : NULL;
    const char *text = launch_text(launch, list.first);

    boot_check(items || !list.count ? 0 : -ENOMEM, "read --hide and --show", "");
    for (size_t i = 0; items && i < list.count; i++, text += strlen(text) + 1)
        items[i] = text;
    return (struct globs){items, list.count};
}

static int add_host(const struct launch *launch, const char *path, const struct launch_entry *entry)
{
    struct host_mount host = {
        .fd = entry->fd,
        .read_only = entry->read_only,
        .public_only = entry->public_only,
        .stacked = entry->stacked,
        .is_copy = entry->is_copy,
        .host_uid = entry->host_uid,
        .uid = entry->uid,
        .host_gid = entry->host_gid,
        .gid = entry->gid,
        .secrets = entry->guarded || entry->system ? &secrets : NULL,
        .system = entry->system,
        .is_home = entry->is_home,
        .host_path = launch_text(launch, entry->text),
        .guest_path = path,
    };
    return entry->graft ? tree_add_graft(path, &host) : mount_host(path, &host);
}

static int add_memory(const char *path, const struct launch_entry *entry)
{
    if (entry->stacked) /* the packs, over nothing */
        return mount_host(path,
                          &(struct host_mount){.fd = -1,
                                               .read_only = entry->read_only,
                                               .stacked = true,
                                               .secrets = secrets.hide.count ? &secrets : NULL,
                                               .system = true,
                                               .host_path = path,
                                               .guest_path = path});

    int error = mount_memory(path, entry->mode, entry->size);
    return error || !entry->read_only ? error : mount_make_read_only(path);
}

static int add_entry(const struct launch *launch, const struct launch_entry *entry)
{
    const char *path = launch_text(launch, entry->path), *text = launch_text(launch, entry->text);

    switch (entry->kind) {
    case ENTRY_HOST:
        return add_host(launch, path, entry);
    case ENTRY_MEMORY:
        return add_memory(path, entry);
    case ENTRY_DIRECTORY:
        return entry->replaces ? tree_replace_directory(path, entry->mode)
                               : tree_add_directory(path, entry->mode, entry->uid, entry->gid);
    case ENTRY_SYMLINK:
        return tree_add_symlink(path, text);
    case ENTRY_TEXT:
        return tree_add_file(path, entry->mode ?: 0644, text, entry->size ?: strlen(text));
    case ENTRY_PACK:
        return 0;
    }
    return -EINVAL;
}

static void add_made_text(const char *path, struct text *text)
{
    boot_check(text->failed ? -ENOMEM : tree_add_text(path, text->data), "set up ", path);
    text_release(text);
}

/* What every root gets, whatever it holds of its own. */
static void furnish_root(const struct launch *launch)
{
    const char *hostname = launch_text(launch, launch->hostname);
    struct text hosts = {0}, resolver = {0}, name = {0};

    boot_check(devices_mount(), "set up ", "/dev");
    boot_check(proc_mount(), "set up ", "/proc");
    if (launch->ssh_agent)
        boot_check(ssh_agent_listen(), "set up ", "the SSH agent's socket");
    if (launch->container.len) /* the rest is its engine's business */
        return;
    netstack_hosts(&hosts, hostname);
    add_made_text("/etc/hosts", &hosts);
    netstack_resolv_conf(&resolver);
    add_made_text("/etc/resolv.conf", &resolver);
    text_printf(&name, "%s\n", hostname);
    add_made_text("/etc/hostname", &name);
}

/* The mount that the entry has just made, or the root's. */
static void track(const struct launch *launch, uint32_t number)
{
    const struct mount *mount =
        number ? container_of(all_mounts.prev, struct mount, link) : mount_root().mount;

    if (launch->entries[number].keeping == KEEP_NOTHING)
        return;
    boot_check(
        changes_track(mount->root, number, launch->entries[number].keeping, !launch->argv.count),
        "track changes", "");
}

void boot_build_tree(const struct launch *launch)
{
    for (uint32_t i = 0; i < launch->entry_count; i++)
        if (launch->entries[i].kind == ENTRY_PACK)
            boot_check(stacked_push(launch->entries[i].fd), "open a cached image or layer", "");
    secrets = (struct secrets){read_globs(launch, launch->hide), read_globs(launch, launch->show)};

    uint32_t last_of_root = launch->entry_count > 1 && launch->entries[1].is_copy;

    for (uint32_t i = 0; i < launch->entry_count; i++) {
        const struct launch_entry *entry = &launch->entries[i];

        boot_check(add_entry(launch, entry), "set up ", launch_text(launch, entry->path));
        if (i == last_of_root) /* now, so that the user can mount over any of it */
            furnish_root(launch);
        else if (i)
            track(launch, i);
    }
    secrecy_settle();
    if (*launch_text(launch, launch->trusted))
        boot_check(trust_start(launch_text(launch, launch->trusted),
                               launch_text(launch, launch->spare_roots)),
                   "set up its trust store", "");
    track(launch, 0); /* last, since its furniture is no change */
}
