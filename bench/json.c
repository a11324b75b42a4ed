/* The results as JSON. A number that could not be had is null. */
#include <jansson.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bench/common/require.h"
#include "bench/results.h"

static const char *const unit_names[] = {
    [UNIT_SECONDS] = "seconds",
    [UNIT_BYTES] = "bytes",
    [UNIT_RATIO] = "ratio",
    [UNIT_CORES] = "cores",
};

static json_t *series_json(const struct series *series)
{
    if (series->error)
        return json_pack("{ss}", "error", series->error);
    json_t *samples = json_array();
    for (size_t i = 0; i < series->count; i++)
        json_array_append_new(samples, json_real(series->samples[i].value));
    struct summary summary = summarize(series);
    return json_pack("{sf sf sf so? so}", "median", summary.median, "min", summary.least, "max",
                     summary.greatest, "cpu", json_real(summary.cpu), "samples", samples);
}

static json_t *row_json(const struct row *row)
{
    json_t *by_runner = json_object();
    for (int runner = 0; runner < RUNNER_COUNT; runner++) {
        const struct series *series = &row->series[runner];
        if (series->count || series->error)
            json_object_set_new(by_runner, runners[runner].name, series_json(series));
    }
    return json_pack("{ss ss* so? so? so}", "title", row->benchmark->title, "skipped", row->skipped,
                     "slowdown", json_real(row_slowdown(row)), "lead", json_real(row_lead(row)),
                     "runners", by_runner);
}

static json_t *group_json(const struct results *part, const struct group_info *group)
{
    json_t *rows = json_object();
    for (size_t i = 0; i < part->row_count; i++)
        json_object_set_new(rows, part->rows[i].benchmark->name, row_json(&part->rows[i]));
    return json_pack("{ss ss so? so? so}", "unit", unit_names[group->unit], "cpu_unit",
                     unit_names[group->cpu_unit], "slowdown",
                     json_real(geometric_mean(part, row_slowdown)), "lead",
                     json_real(geometric_mean(part, row_lead)), "benchmarks", rows);
}

void write_json(const struct results *results, FILE *out)
{
    struct utsname host;
    REQUIRE(uname(&host) == 0);
    json_t *all = json_pack("{s{ss si}}", "host", "kernel", host.release, "cpus",
                            (int)sysconf(_SC_NPROCESSORS_ONLN));
    for (int group = 0; group < GROUP_COUNT; group++) {
        struct results part = results_of_group(results, group);
        if (part.row_count)
            json_object_set_new(all, groups[group].name, group_json(&part, &groups[group]));
    }
    REQUIRE(json_dumpf(all, out, JSON_INDENT(2) | JSON_REAL_PRECISION(5)) == 0);
    fputc('\n', out);
    json_decref(all);
}
