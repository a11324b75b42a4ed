/* What a place on the host is: an installation, a tool's own, or the user's at large. */
#pragma once

#include "base/host/words.h"

/* Every path here is absolute, and has no link in it. */

/* Where $HOME leads, or NULL if that is no home to speak of. */
const char *caller_home(void);

/* Why it is never shared for a tool's sake, to follow its path in a sentence; or NULL. */
const char *place_refusal(const char *path, bool is_directory);
/* Has it more in it than any one tool's files, as the home and ~/.config have? */
bool place_is_broad(const char *directory);

/* What the programs in a directory need. */
struct installation {
    const char *prefix;
    bool whole;      /* or else only the directory, and the usual ones beside it */
    bool packaged;   /* a package manager fills it, and its scripts use what is inside */
    bool of_project; /* a venv or node_modules, such as a guest may write */
};

struct installation installation_around(const char *directory);

/* Is the directory named as those are that hold nothing but programs? */
bool is_named_for_programs(const char *directory);
/* Is this the interpreter of a Python installation? */
bool is_python(const char *program);

/* The top of the outermost git working tree that holds the directory and is not broad, or NULL. */
const char *repository_around(const char *directory);

const char *parent_of(const char *path);
bool has_entry(const char *directory, const char *name);
/* `name` below the caller's home, which there must be; or wherever XDG's variables move it. */
const char *path_in_home(const char *name);
