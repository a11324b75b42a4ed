/* The tools that tools.json describes. None can change what the sandbox may do. */
#pragma once

#include "base/timer.h"
#include "cmd/mcp/answer.h"

/* One call, whose arguments fit the tool's schema. */
struct tool_call {
    const char *sandbox;
    json_t *arguments;
    double timeout; /* in seconds */
    nanos deadline;
    struct answer *answer;
};

typedef void tool(const struct tool_call *call);
tool tool_run_command, tool_run_code, tool_read_file, tool_write_file, tool_list_files,
    tool_show_diff;

static inline const char *tool_text(const struct tool_call *call, const char *name)
{
    return json_string_value(json_object_get(call->arguments, name));
}

json_t *tools_describe(void);
/* Serves the `params` of a `tools/call`. False if they name no tool. */
bool tools_call(const char *sandbox, json_t *params, struct answer *answer);
