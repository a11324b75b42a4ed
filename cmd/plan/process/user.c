/* Reads passwd and group directly: NSS would load libraries, and knows nothing of --rootfs. */
#include "cmd/plan/process/user.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/resolve.h"
#include "base/text.h"
#include "cmd/plan/tools/find/places.h"
#include "cmd/plan/view/images.h"
#include "cmd/plan/view/route.h"

#define NO_ID  ((id_t)-1)
#define NOBODY 65534
/* Every host of a distribution has the accounts up to here, so they tell nothing. */
#define FIXED_ID_MAX 99
/* Packages made those up to here. dpkg will not work unless it finds them. */
#define SYSTEM_ID_MAX 999

static id_t shown_id_max;

/* An account as -u names it. One of the two is known at first. */
struct wanted {
    const char *name;
    id_t id;
};

static struct wanted parse_wanted(const char *text)
{
    bool numeric = *text && !text[strspn(text, "0123456789")];
    unsigned long id = numeric ? strtoul(text, NULL, 10) : NO_ID;

    return id < NO_ID ? (struct wanted){NULL, id} : (struct wanted){text, NO_ID};
}

/* Fills in the other half of `wanted`, if this is the first account that fits. */
static bool claim(struct wanted *wanted, const char *name, id_t id)
{
    if (wanted->name ? wanted->id != NO_ID || strcmp(wanted->name, name) != 0 : wanted->id != id)
        return false;
    *wanted = (struct wanted){word_printf("%s", name), id};
    return true;
}

static FILE *open_accounts(const char *rootfs, const char *path)
{
    struct stat st;
    int fd;

    if (!images_decide(path, &fd)) {
        AUTO_CLOSE int root = open(rootfs ?: "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
        fd = open_resolving(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY,
                            rootfs ? RESOLVE_AS_ROOT : 0);
    }
    bool usable = fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && (uint64_t)st.st_size < 16 * MIB;
    FILE *file = usable ? fdopen(fd, "r") : NULL;

    if (file)
        rewind(file); /* or stdio would ask the kernel for the position of each line */
    else
        close(fd);
    return file;
}

static bool is_shown(id_t id)
{
    return id <= shown_id_max || id == NOBODY;
}

/* Appends the accounts that the guest may see to `text`, apart from its own. */
static void read_users(const char *rootfs, struct wanted *wanted, struct user *user,
                       struct text *text)
{
    AUTO_STREAM FILE *file = open_accounts(rootfs, "/etc/passwd");
    uid_t caller = geteuid();

    for (const struct passwd *entry; file && (entry = fgetpwent(file));) {
        if (entry->pw_uid == caller && !user->shell)
            user->shell = word_printf("%s", entry->pw_shell);
        if (claim(wanted, entry->pw_name, entry->pw_uid)) {
            user->gid = entry->pw_gid;
            user->home = word_printf("%s", entry->pw_dir);
        } else if (is_shown(entry->pw_uid)) {
            text_printf(text, "%s:x:%u:%u:%s:%s:%s\n", entry->pw_name, entry->pw_uid, entry->pw_gid,
                        entry->pw_name, entry->pw_dir, entry->pw_shell);
        }
    }
}

static void read_groups(const char *rootfs, struct wanted *wanted, struct text *text)
{
    AUTO_STREAM FILE *file = open_accounts(rootfs, "/etc/group");

    for (const struct group *entry; file && (entry = fgetgrent(file));)
        if (!claim(wanted, entry->gr_name, entry->gr_gid) && is_shown(entry->gr_gid))
            text_printf(text, "%s:x:%u:\n", entry->gr_name, entry->gr_gid);
}

static void join_group(struct user *user, gid_t gid)
{
    user->groups = array_grow(user->groups, user->group_count, sizeof *user->groups);
    user->groups[user->group_count++] = gid;
}

static int compare_ids(const void *a, const void *b)
{
    return (*(const gid_t *)a > *(const gid_t *)b) - (*(const gid_t *)a < *(const gid_t *)b);
}

/* As in Docker: the user's own group and, unless `member` is NULL, those that list that name. */
static int join_groups(struct user *user, const char *rootfs, const char *member)
{
    AUTO_STREAM FILE *file = member ? open_accounts(rootfs, "/etc/group") : NULL;

    join_group(user, user->gid);
    for (const struct group *entry; file && (entry = fgetgrent(file));)
        for (char **name = entry->gr_mem; *name; name++)
            if (strcmp(*name, member) == 0 && entry->gr_gid != user->gid)
                join_group(user, entry->gr_gid);
    if (user->group_count > NGROUPS_MAX)
        return complain(-E2BIG, "the user '%s' is in more than %d groups", member, NGROUPS_MAX);
    qsort(user->groups, user->group_count, sizeof *user->groups, compare_ids);
    return 0;
}

/* The guest gets an empty home, so a system account's /bin or /nonexistent will not do. */
static const char *choose_home(const struct user *user, bool own_root,
                               const struct options *options)
{
    const char *listed = user->home && user->home[0] == '/' ? user->home
                         : user->uid                        ? "/"
                                                            : "/root";

    /* Shims and scripts have the caller's written into them. */
    if (options->host_tools && caller_home())
        return caller_home();
    if (own_root && (listed[1] || !options->home))
        return listed;
    return user->uid ? word_printf("/home/%s", user->name) : "/root";
}

static bool is_usable_shell(const char *shell, bool host_tools)
{
    struct route route;

    return shell && shell[0] == '/' && !strpbrk(shell, ":\n") &&
           !word_among(basename(shell), "nologin", "false") && route_find(shell, &route) &&
           route_ends_at_program(&route) &&
           (host_tools || (view_is_system(shell) && view_is_system(route.end)));
}

/* A directory service's accounts are in no file, and a system account has no shell. */
static const char *choose_shell(const char *listed, bool host_tools)
{
    if (is_usable_shell(listed, host_tools))
        return listed;
    return is_usable_shell(getenv("SHELL"), host_tools) ? getenv("SHELL") : "/bin/sh";
}

int user_choose(struct user *user, const struct options *options)
{
    bool own_root = options->rootfs || options->image;
    char *given = word_printf("%s", options->user ?: "");
    char *given_group = strchr(given, ':');
    AUTO_TEXT struct text users = {0}, groups = {0};

    shown_id_max = options->sudo ? SYSTEM_ID_MAX : FIXED_ID_MAX;
    if (given_group)
        *given_group++ = '\0';
    struct wanted who = options->user ? parse_wanted(given) : (struct wanted){NULL, geteuid()};
    *user = (struct user){0}; /* as in Docker, an unlisted user is in group 0 */
    read_users(options->rootfs, &who, user, &users);
    if (who.id == NO_ID)
        return complain(-ENOENT, "--user: there is no user '%s'; a number will do", given);

    struct wanted group = {NULL, options->user ? user->gid : getegid()};
    if (given_group)
        group = parse_wanted(given_group);
    read_groups(options->rootfs, &group, &groups);
    if (group.id == NO_ID)
        return complain(-ENOENT, "--user: there is no group '%s'; a number will do", given_group);
    if (users.failed || groups.failed)
        return complain_errno(-ENOMEM, "cannot list the users");

    user->uid = who.id;
    user->gid = group.id;
    user->name = who.name ?: who.id ? "user" : "root";
    user->home = choose_home(user, own_root, options);
    user->shell = own_root ? "/bin/sh" : choose_shell(user->shell, options->host_tools);

    const char *own = word_printf("%s:x:%u:%u:%s:%s:%s\n", user->name, user->uid, user->gid,
                                  user->name, user->home, user->shell);
    const char *others = users.data ?: "";
    user->passwd = word_printf("%s%s", user->uid ? others : own, user->uid ? own : others);
    user->group =
        word_printf("%s%s:x:%u:\n", groups.data ?: "", group.name ?: user->name, group.id);
    if (!own_root || !options->user)
        return 0;
    return join_groups(user, options->rootfs, given_group ? NULL : who.name);
}
