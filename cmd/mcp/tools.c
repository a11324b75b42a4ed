#include "cmd/mcp/tools.h"

#include <string.h>

#define DEFAULT_TIMEOUT_S 60
#define TIMEOUT_MAX_S     1e9

extern const char mcp_tools[];

json_t *tools_describe(void)
{
    static json_t *all;

    all = all ?: json_loads(mcp_tools, 0, NULL);
    return all;
}

static json_t *schema_of(const char *name)
{
    json_t *description = NULL;
    size_t i;

    json_array_foreach(tools_describe(), i, description)
        if (strcmp(json_string_value(json_object_get(description, "name")), name) == 0)
            break;
    return json_object_get(description, "inputSchema");
}

static bool has_type(const json_t *value, const char *type)
{
    double number = json_number_value(value);

    if (strcmp(type, "integer") == 0)
        return json_is_number(value) && __builtin_fabs(number) < 0x1p62 &&
               number == (double)(int64_t)number;
    return strcmp(type, json_is_string(value)    ? "string"
                        : json_is_boolean(value) ? "boolean"
                        : json_is_number(value)  ? "number"
                                                 : "") == 0;
}

static void check_argument(const char *name, const json_t *value, const json_t *schema,
                           struct answer *answer)
{
    const char *type = json_string_value(json_object_get(schema, "type"));
    const json_t *minimum = json_object_get(schema, "minimum");

    if (!schema)
        answer_fail(answer, "there is no argument '%s'", name);
    else if (!has_type(value, type))
        answer_fail(answer, "'%s' must be of type %s", name, type);
    else if (minimum && json_number_value(value) < json_number_value(minimum))
        answer_fail(answer, "'%s' must be at least %g", name, json_number_value(minimum));
    else if (json_is_string(value) && strcmp(name, "content") != 0 &&
             strlen(json_string_value(value)) != json_string_length(value))
        answer_fail(answer, "'%s' cannot hold a NUL", name);
}

/* A mistake is the tool's error, not the protocol's, so that the model sees it. */
static bool arguments_fit(json_t *arguments, const json_t *schema, struct answer *answer)
{
    const char *name;
    json_t *value;
    void *next;
    size_t i;

    json_object_foreach_safe(arguments, next, name, value) {
        if (json_is_null(value)) /* how some models leave one out */
            json_object_del(arguments, name);
        else if (!answer->failed)
            check_argument(name, value,
                           json_object_get(json_object_get(schema, "properties"), name), answer);
    }
    json_array_foreach(json_object_get(schema, "required"), i, value)
        if (!json_object_get(arguments, json_string_value(value)))
            answer_fail(answer, "'%s' is missing", json_string_value(value));
    return !answer->failed;
}

bool tools_call(const char *sandbox, json_t *params, struct answer *answer)
{
    const struct {
        const char *name;
        tool *run;
    } tools[] = {
        {"run_command", tool_run_command}, {"run_code", tool_run_code},
        {"read_file", tool_read_file},     {"write_file", tool_write_file},
        {"list_files", tool_list_files},   {"show_diff", tool_show_diff},
    };
    const char *name = json_string_value(json_object_get(params, "name")) ?: "";
    struct tool_call call = {sandbox, json_object_get(params, "arguments"), .answer = answer};

    for (size_t i = 0; i < ARRAY_SIZE(tools); i++) {
        if (strcmp(name, tools[i].name) != 0)
            continue;
        if (arguments_fit(call.arguments, schema_of(name), answer)) {
            call.timeout =
                json_number_value(json_object_get(call.arguments, "timeout")) ?: DEFAULT_TIMEOUT_S;
            call.deadline = time_now() + (nanos)(MIN(call.timeout, TIMEOUT_MAX_S) * (double)SECOND);
            tools[i].run(&call);
        }
        return true;
    }
    return false;
}
