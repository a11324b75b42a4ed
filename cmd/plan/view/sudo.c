#include "cmd/plan/view/sudo.h"

#include <string.h>
#include <sys/stat.h>

#include "base/host/descriptor.h"
#include "base/host/helper.h"
#include "base/host/message.h"
#include "base/host/procfs.h"
#include "cmd/plan/view/apt.h"

#define PROGRAM     "/usr/libexec/cordon-sudo"
#define PROGRAM_MAX (64 * MIB)

static const char *const for_packages[] = {
    /* The databases. */
    "/var/lib/dpkg",
    "/var/lib/apt/extended_states",
    "/var/lib/ucf/hashfile",
    "/var/lib/ucf/registry",
    "/var/lib/shells.state",
    "/var/lib/sgml-base",
    "/var/lib/xml-core",
    "/var/lib/ca-certificates-java",
    "/var/lib/systemd/deb-systemd-helper-enabled",
    "/var/lib/systemd/deb-systemd-user-helper-enabled",
    /* Which packages to believe, and to prefer. */
    "/etc/apt/keyrings",
    "/etc/apt/preferences",
    "/etc/apt/preferences.d",
    "/etc/apt/trusted.gpg",
    "/etc/apt/trusted.gpg.d",
    /* The settings of what maintainers' scripts run. */
    "/etc/dpkg",
    "/etc/debconf.conf",
    "/etc/ucf.conf",
    "/etc/adduser.conf",
    "/etc/deluser.conf",
    "/etc/login.defs",
    "/etc/default/useradd",
    "/etc/security/limits.conf",
    "/etc/security/pam_env.conf",
    "/etc/ca-certificates",
    "/etc/ca-certificates.conf",
    "/etc/sgml",
    "/etc/xml",
};

/* The host's are for its root alone. */
static const char *const locks[] = {"/var/lib/dpkg/lock", "/var/lib/dpkg/lock-frontend",
                                    "/var/lib/dpkg/triggers/Lock", "/var/lib/apt/lists/lock"};

/* What packages count on finding. */
static const char *const empty_directories[] = {
    "/etc/apt/apt.conf.d",
    "/etc/apt/keyrings",
    "/etc/apt/preferences.d",
    "/etc/apt/sources.list.d",
    "/etc/default",
    "/etc/init.d",
    "/etc/profile.d",
    "/etc/skel",
    "/home",
    "/opt",
    "/srv",
    "/var/backups",
    "/var/cache/apt/archives/partial",
    "/var/cache/debconf",
    "/var/lib/pam",
    "/var/lib/ucf/cache",
    "/var/log/apt",
    "/var/mail",
    "/var/spool",
};

/* The host's rules for PAM may name its servers and their passwords. Inside, anyone may be anyone.
 */
static const char *const pam_kinds[] = {"account", "auth", "password", "session",
                                        "session-noninteractive"};

static struct view_entry *add_file(struct view *view, const char *path, mode_t mode,
                                   const char *text)
{
    struct view_entry *entry = view_add(view, ENTRY_TEXT, path);

    entry->text = text;
    entry->launch.mode = mode;
    return entry;
}

/* A line for each of `accounts`, with a password that nothing matches. */
static const char *shadow_of(const char *accounts, const char *fields)
{
    AUTO_TEXT struct text shadow = {0};

    for (const char *line = accounts; *line; line = strchr(line, '\n') + 1)
        text_printf(&shadow, "%.*s:*%s\n", (int)strcspn(line, ":"), line, fields);
    return word_printf("%s", (char *)must_allocate(shadow.failed ? NULL : shadow.data));
}

static void add_accounts(struct view *view, const struct user *user)
{
    const char *other = "";

    add_file(view, "/etc/shadow", 0600, shadow_of(user->passwd, ":::::::"));
    add_file(view, "/etc/gshadow", 0600, shadow_of(user->group, "::"));
    for (size_t i = 0; i < ARRAY_SIZE(pam_kinds); i++) {
        const char *kind = pam_kinds[i];
        const char *rule =
            word_printf("%.*s required pam_permit.so\n", (int)strcspn(kind, "-"), kind);

        add_file(view, word_printf("/etc/pam.d/common-%s", kind), 0644, rule);
        other = word_printf("%s%s", other, rule);
    }
    add_file(view, "/etc/pam.d/other", 0644, other);
}

static struct launch_entry *add_directory(struct view *view, const char *path, mode_t mode)
{
    struct launch_entry *entry = &view_add(view, ENTRY_DIRECTORY, path)->launch;

    entry->mode = mode;
    return entry;
}

void view_add_packages(struct view *view, const struct user *user, const struct options *options)
{
    add_accounts(view, user);
    add_directory(view, "/root", 0755);
    if (access("/var/lib/dpkg/status", F_OK))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(for_packages); i++)
        view_add_public(view, for_packages[i], options->read_only);
    view_add_apt(view, options);
    for (size_t i = 0; i < ARRAY_SIZE(empty_directories); i++)
        add_directory(view, empty_directories[i], 0755);
    for (size_t i = 0; i < ARRAY_SIZE(locks); i++)
        add_file(view, locks[i], 0640, "");
    add_directory(view, "/var/lib/apt/lists/partial", 0700);
    /* Or an upgrade would take a file that is not shown for one that was removed on purpose. */
    add_file(view, "/etc/dpkg/dpkg.cfg.d/cordon", 0644, "force-confmiss\n");
    add_directory(view, "/run/lock", 01777);
    view_add(view, ENTRY_SYMLINK, "/var/lock")->text = "/run/lock";
}

int view_add_sudo(struct view *view)
{
    /* Those in /usr/local still come first if a package replaces the others. */
    static const char *const names[] = {"/usr/local/bin/sudo", "/usr/bin/sudo", "/usr/local/bin/su",
                                        "/usr/bin/su", "/bin/su"};
    AUTO_CLOSE int fd = helper_open("cordon-sudo");
    struct text program = {0}; /* for the whole run */
    int error = fd < 0 ? fd : read_whole(fd, PROGRAM_MAX, &program);

    if (error)
        return complain_errno(error, "--sudo: cannot read cordon-sudo");
    add_file(view, PROGRAM, S_ISUID | 0755, program.data)->launch.size = program.len;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        view_add(view, ENTRY_SYMLINK, names[i])->text = PROGRAM;
    add_file(view, "/etc/sudoers.d/cordon", 0440, "ALL ALL=(ALL:ALL) NOPASSWD: ALL\n");
    return 0;
}
