#include "cmd/options/presets.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/host/message.h"
#include "base/host/resolve.h"
#include "cmd/options/options.h"
#include "cmd/options/policy_file.h"

static const char *const levels[] = {
    [LEVEL_NONE] = "",
    [LEVEL_STRICT] = ("--read-only --tmpfs=/tmp:size=100m --memory=512m --pids-limit=64 --cpus=1 "
                      "--timeout=1m --max-output=10m --spill=off"),
    [LEVEL_STANDARD] = "--workspace=. --pids-limit=1024 --timeout=30m --max-output=100m",
    [LEVEL_LIGHT] = "--allow=* --net-rate=10m --connect-rate=600 --max-output=1g",
    [LEVEL_MINIMAL] = "--allow=* --max-output=1g",
};

static struct settings *policies; /* those of each file that stand */
static size_t policy_count;

const char *level_flags(option_LEVEL level)
{
    return levels[level];
}

static struct settings level_settings(option_LEVEL level)
{
    struct settings settings = {0};
    char *rest = word_printf("%s", levels[level]);

    for (char *flag; (flag = strsep(&rest, " ")) && *flag;) {
        const struct option_row *row = option_find(strsep(&flag, "=") + strlen("--"));
        settings.items = array_grow(settings.items, settings.count, sizeof *settings.items);
        settings.items[settings.count++] = (struct setting){.row = row, .value = flag};
    }
    return settings;
}

/* Of HOST[:GUEST][:MODE] or PATH[:OPTIONS]. A relative HOST alone is left as it is. */
static const char *mount_point(const char *spec)
{
    const char *guest = strstr(spec, ":/");
    const char *start = guest ? guest + 1 : spec;
    const char *path = word_printf("%.*s", (int)strcspn(start, ":"), start);

    return path_clean("/.../", path);
}

static bool mounts_at(struct words specs, const char *point)
{
    for (size_t i = 0; i < specs.count; i++)
        if (strcmp(mount_point(specs.items[i]), point) == 0)
            return true;
    return false;
}

/* Lists add up. These are the cases where that would make an error of an override. */
static bool clashes(const struct options *one, const struct options *above)
{
    struct words mounts = one->volumes.count ? one->volumes : one->tmpfs;

    if (mounts.count) {
        const char *point = mount_point(mounts.items[0]);
        return mounts_at(above->volumes, point) || mounts_at(above->tmpfs, point);
    }
    return (one->network && options_open_network(above)) ||
           (above->network && options_open_network(one));
}

static bool is_set(const struct options *options, const struct option_row *row)
{
    static const struct options unset;
    return memcmp((const char *)options + row->offset, (const char *)&unset + row->offset,
                  row->size) != 0;
}

static bool is_unset(const struct options *options, const struct option_row *row)
{
    for (size_t i = 0; i < options->unset.count; i++)
        if (option_find(options->unset.items[i]) == row)
            return true;
    return false;
}

static void drop_overridden(struct settings *settings, const struct options *above)
{
    size_t kept = 0;

    for (size_t i = 0; i < settings->count; i++) {
        struct setting setting = settings->items[i];
        struct options one = {0};

        option_set(&one, setting.row, setting.value);
        if (option_repeats(setting.row) ||
            !(is_set(above, setting.row) || is_unset(above, setting.row)))
            if (!clashes(&one, above))
                settings->items[kept++] = setting;
    }
    settings->count = kept;
}

/* The values have been checked. */
static void set_all(struct options *options, struct settings settings)
{
    for (size_t i = 0; i < settings.count; i++)
        option_set(options, settings.items[i].row, settings.items[i].value);
}

/* A message gives the whole value or, of a share, only the host's path. */
static bool mentions(const char *message, const struct setting *setting)
{
    size_t len = strcspn(setting->value, ":");

    return strstr(message, setting->value) ||
           (option_takes_host_path(setting->row) && *message &&
            strncmp(message + 1, setting->value, len) == 0 && strchr(":", message[1 + len]));
}

static const struct setting *find_cause(struct settings policy, const char *message)
{
    for (size_t i = 0; strncmp(message, "--", 2) == 0 && i < policy.count; i++) {
        const struct setting *setting = &policy.items[i];
        const char *name = message + strlen("--");
        size_t len = strlen(setting->row->name);

        if (strncmp(name, setting->row->name, len) == 0 && strchr(" :", name[len]) &&
            (!option_repeats(setting->row) || mentions(name + len, setting)))
            return setting;
    }
    return NULL;
}

/* Many values are found wrong only when they are used, by a message that begins with the option. */
static const char *locate(const char *message)
{
    for (size_t i = policy_count; i--;) {
        const struct setting *cause = find_cause(policies[i], message);

        if (cause)
            return word_printf("%s, line %u: ", cause->path, cause->line);
    }
    return "";
}

static int check_unset(const struct options *tier)
{
    for (size_t i = 0; i < tier->unset.count; i++) {
        const char *name = tier->unset.items[i];
        const struct option_row *row = option_find(name);

        if (!row)
            return complain(-EINVAL, "--unset %s: there is no such option; the nearest is %s", name,
                            option_spelling(name).nearest);
        if (option_repeats(row))
            return complain(-EINVAL, "--unset %s: a list only adds up, and cannot be unset", name);
    }
    return 0;
}

/* Drops what any of these tiers overrides. */
static void drop_below(struct settings *settings, const struct options *tiers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        drop_overridden(settings, &tiers[i]);
}

/* What the command itself chose lies below every tier. */
static void clear_unset(struct options *options, const struct options *tiers, size_t count)
{
    options_for_each(row)
        for (size_t i = 0; i < count; i++)
            if (is_unset(&tiers[i], row))
                memset((char *)options + row->offset, 0, row->size);
}

int presets_apply(struct options *options, const struct options *flags)
{
    size_t count = flags->policies.count;
    /* What stands of each file, and then the flags. */
    struct options *tiers = word_alloc_zeroed((count + 1) * sizeof *tiers);
    option_LEVEL chosen = flags->level;
    int error = check_unset(flags);

    policies = word_alloc_zeroed((count + 1) * sizeof *policies);
    for (size_t i = 0; !error && i < count; i++)
        error = policy_file_read(flags->policies.items[i], &policies[i]);
    policy_count = count;
    messaging.locate = locate;

    tiers[count] = *flags;
    for (size_t i = count; !error && i--;) {
        drop_below(&policies[i], tiers + i + 1, count - i);
        set_all(&tiers[i], policies[i]);
        chosen = chosen ?: tiers[i].level;
        error = check_unset(&tiers[i]);
    }
    if (error)
        return error;

    struct settings level = level_settings(chosen);

    drop_below(&level, tiers, count + 1);
    clear_unset(options, tiers, count + 1);
    set_all(options, level);
    options->policy_env = word_alloc_zeroed((count + 1) * sizeof *options->policy_env);
    for (size_t i = 0; i < count; i++) {
        set_all(options, policies[i]);
        options->policy_env[i] = (struct env_mark){options->env.count, options->env_files.count};
    }
    free(tiers);
    return 0;
}
