subdir('helpers')
subdir('secrets')
subdir('stored')
subdir('warden')
