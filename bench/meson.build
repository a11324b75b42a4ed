jobs_script = custom_target(output: 'jobs_script.c', input: 'jobs.sh', capture: true,
  command: [embed, 'jobs_script'])

bench_sources = [jobs_script, files('benchmark.c', 'chart.c', 'json.c', 'main.c', 'process.c',
  'common/outside.c', 'results.c', 'runner.c', 'common/scratch.c', 'common/stopwatch.c', 'table.c')]
bench_cases_sources = files('cases/files.c', 'cases/main.c', 'cases/processes.c',
  'cases/outbound.c', 'cases/streams.c', 'common/scratch.c', 'common/stopwatch.c')
