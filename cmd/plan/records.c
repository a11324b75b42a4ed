/* The files in which a run is recorded: --report, --audit and --learn. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/host/message.h"
#include "cmd/options/policy_file.h"
#include "cmd/output.h"
#include "cmd/plan/plan.h"
#include "warden/limits/report.h"
#include "warden/oversight/audit.h"
#include "warden/oversight/learn.h"

/* A policy that is there already is added to, so that each run can get further than the last. */
static int open_learnt(const char *path)
{
    bool is_stream = output_is_stream(path);
    int fd = output_open(path, is_stream ? O_WRONLY | O_APPEND : O_RDWR | O_CREAT, 0666);
    json_t *policy = json_pack("{si}", "version", POLICY_VERSION);
    struct stat st;

    if (fd < 0 || fstat(fd, &st))
        return complain_errno(fd < 0 ? fd : -errno, "--learn %s", path);

    int error = st.st_size && !is_stream ? policy_file_load(path, policy) : 0;

    if (error)
        return complain(error, "--learn %s: it would add to that file, which is no policy", path);
    learn_start(fd, policy);
    return 0;
}

int plan_open_records(const struct options *options)
{
    int error = 0;

    if (options->report)
        error = report_start(output_open(options->report, O_WRONLY | O_CREAT | O_TRUNC, 0666));
    if (options->audit && !error)
        error = audit_start(output_open(options->audit, O_WRONLY | O_CREAT | O_APPEND, 0600));
    return error ?: options->learn ? open_learnt(options->learn) : 0;
}
