#!/bin/bash
# Fills one directory with 1,000,000 names, lists it, renames it and empties it.
seq 1000000 >names
mkdir wide
(cd wide && xargs touch) <names
find wide -type f -printf '%f\n' | sort -n -S 32M | cmp - names
mv wide moved
test -e moved/123456
rm -r moved
