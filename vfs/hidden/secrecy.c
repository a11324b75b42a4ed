#include "vfs/hidden/secrecy.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "abi/secrets/contents.h"
#include "abi/secrets/git_tokens.h"
#include "abi/warden/client.h"
#include "base/call.h"
#include "base/heap.h"
#include "vfs/core/version.h"
#include "vfs/hidden/aliases.h"
#include "vfs/hidden/committed.h"
#include "vfs/overlay/contents.h"

/*
 * A key under an ordinary name that is only found out when it is opened stops `git add -A` or
 * `tar`. So this many of the user's files are read as soon as they are listed or looked up.
 */
#define EARLY_LOOKS 256

struct node_hiding {
    enum secrecy secrecy; /* by its name */
    bool named, explained;
    uint64_t version, aliases; /* of the host's file, and `aliases_found`, when it was vetted */
};

static unsigned early_looks;

/* The versions of host files that the guest wrote, and that would otherwise be hidden. */
static struct hash_table own_files;

/* As much of a file as it takes to judge it. */
struct sample {
    char *bytes;
    size_t len;
};

static void sample_release(struct sample *sample)
{
    heap_free(sample->bytes);
}
#define AUTO_SAMPLE CLEANUP(sample_release)

static int read_start(struct sample *sample, int fd, size_t wanted)
{
    heap_free(sample->bytes);
    sample->bytes = heap_resize(NULL, wanted);

    ssize_t len = sample->bytes ? pread(fd, sample->bytes, wanted, 0) : 0;

    sample->len = MAX(len, 0);
    return len < 0 ? -errno : sample->bytes ? 0 : -ENOMEM;
}

static int sample_read(struct sample *sample, struct host_file *file, enum secrecy by_name)
{
    int fd = host_descriptor(file), error = fd < 0 ? fd : read_start(sample, fd, SECRET_HEAD_BYTES);
    size_t wanted =
        error ? sample->len : contents_wanted(by_name, sample->bytes, sample->len, file->size);

    return wanted == sample->len ? error : read_start(sample, fd, wanted);
}

/* The user chose what an image or a layer holds, so only --hide applies to it. */
static bool is_packed(const struct host_file *file)
{
    return file->place && !file->base_mode;
}

static void tell_warden(enum request_type news, const struct node *node)
{
    struct host_path path;

    if (!is_packed(node->host) && host_path_of(node->host, NULL, &path) == 0)
        warden_tell(news, 0, path.text, path.len);
}

static void conceal(struct node *node)
{
    if (node->secret)
        return;
    inode_outdate_both(&node->inode);
    node->secret = node->inode.withheld = true;
    tell_warden(REQUEST_HIDDEN, node);
}

static void drop_stand_in(struct node *node)
{
    if (node->contents.stands_in)
        contents_shed(node);
}

static int stand_in(struct node *node, char *bytes, size_t size)
{
    struct io from = io_local(bytes, size);

    drop_stand_in(node);
    call_writeback(node, saw, node);
    if (contents_copy_up(node, 0))
        return -ENOMEM;
    node->contents.stands_in = true;
    node->inode.size = 0;
    if (!size || contents_write(node, &from, 0, size) == (long)size)
        return 0;
    drop_stand_in(node);
    return -ENOMEM;
}

/* Even a file that is as committed gets a stand-in: the user may edit it while it is open. */
static int show_committed(struct node *node, struct committed committed)
{
    AUTO_FREE char *bytes = committed.bytes;
    int error = stand_in(node, bytes, committed.size);

    if (error || committed.unchanged)
        return error;
    /* With the host's time, the guest's index would have the host's git overlook the user's edit.
     */
    node->inode.mtime.tv_sec = node->host->mtime.tv_sec - 1;
    tell_warden(REQUEST_HIDDEN, node);
    if (!node->hiding->explained)
        warden_notice("%s is shown as git has committed it; --show would let your edits be read",
                      node->host->name);
    node->hiding->explained = true;
    return 0;
}

/* Nothing needs the tokens in a log, and git must be able to add to it. */
static int hide(struct node *node, enum finding found, struct sample *sample, bool may_park)
{
    struct committed committed = {0};
    int error = found == FOUND_GIT_LOG ? 0 : committed_at(node->host, may_park, &committed);

    if (error || committed.kind == COMMITTED_FILE)
        return error ?: show_committed(node, committed);
    if (found == FOUND_SECRET) {
        conceal(node);
        return 0;
    }
    if (found == FOUND_GIT_CONFIG)
        tell_warden(REQUEST_HIDDEN, node);
    return stand_in(node, sample->bytes, sample->len);
}

/* FOUND_NOTHING also for a file of git's with no tokens. Those that it has are taken out. */
static enum finding search_sample(struct sample *sample, enum secrecy by_name, off_t size)
{
    enum finding found = contents_judge(by_name, sample->bytes, sample->len, size);
    bool is_gits = found == FOUND_GIT_CONFIG || found == FOUND_GIT_LOG;

    return !is_gits || git_tokens_remove(sample->bytes, sample->len, found == FOUND_GIT_CONFIG)
               ? found
               : FOUND_NOTHING;
}

/* Programs and their libraries start no search, so that none is on the way to a first program. */
static int search_for_aliases(struct node *node, const struct share *share,
                              const struct sample *sample, bool is_early)
{
    if (!share->system)
        return aliases_search(!is_early && node->hiding->secrecy != SECRECY_SOURCE &&
                              node->hiding->secrecy != SECRECY_PUBLIC);
    if (node->hiding->secrecy != SECRECY_NONE || memchr(sample->bytes, '\0', sample->len) ||
        (sample->len >= 2 && memcmp(sample->bytes, "#!", 2) == 0))
        return 0;
    return aliases_search(false) ?: aliases_search_around(node->host);
}

static enum alias alias_of(const struct host_file *file, const struct host_path *path)
{
    return MAX(alias_by_path(path), alias_by_number(file->dev, file->ino));
}

static int judge_file(struct node *node, const struct host_path *path, bool is_early, bool may_park)
{
    AUTO_SAMPLE struct sample sample = {0};
    enum secrecy by_name = node->hiding->secrecy;
    bool by_contents = by_name != SECRECY_HIDDEN && by_name != SECRECY_PUBLIC;
    int error = by_contents ? sample_read(&sample, node->host, by_name) : 0;

    if (error || (error = search_for_aliases(node, path->share, &sample, is_early)))
        return error;

    enum alias alias = alias_of(node->host, path);

    if (alias == ALIAS_ASKED) {
        conceal(node);
        return 0;
    }
    if (alias == ALIAS_SUSPECT && (by_name == SECRECY_NONE || by_name == SECRECY_SOURCE) &&
        (error = sample_read(&sample, node->host, by_name = SECRECY_SUSPECT)))
        return error;

    enum finding found = by_name == SECRECY_HIDDEN || alias == ALIAS_HIDDEN ? FOUND_SECRET
                         : by_contents ? search_sample(&sample, by_name, node->host->size)
                                       : FOUND_NOTHING;

    if (found != FOUND_NOTHING)
        return hide(node, found, &sample, may_park);
    drop_stand_in(node);
    return 0;
}

static bool is_own(const struct host_file *file)
{
    return own_files.count && hash_find(&own_files, hash_number(file->stamp), NULL);
}

static bool needs_vetting(struct node *node)
{
    struct host_file *host = node->host;
    bool is_untouched_stand_in = node->contents.stands_in && !node->changed;

    if (!host || node->inode.withheld || node->hiding->secrecy == SECRECY_SHOWN || is_packed(host))
        return false;
    /* Bytes in memory are the guest's, or were vetted on their way there. */
    if (node->contents.copied && (!is_untouched_stand_in || node->contents.mappers))
        return false;
    if (!node->hiding->version)
        return !is_own(host);
    if (host->fd >= 0 && !node_overlay(node)->host.public_only)
        host_refresh(host);
    return !host->frozen && !is_own(host) &&
           (node->hiding->version != host->id || node->hiding->aliases != aliases_found);
}

static void note_vetted(struct node *node)
{
    node->hiding->version = node->host->id;
    node->hiding->aliases = aliases_found;
}

static int vet(struct node *node, bool may_park)
{
    struct host_path path;

    if (!S_ISREG(node->inode.mode) || !needs_vetting(node))
        return 0;

    int error = host_path_of(node->host, NULL, &path);

    error = error == -ENOENT ? 0 : error ?: judge_file(node, &path, false, may_park);
    if (!error)
        note_vetted(node);
    /* The host has lost the file, and what is left of it was vetted before. */
    return node->hiding->version && node->host->backup.bytes && error != -ENOMEM &&
                   !call_is_wait(error)
               ? 0
               : error;
}

static bool stand_in_is_current(struct node *node)
{
    struct stat st;

    host_recheck(node->host, &st);
    return !node->host->gone && node->hiding->version == node->host->id;
}

int secrecy_mount(struct node *top, const struct host_mount *mount)
{
    int error = shares_add(top, mount);

    if (!error)
        top->hiding->secrecy = secrecy_of_top(top->host->share);
    return error;
}

void secrecy_settle(void)
{
    list_for_each(share, &shares, struct share, link) {
        bool is_directory = S_ISDIR(share->top->type);
        struct host_path path;
        enum secrecy asked = host_path_of(share->top, NULL, &path)
                                 ? SECRECY_NONE
                                 : secrecy_as_asked(&path, is_directory);

        if (asked == SECRECY_SHOWN)
            share->node->hiding->secrecy = SECRECY_SHOWN;
        else if (asked == SECRECY_HIDDEN && !(is_directory && leads_to_shown(&path)))
            conceal(share->node);
    }
}

/* Is it worth reading before the guest asks to? */
static bool gives_cause(enum secrecy by_name, const struct host_path *path)
{
    if (by_name == SECRECY_HIDDEN || by_name == SECRECY_SUSPECT || by_name == SECRECY_SETTINGS ||
        alias_by_path(path) != ALIAS_NONE)
        return true;
    return by_name == SECRECY_NONE && !path->share->system && early_looks < EARLY_LOOKS;
}

static int admit_directory(struct node *node, const struct host_path *path, enum alias alias,
                           bool may_park)
{
    if (alias < ALIAS_HIDDEN || leads_to_shown(path))
        return 0;

    struct committed committed = {0};
    int error = alias == ALIAS_ASKED ? 0 : committed_at(node->host, may_park, &committed);

    heap_free(committed.bytes);
    node->hiding->secrecy = SECRECY_HIDDEN;
    if (!error && committed.kind != COMMITTED_DIRECTORY)
        conceal(node);
    return error;
}

static int admit_file(struct node *node, const struct host_path *path, enum alias alias,
                      bool may_park)
{
    if (aliases_note(node->host, node->hard_linked, alias) || alias == ALIAS_ASKED ||
        (S_ISLNK(node->inode.mode) && alias == ALIAS_HIDDEN)) {
        conceal(node);
        return 0;
    }
    if (!S_ISREG(node->inode.mode) ||
        (!gives_cause(node->hiding->secrecy, path) && alias_of(node->host, path) == ALIAS_NONE))
        return 0;

    /* So that its size and its listing are right. Unless it gets a stand-in, it is vetted again. */
    int error = needs_vetting(node) ? judge_file(node, path, true, may_park) : -EALREADY;

    if (call_is_wait(error))
        return error;
    early_looks += node->hiding->secrecy == SECRECY_NONE && early_looks < EARLY_LOOKS;
    if (!error && node->contents.stands_in)
        note_vetted(node);
    return 0;
}

static int admit(struct dentry *entry, bool may_park)
{
    struct node *node = dentry_node(entry);
    const struct node *dir = dentry_node(entry->parent);
    bool is_directory = S_ISDIR(node->inode.mode);
    struct host_path path;
    int error = node->host ? host_path_of(dir->host, entry->name, &path) : -ENOENT;

    /* What cannot be judged is hidden. */
    if (error == -ENAMETOOLONG || (!error && !entry->listed_type && !is_packed(node->host) &&
                                   is_other_spelling(dir->host, entry->name)))
        conceal(node);
    if (error)
        return 0;

    enum secrecy asked = secrecy_as_asked(&path, is_directory);
    enum secrecy by_name = secrecy_by_name(&path, dir->hiding->secrecy, is_directory);

    if (asked == SECRECY_SHOWN || is_own(node->host)) {
        node->hiding->secrecy = asked == SECRECY_SHOWN ? asked : by_name;
        return 0;
    }
    if (is_packed(node->host))
        by_name = SECRECY_PUBLIC;
    /* A file that has several names is as secret as the most secret of them. */
    if (!node->hiding->named ||
        alias_for(asked, by_name) > alias_for(SECRECY_NONE, node->hiding->secrecy))
        node->hiding->secrecy = by_name;
    node->hiding->named = true;

    enum alias alias = alias_for(asked, by_name);

    if (is_directory)
        return admit_directory(node, &path, MAX(alias, alias_by_path(&path)), may_park);
    if (!is_packed(node->host))
        return admit_file(node, &path, alias, may_park);
    if (alias == ALIAS_ASKED)
        conceal(node);
    return 0;
}

/* Is it all of the guest's writing, and yet would be hidden? */
static bool needs_sparing(struct node *node, const struct host_path *path)
{
    AUTO_SAMPLE struct sample sample = {0};

    if (S_ISDIR(node->inode.mode) || node->host->size != node->inode.size)
        return false;
    if (node->hiding->secrecy == SECRECY_HIDDEN ||
        secrecy_as_asked(path, false) == SECRECY_HIDDEN || alias_by_path(path) != ALIAS_NONE)
        return true;
    if (node->hiding->secrecy == SECRECY_PUBLIC || !S_ISREG(node->inode.mode) ||
        sample_read(&sample, node->host, node->hiding->secrecy))
        return false;

    enum finding found = search_sample(&sample, node->hiding->secrecy, node->host->size);

    /* A log that it has only added to still has the user's tokens. */
    return found == FOUND_SECRET ? node->hiding->secrecy != SECRECY_GIT_LOG
                                 : found && node->inode.born;
}

static void adopt(struct dentry *entry)
{
    struct node *node = dentry_node(entry);
    bool is_directory = S_ISDIR(node->inode.mode);
    struct host_path path;
    struct hash_node *own;

    if (entry->is_root || host_path_of(node->host, NULL, &path))
        return;
    node->hiding->secrecy =
        secrecy_by_name(&path, dentry_node(entry->parent)->hiding->secrecy, is_directory);
    if (secrecy_as_asked(&path, is_directory) == SECRECY_SHOWN)
        node->hiding->secrecy = SECRECY_SHOWN;
    else if (needs_sparing(node, &path) && (own = heap_new(struct hash_node)))
        hash_insert(&own_files, own, hash_number(node->host->stamp));
}

static bool may_be_secret(const struct dentry *entry)
{
    const struct node *dir = dentry_node(entry->parent);
    bool is_directory = entry->listed_type == DT_DIR;
    struct host_path path;

    if (!dir->host || host_path_of(dir->host, entry->name, &path))
        return false;
    if (!path.share->system && dir->hiding->secrecy == SECRECY_NONE && aliases_search(false))
        return false;

    enum secrecy by_name = secrecy_by_name(&path, dir->hiding->secrecy, is_directory);

    if (secrecy_as_asked(&path, is_directory) == SECRECY_HIDDEN)
        return true;
    if (is_directory)
        return by_name == SECRECY_HIDDEN || alias_by_path(&path) != ALIAS_NONE;
    return gives_cause(by_name, &path) ||
           alias_by_number(dir->host->dev, entry->listed_ino) != ALIAS_NONE;
}

static bool name_is_telling(const struct node *dir, const char *name, bool is_directory)
{
    struct host_path path;

    if (host_path_of(dir->host, name, &path))
        return true;

    enum secrecy by_name = secrecy_by_name(&path, dir->hiding->secrecy, is_directory);

    return by_name == SECRECY_HIDDEN || by_name == SECRECY_SUSPECT ||
           secrecy_as_asked(&path, is_directory) == SECRECY_HIDDEN ||
           alias_by_path(&path) != ALIAS_NONE;
}

/* Tells the user, once. */
static void explain(const struct dentry *entry)
{
    struct node *node = dentry_node(entry);

    if (!node->secret || node->hiding->explained)
        return;
    node->hiding->explained = true;
    tell_warden(REQUEST_WITHHELD, node);
    warden_notice("%s is hidden from the sandbox; --show would let it be read",
                  node->host->parent && !is_packed(node->host) ? node->host->name : entry->name);
}

/* After a shortage, the first read goes on with it. */
static void prepare(struct node *node)
{
    (void)!aliases_search(true);
}

static bool join(struct node *node, const struct node *found)
{
    if (found->hiding->secrecy == SECRECY_HIDDEN)
        return false;
    node->hiding->secrecy = found->hiding->secrecy;
    return true;
}

const struct hiding_ops secrecy_ops = {
    .state_size = sizeof(struct node_hiding),
    .admit = admit,
    .join = join,
    .adopt = adopt,
    .vet = vet,
    .stand_in_is_current = stand_in_is_current,
    .may_be_secret = may_be_secret,
    .name_is_telling = name_is_telling,
    .refused = explain,
    .prepare = prepare,
};
