#include "cmd/sudo/account.h"

#include <err.h>
#include <fnmatch.h>
#include <grp.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "base/host/descriptor.h"

char *format(const char *format, ...)
{
    va_list args;
    char *text;

    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        err(1, "cannot allocate memory");
    va_end(args);
    return text;
}

/* By `name`, or if that is NULL by `uid`. */
static bool find_account(const char *name, uid_t uid, struct passwd *out)
{
    AUTO_STREAM FILE *file = fopen("/etc/passwd", "re");

    for (const struct passwd *entry; file && (entry = fgetpwent(file));) {
        if (name ? strcmp(entry->pw_name, name) != 0 : entry->pw_uid != uid)
            continue;
        *out = (struct passwd){
            .pw_name = format("%s", entry->pw_name),
            .pw_uid = entry->pw_uid,
            .pw_gid = entry->pw_gid,
            .pw_dir = format("%s", entry->pw_dir ?: "/"),
            .pw_shell =
                format("%s", entry->pw_shell && *entry->pw_shell ? entry->pw_shell : "/bin/sh"),
        };
        return true;
    }
    return false;
}

struct passwd account_numbered(uid_t uid)
{
    struct passwd account = {.pw_name = uid ? format("#%u", uid) : "root",
                             .pw_uid = uid,
                             .pw_gid = uid,
                             .pw_dir = uid ? "/" : "/root",
                             .pw_shell = "/bin/sh"};

    find_account(NULL, uid, &account);
    return account;
}

/* "#1000" */
static bool parse_number(const char *name, id_t *out)
{
    char *end;
    unsigned long number = name[0] == '#' && name[1] ? strtoul(name + 1, &end, 10) : ULONG_MAX;

    *out = number;
    return number < (id_t)-1 && !*end;
}

struct passwd account_named(const char *name)
{
    struct passwd account;
    id_t uid = 0;

    if (find_account(name, 0, &account))
        return account;
    if (strcmp(name, "root") != 0 && !parse_number(name, &uid))
        errx(1, "unknown user %s", name);
    return account_numbered(uid);
}

gid_t group_named(const char *name)
{
    AUTO_STREAM FILE *file = fopen("/etc/group", "re");
    id_t gid;

    for (const struct group *entry; file && (entry = fgetgrent(file));)
        if (strcmp(entry->gr_name, name) == 0)
            return entry->gr_gid;
    if (!parse_number(name, &gid))
        errx(1, "unknown group %s", name);
    return gid;
}

static bool has_member(const struct group *group, const char *name)
{
    for (char **member = group->gr_mem; *member; member++)
        if (strcmp(*member, name) == 0)
            return true;
    return false;
}

void account_become(const struct passwd *account, gid_t gid)
{
    static gid_t groups[NGROUPS_MAX];
    AUTO_STREAM FILE *file = fopen("/etc/group", "re");
    size_t count = 0;

    groups[count++] = gid;
    if (account->pw_gid != gid)
        groups[count++] = account->pw_gid;
    for (const struct group *entry; file && count < NGROUPS_MAX && (entry = fgetgrent(file));)
        if (entry->gr_gid != gid && entry->gr_gid != account->pw_gid &&
            has_member(entry, account->pw_name))
            groups[count++] = entry->gr_gid;
    if (setgroups(count, groups) || setresgid(gid, gid, gid) ||
        setresuid(account->pw_uid, account->pw_uid, account->pw_uid))
        err(1, "cannot become %s", account->pw_name);
}

void set_variable(const char *name, const char *value)
{
    if (setenv(name, value, true))
        err(1, "cannot set %s", name);
}

void set_account_variables(const struct passwd *account)
{
    set_variable("HOME", account->pw_dir);
    set_variable("SHELL", account->pw_shell);
    set_variable("USER", account->pw_name);
    set_variable("LOGNAME", account->pw_name);
}

void filter_variables(bool (*keeps)(const char *variable))
{
    char **to = environ;

    for (char **from = environ; *from; from++)
        if (keeps(*from))
            *to++ = *from;
    *to = NULL;
}

bool variable_is_among(const char *variable, const char *names)
{
    AUTO_BYTES char *name = format("%.*s", (int)strcspn(variable, "="), variable);
    AUTO_BYTES char *list = format("%s", names);

    for (char *rest = list, *glob; (glob = strsep(&rest, ","));)
        if (fnmatch(glob, name, 0) == 0)
            return true;
    return false;
}

char *begin_login(const struct passwd *account, const char *shell)
{
    if (chdir(account->pw_dir))
        warn("unable to change directory to %s", account->pw_dir);
    return format("-%s", basename(shell));
}
