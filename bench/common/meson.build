bench_common_sources = files('scratch.c', 'stopwatch.c')
bench_sources += files('outside.c')
