rewriter_sources += files('detours.c', 'instructions.c', 'references.c', 'verdicts.c')
