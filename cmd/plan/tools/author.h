/* The caller's name and email, as git has them. It is asked, since only it knows its includes. */
#pragma once

#include "base/host/helper.h"

struct author {
    struct helper git;
    const char *version;  /* of its settings, if they include no others; or NULL */
    const char *settings; /* as they were kept for that version, or NULL */
    int answer;           /* a memfd, or negative if git was not asked */
};

/* Starts git, which works meanwhile. `directory` is where commits would be made, or NULL. */
void author_ask(struct author *author, const char *directory);
/* Waits for it. Yields a configuration file that adds the two to /etc/gitconfig, or NULL. */
const char *author_settings(struct author *author);
