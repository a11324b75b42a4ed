/* What the user asked of a sandbox. options.def has the one table of options. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/host/words.h"
#include "base/timer.h"

/* The kinds of option, and what each is stored as. One that was not given is zero. */
typedef bool option_FLAG;
typedef enum {
    PATHS_ON,
    PATHS_REWRITE,
    PATHS_OFF
} option_PATHS;
typedef enum {
    LEVEL_NONE,
    LEVEL_STRICT,
    LEVEL_STANDARD,
    LEVEL_LIGHT,
    LEVEL_MINIMAL
} option_LEVEL;
typedef const char *option_TEXT;
typedef const char *option_STRING; /* may be empty */
typedef struct words option_LIST;  /* repeatable; in the order given, as typed */
typedef uint64_t option_SIZE;      /* 512m, 1.5g; positive */
typedef uint64_t option_COUNT;     /* positive */
typedef double option_NUMBER;      /* positive */
typedef nanos option_DURATION;     /* 30, 1.5s, 10m; positive */

/* How many of `env` and of `env_files` there are at the end of a policy file. */
struct env_mark {
    size_t variables, files;
};

struct options {
#define GROUP(title)
#define OPTION(name, letter, kind, field, value, help) option_##kind field;
#include "abi/plan/options.def"
#undef OPTION
#undef GROUP
    char **command;              /* what follows the options; ends in NULL */
    struct env_mark *policy_env; /* one for each of `policies` */
    bool workspace_through;      /* `workspace` has lost that ending */
    bool container; /* cordon-oci's: it is live, has a program, and shares the warden's network */
};

static inline bool options_live(const struct options *options)
{
    return !options->command[0] || options->container;
}

static inline bool options_open_network(const struct options *options)
{
    return options->allow.count || options->secrets.count || options->publish.count ||
           options->ask_net;
}
