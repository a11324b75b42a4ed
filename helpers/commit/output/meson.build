commit_sources += files('layer.c', 'patch.c', 'review.c', 'summary.c')
