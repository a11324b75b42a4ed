#!/bin/bash
# A build of 10 GB: 2,000 objects of 4 MB, and two programs of 1 GB, which gold links from mapped
# objects into a mapped file. It runs both, and checks that every object is still as it was made.
head -c 4000000 /dev/urandom >data
for i in $(seq 2000); do
    printf '.data\n.globl part%d\npart%d: .incbin "data"\n.long %d\n' "$i" "$i" "$i" |
        as --noexecstack -o "part$i.o"
    cksum "part$i.o" >>sums
done
for last in 250 2000; do
    cat >main.c <<END
#include <stdio.h>
extern char part${last}[];
int main(void) { return fwrite(part$last, 4000000, 1, stdout) != 1 || *(int *)(part$last + 4000000) != $last; }
END
    seq -f 'part%g.o' $((last - 249)) "$last" | xargs cc -fuse-ld=gold -o "program$last" main.c
    "./program$last" >found
    cmp found data
done
test "$(du -sB1 . | cut -f1)" -ge 10000000000
seq -f 'part%g.o' 2000 | xargs cksum | cmp - sums
