rewriter_sources += files('binary.c', 'functions.c', 'rewrite.c')
capstone = dependency('capstone', include_type: 'system')

