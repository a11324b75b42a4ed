rewriter_sources = files('binary.c', 'functions.c', 'instructions.c', 'references.c', 'rewrite.c',
  'verdicts.c')
capstone = dependency('capstone', include_type: 'system')

unit_sources += rewriter_sources + files('../../warden/cache.c', '../../warden/rewrite_cache.c')
unit_dependencies += [capstone, dependency('nettle')]
