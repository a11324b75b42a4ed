jobs_script = custom_target(output: 'jobs_script.c', input: 'jobs.sh', capture: true,
  command: [embed, 'jobs_script'])

bench_sources = [jobs_script, files('benchmark.c', 'chart.c', 'json.c', 'main.c', 'process.c',
  'results.c', 'runner.c', 'table.c')]

subdir('cases')
subdir('common')
