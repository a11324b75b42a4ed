/* The caller's name and email, as git has them. It is asked, since only it knows its includes. */
#pragma once

#include "base/host/helper.h"

struct git_identity {
    struct helper git;
    int answer; /* a memfd, or negative if git was not asked */
};

/* Starts git, which works meanwhile. `directory` is where commits would be made, or NULL. */
void git_identity_ask(struct git_identity *identity, const char *directory);
/* Waits for it. Yields a configuration file that adds the two to /etc/gitconfig, or NULL. */
const char *git_identity_settings(struct git_identity *identity);
