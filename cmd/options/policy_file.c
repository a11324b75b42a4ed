#include "cmd/options/policy_file.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/host/message.h"
#include "cmd/options/options.h"
#include "cmd/options/text_file.h"

#define BLANKS           " \t\n"
#define POLICY_MEBIBYTES 1

/*
 * jansson keeps no positions. So once it has accepted the whole text, we step through that again,
 * and have it read one key or value at a time.
 */
struct reader {
    const char *path;
    const char *directory; /* with its final slash; empty for the current one */
    const char *at, *end;
    unsigned line;
    struct settings *settings;
};

#define REFUSE(reader, format, ...)                                                                \
    complain(-EINVAL, "%s, line %u: " format, (reader)->path, (reader)->line, __VA_ARGS__)

static void advance(struct reader *reader, size_t len)
{
    for (; len; len--, reader->at++)
        reader->line += *reader->at == '\n';
}

/* Moves to the next key, value or bracket, and returns its first byte. */
static char peek(struct reader *reader)
{
    advance(reader, strspn(reader->at, BLANKS ",:"));
    return *reader->at;
}

/* Like the other strings of the set-up, values last for the whole run. */
static json_t *take(struct reader *reader)
{
    json_error_t place;

    peek(reader);
    json_t *value = json_loadb(reader->at, reader->end - reader->at,
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &place);
    advance(reader, value ? place.position : reader->end - reader->at);
    return value;
}

/* Steps into an object or an array. */
static void enter(struct reader *reader)
{
    peek(reader);
    advance(reader, 1);
}

/* False at its end, which is then stepped over. */
static bool has_more(struct reader *reader)
{
    char next = peek(reader);

    advance(reader, next == '}' || next == ']');
    return next && next != '}' && next != ']';
}

static const char *as_typed(const json_t *value)
{
    if (json_is_boolean(value))
        return json_is_true(value) ? "true" : "false";
    if (json_is_integer(value))
        return word_printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (!json_is_real(value))
        return json_string_value(value);

    char *text = word_printf("%.9f", json_real_value(value)), *end = strchr(text, '\0');
    while (end[-1] == '0')
        end--;
    end[end[-1] == '.' ? -1 : 0] = '\0';
    return text;
}

/* No shell has seen the value, so `~/` is expanded here. */
static const char *host_path(const struct reader *reader, const char *path)
{
    const char *home = getenv("HOME");

    if (home && strncmp(path, "~/", 2) == 0)
        return word_printf("%s%s", home, path + 1);
    return path[0] == '/' || !path[0] ? path : word_printf("%s%s", reader->directory, path);
}

/* `variable` is the name that the value is for, or NULL. */
static int read_value(struct reader *reader, const struct option_row *row, const char *variable)
{
    struct options scratch = {0};
    struct settings *settings = reader->settings;
    json_t *value = take(reader);
    const char *text = as_typed(value);

    if (!text || (row->value && !variable && json_is_boolean(value)))
        return REFUSE(reader, "\"%s\" needs %s%s", row->name, row->value ?: "true or false",
                      option_repeats(row) ? ", or a list of them" : "");
    if (variable)
        text = word_printf("%s=%s", variable, text);
    const char *wanted = option_set(&scratch, row, text);
    if (wanted)
        return REFUSE(reader, "\"%s\" needs %s, not '%s'", row->name, wanted, text);
    if (option_takes_host_path(row) && !(strstr(row->value, "|off") && strcmp(text, "off") == 0))
        text = host_path(reader, text);

    settings->items = array_grow(settings->items, settings->count, sizeof *settings->items);
    settings->items[settings->count++] = (struct setting){row, text, reader->path, reader->line};
    return 0;
}

static int read_values(struct reader *reader, const struct option_row *row)
{
    bool variables = peek(reader) == '{' && row->value && strstr(row->value, "=VALUE");
    int error = 0;

    if (!option_repeats(row) || (peek(reader) != '[' && !variables))
        return read_value(reader, row, NULL);
    for (enter(reader); !error && has_more(reader);)
        error = read_value(reader, row, variables ? json_string_value(take(reader)) : NULL);
    return error;
}

static int read_version(struct reader *reader)
{
    const char *version = as_typed(take(reader)) ?: "";

    if (strcmp(version, word_printf("%d", POLICY_VERSION)) == 0)
        return 0;
    return REFUSE(reader, "this cordon reads policies of version %d, not '%s'", POLICY_VERSION,
                  version);
}

static int read_member(struct reader *reader, const char *key)
{
    const struct option_row *row = option_find(key);

    if (strcasecmp(key, "version") == 0 || strcasecmp(key, "comment") == 0) {
        take(reader);
        return 0;
    }
    if (!row) {
        struct spelling spelling = option_spelling(key);
        spelling_consider(&spelling, "version");
        spelling_consider(&spelling, "comment");
        return REFUSE(reader, "unknown key \"%s\"; the nearest is \"%s\"", key, spelling.nearest);
    }
    if (word_among(row->name, "policy", "help"))
        return REFUSE(reader, "\"%s\" is for the command line only", key);
    for (size_t i = 0; i < reader->settings->count; i++)
        if (reader->settings->items[i].row == row)
            return REFUSE(reader, "\"%s\" was set on line %u already", key,
                          reader->settings->items[i].line);
    return read_values(reader, row);
}

/* Comes first, since the keys of a later version would only confuse. */
static int check_version(struct reader reader)
{
    for (enter(&reader); has_more(&reader); take(&reader))
        if (strcasecmp(json_string_value(take(&reader)) ?: "", "version") == 0)
            return read_version(&reader);
    return 0;
}

static int check_syntax(struct reader reader)
{
    json_error_t problem;
    json_t *whole = json_loads(reader.at, JSON_REJECT_DUPLICATES, &problem);
    bool is_object = json_is_object(whole);

    if (!whole) {
        advance(&reader, MAX(problem.position - 1, 0));
        return REFUSE(&reader, "not valid JSON: %s", problem.text);
    }
    json_decref(whole);
    peek(&reader);
    return is_object ? 0 : REFUSE(&reader, "a policy is an object, such as %s", "{\"cpus\": 1}");
}

/* A policy that comes through a pipe has no directory of its own. */
static const char *directory_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    struct stat status;

    if (!slash || stat(path, &status) || !S_ISREG(status.st_mode) ||
        strcmp(path, "/dev/stdin") == 0)
        return "";
    return word_printf("%.*s", (int)(slash + 1 - path), path);
}

static int read_policy(const char *path, const char *text, struct settings *out)
{
    struct reader reader = {path, directory_of(path), text, strchr(text, '\0'), 1, out};
    int error = check_syntax(reader) ?: check_version(reader);

    for (enter(&reader); !error && has_more(&reader);)
        error = read_member(&reader, json_string_value(take(&reader)) ?: "");
    return error;
}

int policy_file_read(const char *path, struct settings *out)
{
    char *text;

    return text_file_read("--policy", path, POLICY_MEBIBYTES, &text)
               ?: read_policy(path, text, out);
}

int policy_file_load(const char *path, json_t *policy)
{
    struct settings checked = {0};
    char *text;
    int error = text_file_read("--learn", path, POLICY_MEBIBYTES, &text)
                    ?: read_policy(path, text, &checked);
    json_t *whole = error ? NULL : json_loads(text, 0, NULL), *value;
    const char *key;

    json_object_foreach(whole, key, value)
        json_object_set(policy, option_find(key) ? option_find(key)->name : key, value);
    json_decref(whole);
    free(checked.items);
    return error;
}
