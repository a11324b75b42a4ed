/* `cordon bench`: chooses the benchmarks and runners, and takes their samples in turn. */
#include <errno.h>
#include <fnmatch.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/common/require.h"
#include "bench/common/scratch.h"
#include "bench/results.h"

#define EXIT_USAGE 125

static const char usage[] =
    "usage: cordon bench [OPTIONS] [NAME...]\n"
    "\n"
    "Times this host natively, in cordon, and in each other sandbox that is installed.\n"
    "A NAME is a benchmark, a group or a glob; the default is `syscalls true`, and `all` is all.\n"
    "\n"
    "  --runners A,B   use only these runners\n"
    "  --runs N        samples of each, interleaved (default 3)\n"
    "  --seconds S     how long a sample repeats its operation (default 0.1)\n"
    "  --json          print JSON instead of the table\n"
    "  --svg FILE      draw a chart too\n"
    "  --list          name the benchmarks and runners\n";

static struct {
    int runs;
    double seconds;
    bool json;
    char *runners;
    FILE *chart;
} options = {.runs = 3, .seconds = 0.1};

static char scratch[SCRATCH_PATH_MAX];

static void list_names(void)
{
    for (const struct benchmark *each = benchmarks; each < benchmarks + benchmark_count; each++)
        printf("%-10s%-14s%s\n", groups[each->group].name, each->name, each->title);
    putchar('\n');
    for (int runner = 0; runner < RUNNER_COUNT; runner++)
        printf("%-10s%-14s%s\n", "runner", runners[runner].name, runners[runner].description);
}

static double parse_number(const char *option, double least, double greatest)
{
    char *end;
    double value = strtod(optarg, &end);
    if (*end || !(value >= least && value <= greatest))
        errx(EXIT_USAGE, "%s takes a number from %g to %g", option, least, greatest);
    return value;
}

static void parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"runners", required_argument, NULL, 'r'}, {"runs", required_argument, NULL, 'n'},
        {"seconds", required_argument, NULL, 's'}, {"json", no_argument, NULL, 'j'},
        {"svg", required_argument, NULL, 'g'},     {"list", no_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},          {0},
    };
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 'r':
            options.runners = optarg;
            break;
        case 'n':
            options.runs = (int)parse_number("--runs", 1, RUNS_MAX);
            break;
        case 's':
            options.seconds = parse_number("--seconds", 0.001, 60);
            break;
        case 'j':
            options.json = true;
            break;
        case 'g':
            options.chart = fopen(optarg, "we");
            if (!options.chart)
                err(EXIT_USAGE, "--svg %s", optarg);
            break;
        case 'l':
            list_names();
            exit(EXIT_SUCCESS);
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            exit(EXIT_USAGE);
        }
    }
}

static bool is_named(const struct benchmark *benchmark, const char *name)
{
    return strcmp(name, "all") == 0 || strcmp(name, groups[benchmark->group].name) == 0 ||
           fnmatch(name, benchmark->name, 0) == 0;
}

static void choose_benchmarks(struct results *results, char *const *names)
{
    results->rows = calloc(benchmark_count, sizeof *results->rows);
    REQUIRE(results->rows);
    for (; *names; names++) {
        bool found = false;
        for (size_t i = 0; i < benchmark_count; i++) {
            if (is_named(&benchmarks[i], *names)) {
                results->rows[i].benchmark = &benchmarks[i];
                found = true;
            }
        }
        if (!found)
            errx(EXIT_USAGE, "no benchmark is named '%s'; --list names them", *names);
    }
    for (size_t i = 0; i < benchmark_count; i++)
        if (results->rows[i].benchmark)
            results->rows[results->row_count++].benchmark = results->rows[i].benchmark;
}

static bool is_installed(enum runner runner)
{
    return !runners[runner].program || program_exists(runners[runner].program);
}

static void choose_runners(struct results *results)
{
    if (!options.runners) {
        for (int runner = 0; runner < RUNNER_COUNT; runner++)
            results->uses[runner] = is_installed(runner);
    }
    for (const char *name; (name = strsep(&options.runners, ","));) {
        int runner = 0;
        while (runner < RUNNER_COUNT && strcmp(runners[runner].name, name) != 0)
            runner++;
        if (runner == RUNNER_COUNT)
            errx(EXIT_USAGE, "no runner is named '%s'; --list names them", name);
        if (!is_installed(runner))
            errx(EXIT_USAGE, "%s needs %s in $PATH", name, runners[runner].program);
        results->uses[runner] = true;
    }
}

static void remove_scratch(void)
{
    scratch_remove(scratch);
}

/* A sandbox passes on little of the environment, and some variables slow a native program down. */
static void keep_only_path(void)
{
    char *path = getenv("PATH");
    path = path ? strdup(path) : NULL;
    REQUIRE(clearenv() == 0 && (!path || setenv("PATH", path, true) == 0));
    free(path);
}

/* Works in a directory, and with a cache, that are this run's own. */
static void enter_scratch(void)
{
    char cache[SCRATCH_PATH_MAX + 8];
    REQUIRE(scratch_make(scratch, "/tmp") && atexit(remove_scratch) == 0 && chdir(scratch) == 0);
    snprintf(cache, sizeof cache, "%s/" CACHE_DIRECTORY, scratch);
    keep_only_path();
    REQUIRE(mkdir(cache, 0700) == 0 && setenv("XDG_CACHE_HOME", cache, true) == 0);
}

static const char *find_cases_program(void)
{
    static char path[PATH_MAX + 32];
    char self[PATH_MAX];
    REQUIRE(realpath("/proc/self/exe", self));
    snprintf(path, sizeof path, "%s/cordon-bench-cases", dirname(self));
    return path;
}

PRINTF(1, 2) static void show_progress(const char *format, ...)
{
    if (!isatty(STDERR_FILENO))
        return;
    va_list args;
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputs("\033[K\r", stderr);
}

static void take_sample(struct trial *trial, struct series *series)
{
    if (trial->benchmark->measure(trial, &series->samples[series->count])) {
        series->count++;
        return;
    }
    series->count = 0;
    series->error = strdup(trial->outcome.error);
}

/* Runners take turns, so that a change in the host's load falls on all of them. */
static void fill_row(const struct results *results, struct row *row)
{
    struct trial trial = {.benchmark = row->benchmark,
                          .cases_program = find_cases_program(),
                          .seconds = options.seconds};
    if (!trial_begin(&trial))
        row->skipped = strdup(trial.outcome.error);
    for (int run = 1; run <= options.runs && !row->skipped; run++) {
        for (trial.runner = 0; trial.runner < RUNNER_COUNT; trial.runner++) {
            if (!results->uses[trial.runner] || row->series[trial.runner].error)
                continue;
            show_progress("[%td/%zu] %s, run %d of %d: %s", row - results->rows + 1,
                          results->row_count, row->benchmark->title, run, options.runs,
                          runners[trial.runner].name);
            take_sample(&trial, &row->series[trial.runner]);
        }
    }
    trial_end(&trial);
}

/* A peer that cannot run on this host is worth a note, but is no failure of ours. */
static bool cordon_failed(const struct row *row)
{
    return row->series[RUNNER_CORDON].error || row->series[RUNNER_REWRITTEN].error ||
           row->series[RUNNER_TRAPPED].error;
}

int main(int argc, char **argv)
{
    static struct results results;
    program_invocation_short_name = argv[0] = "cordon: bench";
    parse_options(argc, argv);
    const char *cordon = getenv("CORDON");
    for (int runner = RUNNER_CORDON; cordon && runner <= RUNNER_TRAPPED; runner++)
        runners[runner].program = cordon;

    processes_init();
    choose_benchmarks(&results,
                      optind < argc ? argv + optind : (char *[]){"syscalls", "true", NULL});
    enter_scratch();
    choose_runners(&results);
    bool failed = false;
    for (struct row *row = results.rows; row < results.rows + results.row_count; row++) {
        fill_row(&results, row);
        failed |= cordon_failed(row);
    }
    show_progress("%s", "");

    (options.json ? write_json : write_table)(&results, stdout);
    if (options.chart) {
        write_chart(&results, options.chart);
        if (fclose(options.chart) != 0)
            err(EXIT_FAILURE, "cannot write the chart");
    }
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
