#include "cmd/options/options.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/host/message.h"
#include "cmd/options/presets.h"

#define HELP_COLUMN 30

/* Reads a plain decimal number. Returns what follows it, or NULL. */
static const char *read_decimal(const char *text, double *out)
{
    char *end;

    *out = strtod(text, &end);
    return end > text && end == text + strspn(text, "0123456789.") ? end : NULL;
}

static const char *parse_FLAG(const char *text, void *field)
{
    *(option_FLAG *)field = !text || strcasecmp(text, "true") == 0;
    return *(option_FLAG *)field || strcasecmp(text, "false") == 0 ? NULL : "true or false";
}

/* Stores the index of `text` among `names`. `wanted` lists them. */
static const char *parse_choice(const char *text, unsigned *field, const char *const *names,
                                size_t count, const char *wanted)
{
    struct spelling spelling = {.typed = text};

    for (*field = 0; *field < count; ++*field) {
        if (names[*field] && strcasecmp(text, names[*field]) == 0)
            return NULL;
        if (names[*field])
            spelling_consider(&spelling, names[*field]);
    }
    return word_printf("%s (the nearest is %s)", wanted, spelling.nearest);
}

static const char *parse_PATHS(const char *text, void *field)
{
    static const char *const names[] = {"on", "rewrite", "off"};
    return parse_choice(text, field, names, ARRAY_SIZE(names), "on, rewrite or off");
}

static const char *parse_LEVEL(const char *text, void *field)
{
    static const char *const names[] = {NULL, "strict", "standard", "light", "minimal"};
    return parse_choice(text, field, names, ARRAY_SIZE(names),
                        "strict, standard, light or minimal");
}

static const char *parse_TEXT(const char *text, void *field)
{
    *(option_TEXT *)field = text;
    return *text ? NULL : "a value";
}

static const char *parse_STRING(const char *text, void *field)
{
    *(option_STRING *)field = text;
    return NULL;
}

static const char *parse_LIST(const char *text, void *field)
{
    words_add(field, text);
    return *text ? NULL : "a value";
}

/* Docker's sizes: a number and an optional unit of b, k, m, g or t. */
static bool parse_size(const char *text, uint64_t *out)
{
    static const char prefixes[] = "kmgt";
    double value;
    const char *unit = read_decimal(text, &value);
    if (!unit)
        return false;

    unit += *unit == ' ';
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    if (prefix) {
        value *= (double)(KIB << 10 * (prefix - prefixes));
        unit += tolower((unsigned char)unit[1]) == 'i' ? 2 : 1;
    }
    if ((*unit && strcasecmp(unit, "b") != 0) || value >= 0x1p62)
        return false;
    *out = (uint64_t)value;
    return true;
}

bool parse_tmpfs_option(const char *text, uint64_t *size, uint32_t *mode)
{
    char *end;

    if (strncmp(text, "mode=", 5) != 0)
        return strncmp(text, "size=", 5) == 0 && parse_size(text + 5, size);
    *mode = (uint32_t)MIN(strtoul(text + 5, &end, 8), UINT32_MAX);
    return end > text + 5 && !*end && *mode <= ALLPERMS;
}

static const char *parse_SIZE(const char *text, void *field)
{
    bool good = parse_size(text, field) && *(option_SIZE *)field > 0;
    return good ? NULL : "a size above zero, such as 512m or 1.5g";
}

static const char *parse_NUMBER(const char *text, void *field)
{
    const char *end = read_decimal(text, field);
    double value = *(option_NUMBER *)field;
    return end && !*end && value > 0 && value < 0x1p62 ? NULL : "a number above zero";
}

static const char *parse_COUNT(const char *text, void *field)
{
    double value;

    if (strchr(text, '.') || parse_NUMBER(text, &value))
        return "a whole number above zero";
    *(option_COUNT *)field = (option_COUNT)value;
    return NULL;
}

static double time_scale(const char *name, size_t len)
{
    static const struct {
        const char *name;
        double scale;
    } units[] = {
        {"ms", MILLISECOND},  {"s", SECOND},         {"m", 60 * SECOND},
        {"h", 3600 * SECOND}, {"d", 86400 * SECOND},
    };

    for (size_t i = 0; i < ARRAY_SIZE(units); i++)
        if (strlen(units[i].name) == len && strncasecmp(units[i].name, name, len) == 0)
            return units[i].scale;
    return 0;
}

/* Bare seconds, or parts with units: 1m30s. */
static const char *parse_DURATION(const char *text, void *field)
{
    static const char wanted[] = "a time above zero, such as 30, 1.5s or 10m";
    double total = 0, value;

    for (const char *part = text, *unit; *part; part = unit + strcspn(unit, "0123456789.")) {
        if (!(unit = read_decimal(part, &value)))
            return wanted;
        double scale =
            part == text && !*unit ? SECOND : time_scale(unit, strcspn(unit, "0123456789."));
        if (scale == 0)
            return wanted;
        total += value * scale;
    }
    if (total < 1 || total >= 0x1p62)
        return wanted;
    *(option_DURATION *)field = (nanos)total;
    return NULL;
}

bool parse_duration(const char *text, nanos *out)
{
    return !parse_DURATION(text, out);
}

const struct option_row option_rows[] = {
#define GROUP(title) {.help = (title)},
#define OPTION(name, letter, kind, field, value, help)                                             \
    {name,  letter, parse_##kind, offsetof(struct options, field), sizeof(option_##kind),          \
     value, help},
#include "abi/plan/options.def"
#undef OPTION
#undef GROUP
    {0},
};

const struct option_row *option_find(const char *name)
{
    options_for_each(row)
        if (row->name && strcasecmp(row->name, name) == 0)
            return row;
    return NULL;
}

struct spelling option_spelling(const char *typed)
{
    struct spelling spelling = {.typed = typed};

    options_for_each(row)
        if (row->name)
            spelling_consider(&spelling, row->name);
    return spelling;
}

const char *option_set(struct options *options, const struct option_row *row, const char *text)
{
    return row->parse(text, (char *)options + row->offset);
}

bool option_repeats(const struct option_row *row)
{
    return row->parse == parse_LIST;
}

bool option_takes_host_path(const struct option_row *row)
{
    return row->value &&
           (strncmp(row->value, "DIR", 3) == 0 || strncmp(row->value, "FILE", 4) == 0 ||
            strncmp(row->value, "HOST", 4) == 0);
}

static const struct option_row *find_letter(char letter)
{
    options_for_each(row)
        if (row->letter == letter)
            return row;
    return NULL;
}

/* Without an `attached` value, an option that needs one takes the next word. */
static int apply(struct options *options, const struct option_row *row, const char *attached)
{
    const char *text = attached;

    if (row->value && !text) {
        if (!*options->command)
            return complain(-EINVAL, "--%s needs a value: %s", row->name, row->value);
        text = *options->command++;
    }
    const char *wanted = option_set(options, row, text);
    return wanted ? complain(-EINVAL, "--%s needs %s, not '%s'", row->name, wanted, text) : 0;
}

static int parse_long(struct options *options, const char *name)
{
    size_t len = strcspn(name, "=");
    const char *typed = word_printf("%.*s", (int)len, name);
    const struct option_row *row = option_find(typed);

    if (!row)
        return complain(-EINVAL, "unknown option --%s; the nearest is --%s", typed,
                        option_spelling(typed).nearest);
    return apply(options, row, name[len] ? name + len + 1 : NULL);
}

static int parse_letters(struct options *options, const char *letters)
{
    for (; *letters; letters++) {
        const struct option_row *row = find_letter(*letters);
        const char *rest = letters + 1;

        if (!row)
            return complain(-EINVAL, "unknown option -%c; see cordon run --help", *letters);
        if (row->value || *rest == '=')
            return apply(options, row, *rest ? rest + (*rest == '=') : NULL);
        *(option_FLAG *)((char *)options + row->offset) = true;
    }
    return 0;
}

int options_parse_flags(struct options *options, char **words)
{
    options->command = words;
    for (const char *word; (word = *options->command) && word[0] == '-' && word[1];) {
        options->command++;
        if (strcmp(word, "--") == 0)
            break;
        int error =
            word[1] == '-' ? parse_long(options, word + 2) : parse_letters(options, word + 1);
        if (error)
            return error;
    }
    return 0;
}

/* Any other colon is part of the name. So is this one, if a slash ends the name. */
static void take_workspace_mode(struct options *options)
{
    const char *mode = strrchr(options->workspace ?: "", ':');

    options->workspace_through = word_among(mode, ":through");
    if (options->workspace_through)
        options->workspace =
            word_printf("%.*s", (int)(mode - options->workspace), options->workspace);
}

int options_parse(struct options *options, char **words)
{
    struct options stacked = *options;
    int error = options_parse_flags(options, words);

    if (!error && !options->help &&
        (options->policies.count || options->level || options->unset.count)) {
        error = presets_apply(&stacked, options) ?: options_parse_flags(&stacked, words);
        *options = stacked;
    }
    take_workspace_mode(options);
    return error;
}

int options_check_for_run(const struct options *options)
{
    if (options->name || options->foreground || options->die_with || options->socket)
        return complain(-EINVAL, "--name, --foreground, --die-with and --socket are for start");
    return 0;
}

void options_print_help(FILE *out)
{
    options_for_each(row) {
        if (!row->name) {
            fprintf(out, "\n%s:\n", row->help);
            continue;
        }
        int width = row->letter ? fprintf(out, "  -%c, ", row->letter) : fprintf(out, "      ");
        width += fprintf(out, "--%s %s", row->name, row->value ?: "");
        if (width >= HELP_COLUMN) {
            fputc('\n', out);
            width = 0;
        }
        fprintf(out, "%*s%s\n", HELP_COLUMN - width, "", row->help);
    }
}
