subdir('proc')
subdir('rewrite')
subdir('stub')
