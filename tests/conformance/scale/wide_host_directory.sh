#!/bin/bash
# Lists a directory of 1,000,000 names that the host has made, and looks at each file.
# On the host: seq 1000000 | xargs touch
test "$(python3 -c 'import os; print(sum(e.stat().st_nlink for e in os.scandir()))')" = 1000000
