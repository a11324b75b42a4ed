/*
 * cordon-sudo is the guest's sudo and su under --sudo. It runs inside, set-user-ID to the sandbox's
 * root, and asks nobody for a password. It is static and reads /etc/passwd and /etc/group itself,
 * so it works in any root: with no PAM, no sudoers, and no libc.
 */
#pragma once

#include <pwd.h>

#include "base/compiler.h"

#define ROOT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Neither returns unless it has nothing to run. */
int sudo_main(int argc, char **argv);
int su_main(int argc, char **argv);

/* These end the program, with a message, if they fail. */

struct passwd account_named(const char *name);
struct passwd account_numbered(uid_t uid); /* which need not be listed */
gid_t group_named(const char *name);
/* Takes its user, and its groups with `gid` as the first. */
void account_become(const struct passwd *account, gid_t gid);

void set_variable(const char *name, const char *value);
/* Sets HOME, SHELL, USER and LOGNAME. */
void set_account_variables(const struct passwd *account);
/* Removes each variable for which `keeps` is false. It is given "NAME=VALUE". */
void filter_variables(bool (*keeps)(const char *variable));
/* Is its name in a list with commas? A name there may be a glob. */
bool variable_is_among(const char *variable, const char *names);

PRINTF(1, 2) char *format(const char *format, ...);
/* Goes to its home, or says that it cannot. Returns what `shell` is to be called. */
char *begin_login(const struct passwd *account, const char *shell);
