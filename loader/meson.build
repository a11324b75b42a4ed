subdir('elf')
subdir('program')
subdir('rewrite')
subdir('stub')
