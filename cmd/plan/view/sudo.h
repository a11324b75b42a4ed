/* What --sudo adds to the view. */
#pragma once

#include "cmd/plan/view/view.h"

/* The host's package database and what dpkg and apt need with it, without their credentials. */
void view_add_packages(struct view *view, const struct user *user, const struct options *options);
/* sudo and su, in place of any that the root has. On failure, says why and returns -errno. */
MUST_CHECK int view_add_sudo(struct view *view);
