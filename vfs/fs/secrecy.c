#include "vfs/fs/secrecy.h"

#include <string.h>

#include "base/warden_link.h"
#include "vfs/fs/ledger.h"

static void judge_secrecy(struct dentry *entry, const struct host_mount *mount)
{
    struct node *node = dentry_node(entry);
    const struct node *dir = dentry_node(entry->parent);
    bool is_directory = S_ISDIR(node->inode.mode);
    char buffer[2 * PATH_MAX];
    size_t root_len = strlen(mount->host_path);
    char *text = ledger_origin(entry, buffer + PATH_MAX);

    /* What lies too deep to be judged is hidden. */
    if (!text) {
        node->secrecy = SECRECY_HIDDEN;
        node->secret = true;
        return;
    }
    text = memcpy(text - root_len, mount->host_path, root_len);

    struct shared_path path = {text, strlen(text), root_len, mount->guest_path};

    node->secrecy = secrecy_of(mount->secrets, dir->secrecy, &path, is_directory);
    if (node->secrecy == SECRECY_HIDDEN)
        node->secret |= !is_directory || !secrets_lead_through(mount->secrets, &path);
}

void secrecy_admit(struct dentry *entry)
{
    struct node *node = dentry_node(entry);
    const struct layer *layer = node_layer(node);

    if (layer->host.secrets)
        judge_secrecy(entry, &layer->host);
    node->inode.withheld |= node->secret;
}

void secrecy_explain(const struct dentry *entry)
{
    struct node *node = dentry_node(entry);

    if (!node || !node->secret || node->explained)
        return;
    node->explained = true;
    warden_notice("%s is hidden from the sandbox; --show would let it be read",
                  node->host ? node->host->name : entry->name);
}
