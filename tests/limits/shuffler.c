/*
 * shuffler SEED: changes files of all sizes at random, in the current directory, and prints a
 * digest of all that it reads back. Any two kernels must print the same.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/compiler.h"

#define FILES 48
#define STEPS 2500

static int fds[FILES];
static uint64_t buffer[MIB / 8], digest;

static void must(bool worked, const char *what)
{
    if (!worked)
        err(1, "%s", what);
}

/* Small values are as likely as large ones. */
static size_t pick_below(size_t limit)
{
    return random() % MAX(limit >> random() % 4 * 3, 1);
}

static void read_back(int fd, size_t len, off_t at)
{
    ssize_t count = pread(fd, buffer, len, at);

    must(count >= 0, "pread");
    memset((char *)buffer + count, 0, -(size_t)count % 8);
    for (ssize_t i = 0; i * 8 < count; i++)
        digest = (digest ^ buffer[i]) * 0x9e3779b97f4a7c15 + (digest >> 29);
    digest += count;
}

static void store(int fd, size_t len, off_t at)
{
    off_t size = lseek(fd, 0, SEEK_END);

    if (at >= size)
        return;
    char *view = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    must(view != MAP_FAILED, "mmap");
    memcpy(view + at, buffer, MIN(len, (size_t)(size - at)));
    munmap(view, size);
}

static void replace(int *fd)
{
    if (*fd)
        close(*fd);
    *fd = open(".", O_TMPFILE | O_RDWR, 0600);
    must(*fd > 0, "open");
}

static void change(int *fd, size_t len, off_t at)
{
    int choice = (int)(random() % 100);

    memset(buffer, (int)(random() % 255) + 1, len);
    if (choice < 35)
        must(pwrite(*fd, buffer, len, at) == (ssize_t)len, "pwrite");
    else if (choice < 50)
        must(pwrite(*fd, buffer, len, lseek(*fd, 0, SEEK_END)) == (ssize_t)len, "append");
    else if (choice < 58)
        must(!fallocate(*fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at, (off_t)len), "punch");
    else if (choice < 62)
        must(!fallocate(*fd, choice % 2 * FALLOC_FL_KEEP_SIZE, at, (off_t)len), "fallocate");
    else if (choice < 66)
        must(!ftruncate(*fd, at), "ftruncate");
    else if (choice < 68)
        store(*fd, len, at);
    else if (choice < 69)
        replace(fd);
    else
        read_back(*fd, len, at);
}

int main(int argc, char **argv)
{
    srandom(argc > 1 ? strtoul(argv[1], NULL, 10) : 0);
    for (int i = 0; i < FILES; i++)
        replace(&fds[i]);
    for (int step = 0; step < STEPS; step++) {
        int file = (int)(random() % FILES);
        size_t len = pick_below(file % 2 ? sizeof buffer : 8 * KIB) + 1;

        change(&fds[file], len, (off_t)pick_below(file % 3 ? 4 * MIB : 64 * KIB));
    }
    for (int i = 0; i < FILES; i++) {
        for (off_t at = 0; at < lseek(fds[i], 0, SEEK_END); at += sizeof buffer)
            read_back(fds[i], sizeof buffer, at);
        printf("%016lx\n", digest);
    }
}
