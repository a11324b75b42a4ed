rewriter_sources = files('binary.c', 'functions.c', 'instructions.c', 'references.c', 'rewrite.c',
  'verdicts.c')
capstone = dependency('capstone', include_type: 'system')

