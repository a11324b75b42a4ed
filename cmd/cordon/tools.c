/* cordon tools: what --host-tools would share, for the same options and in the same shell. */
#include "cmd/plan/tools/tools.h"

#include <stdio.h>

#include "base/host/message.h"
#include "base/host/status.h"
#include "cmd/commands.h"
#include "cmd/options/options.h"
#include "cmd/plan/process/user.h"
#include "cmd/plan/view/view.h"

#define PATH_COLUMN 40

static void print_shares(const struct table *shares)
{
    puts("Shared read-only:");
    for (const struct row *row = shares->rows; row < shares->rows + shares->count; row++)
        printf("  %-*s for %s\n", PATH_COLUMN, shell_word(row->key), shell_word(row->value));
}

static void print_left_out(struct table *left_out, const struct view *view)
{
    const char *heading = "\nLeft out:\n";

    table_sort(left_out);
    for (const struct row *row = left_out->rows; row < left_out->rows + left_out->count; row++) {
        if (view_shows(view, row->key))
            continue;
        printf("%s  %-*s %s\n", heading, PATH_COLUMN, shell_word(row->key),
               (const char *)row->value);
        heading = "";
    }
}

int command_tools(char **words)
{
    static struct options options;
    struct user user;
    struct view view;
    struct tools tools;

    if (options_parse(&options, words))
        return STATUS_FAILED;
    if (options.help) {
        puts("usage: cordon tools [OPTIONS] [PROGRAM]\n\n"
             "Lists what `cordon run --host-tools` would share. The options are those of run.");
        return 0;
    }
    options.host_tools = messaging.quiet = true;

    struct options homeless = options;

    homeless.home = NULL; /* which would be made */
    if (user_choose(&user, &options) || view_build(&view, &homeless, &user) ||
        tools_add(&tools, &view, &options, &user))
        return STATUS_FAILED;

    print_shares(&tools.search.shares);
    print_left_out(&tools.search.left_out, &view);
    puts("\nVariables:");
    for (size_t i = 0; i < tools.variables.count; i++)
        printf("  %s\n", shell_word(tools.variables.items[i]));
    return 0;
}
