/* Which option would have shared a path that the program did not find. A sentry chooses the path.
 */
#include <stdlib.h>
#include <string.h>

#include "cmd/plan/plan.h"
#include "cmd/plan/tools/find/places.h"
#include "cmd/plan/tools/find/search.h"
#include "cmd/plan/view/route.h"
#include "cmd/plan/view/view.h"

static bool host_tools_would_share(const struct plan *plan, const char *real)
{
    static struct tool_search search;

    if (plan->options->host_tools)
        return false;
    if (!search.view)
        tools_search(&search, &plan->view, plan->user.shell, plan->options->command[0]);
    return tools_share_holding(&search, real);
}

static const char *for_relative(const char *path)
{
    struct stat st;

    return strstr(path, "..") || lstat(path, &st)
               ? NULL
               : word_printf("%s, which is in this directory; --workspace . would share it", path);
}

/* A search of PATH that has failed. */
static const char *for_command(const struct plan *plan, const char *name)
{
    const char *found = caller_would_run(name);
    struct route route;

    if (!found || !route_find(found, &route) || !host_tools_would_share(plan, route.end))
        return NULL;
    return word_printf("%s, which your shell has at %s; --host-tools would share it", name, found);
}

static const char *for_absolute(const struct plan *plan, const char *path)
{
    struct route route;

    if (!route_find(path, &route) || view_is_system(route.end) ||
        view_users_share(&plan->view, route.end) || view_shows(&plan->view, route.end))
        return NULL;
    if (host_tools_would_share(plan, route.end))
        return word_printf("%s; --host-tools would share it", path);

    /* Programs try dot files unasked; and a stranger's link is no reason to share its target. */
    if (strstr(path, "/.") || route.links.count || place_refusal(route.end, S_ISDIR(route.mode)) ||
        (!S_ISREG(route.mode) && !S_ISDIR(route.mode)))
        return NULL;
    return word_printf("%s; -v %s:ro would share it", path, shell_word(path));
}

const char *plan_advise(const struct plan *plan, const char *missed)
{
    if (missed[0] != '/')
        return for_relative(missed);
    return strcmp(path_clean(missed, ".."), "/bin") == 0 ? for_command(plan, basename(missed))
                                                         : for_absolute(plan, missed);
}
