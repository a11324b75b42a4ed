subdir('secrets')
subdir('stored')
subdir('warden')
