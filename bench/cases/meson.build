bench_cases_sources = files('files.c', 'main.c', 'outbound.c', 'processes.c', 'streams.c')
