/*
 * mapper: obeys one letter a line, and exits with 1 if a mapping ever shows the wrong file.
 *   m   a child maps a new file, and prints "mapped"
 *   s   children and their threads map new files until the input ends
 *   p   prints "alive"
 */
#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 3

static void map_new_file(long mark)
{
    int fd = memfd_create("mapper", 0);
    if (fd < 0 || write(fd, &mark, sizeof mark) != sizeof mark)
        err(1, "memfd");
    long *shown = mmap(NULL, sizeof mark, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shown == MAP_FAILED)
        err(1, "mmap");
    if (*shown != mark)
        errx(1, "mapped file %#lx in place of %#lx", *shown, mark);
    munmap(shown, sizeof mark);
    close(fd);
}

static void *map_until_hang_up(void *unused)
{
    long mark = (long)gettid() << 32;
    do
        map_new_file(++mark);
    while (poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 0) == 0);
    return NULL;
}

static void map_in_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, map_until_hang_up, NULL))
            errx(1, "pthread_create");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

int main(void)
{
    setlinebuf(stdout);
    puts("ready");
    for (int letter; (letter = getchar()) != EOF;) {
        if (letter == 'p')
            puts("alive");
        if ((letter != 'm' && letter != 's') || fork() != 0)
            continue;
        if (letter == 's')
            map_in_threads();
        else
            map_new_file(1);
        puts("mapped");
        _exit(0);
    }
    int failed = 0;
    for (int status; wait(&status) > 0;)
        failed |= status != 0;
    return failed;
}
