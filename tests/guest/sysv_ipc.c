/* System V shared memory, semaphores and message queues. Each case removes what it makes. */
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "tests/guest/support.h"

static struct shmid_ds segment_status(int id)
{
    struct shmid_ds status;
    CHECK_OK(shmctl(id, IPC_STAT, &status));
    return status;
}

TEST(a_removed_segment_lasts_until_its_last_detach)
{
    int id = CHECK_OK(shmget(IPC_PRIVATE, 5000, 0600));
    char *first = CHECK_OK(shmat(id, NULL, 0));
    CHECK_OK(shmctl(id, IPC_RMID, NULL));
    const char *second = CHECK_OK(shmat(id, NULL, SHM_RDONLY));
    CHECK_EXITED(CHILD(first[4999] = 'c', CHECK_EQ(segment_status(id).shm_nattch, 4)), 0);
    CHECK_EQ(second[4999], 'c');

    struct shmid_ds status = segment_status(id);
    CHECK(status.shm_nattch == 2 && status.shm_segsz == 5000 && status.shm_cpid == getpid());
    CHECK_EQ(status.shm_perm.mode, SHM_DEST | 0600);
    CHECK_ERRNO(shmdt(first + PAGE_BYTES), EINVAL);
    CHECK_OK(munmap(first, 2 * PAGE_BYTES));
    CHECK_EQ(segment_status(id).shm_nattch, 1);
    CHECK_OK(shmdt(second));
    CHECK_ERRNO(shmdt(second), EINVAL);
    CHECK_ERRNO(shmctl(id, IPC_STAT, &status), EINVAL);
}

TEST(a_removed_segment_goes_with_its_last_mapping)
{
    struct shmid_ds status;
    int id = CHECK_OK(shmget(IPC_PRIVATE, PAGE_BYTES, 0600));
    char *place = CHECK_OK(shmat(id, NULL, 0));
    CHECK_OK(shmctl(id, IPC_RMID, NULL));
    CHECK_OK(munmap(place, PAGE_BYTES));
    CHECK_ERRNO(shmctl(id, IPC_STAT, &status), EINVAL);
}

TEST(attaching_over_a_mapping_needs_shm_remap)
{
    int id = CHECK_OK(shmget(IPC_PRIVATE, PAGE_BYTES, 0600));
    char *anchor = CHECK_OK(shmat(id, NULL, 0)), *place = map_private(1);
    CHECK_OK(shmctl(id, IPC_RMID, NULL));
    CHECK_ERRNO(shmat(id, place, 0), EINVAL);
    CHECK_ERRNO(shmat(id, place + 1, SHM_REMAP), EINVAL);
    CHECK_ERRNO(shmat(id, NULL, SHM_REMAP), EINVAL);
    CHECK_EQ(shmat(id, place + 1, SHM_REMAP | SHM_RND), place);
    *place = 'p';
    CHECK_EQ(*anchor, 'p');
    CHECK_OK(shmdt(place));
    CHECK_EQ(shmat(id, place, 0), place);
}

TEST(keys_and_permissions)
{
    drop_privilege();
    key_t key = 0x63000000 + getpid();
    CHECK_ERRNO(shmget(key, 1, 0600), ENOENT);
    CHECK_ERRNO(shmget(key, 0, IPC_CREAT | 0600), EINVAL);
    int id = CHECK_OK(shmget(key, 100, IPC_CREAT | IPC_EXCL | 0400));
    CHECK_ERRNO(shmget(key, 100, IPC_CREAT | IPC_EXCL), EEXIST);
    CHECK_ERRNO(shmget(key, 101, 0), EINVAL);
    CHECK_ERRNO(shmget(key, 0, 0600), EACCES);
    CHECK_ERRNO(shmat(id, NULL, 0), EACCES);
    struct shmid_ds status = segment_status(id);
    status.shm_perm.mode = 0600;
    CHECK_OK(shmctl(id, IPC_SET, &status));
    CHECK_EQ(shmget(key, 0, 0600), id);
    CHECK_OK(shmctl(id, IPC_RMID, NULL));
    CHECK_ERRNO(shmget(key, 0, 0), ENOENT);
}

static int operate(int id, int index, int change, int flags)
{
    return semop(id, &(struct sembuf){index, (short)change, (short)flags}, 1);
}

TEST(semaphore_operations_are_all_or_nothing)
{
    int id = CHECK_OK(semget(IPC_PRIVATE, 2, 0600));
    unsigned short values[2] = {1, 0};
    CHECK_OK(semctl(id, 0, SETALL, values));
    CHECK_ERRNO(semop(id, (struct sembuf[]){{0, -1, 0}, {1, -1, IPC_NOWAIT}}, 2), EAGAIN);
    CHECK_ERRNO(semop(id, (struct sembuf[]){{1, 1, 0}, {0, 32767, 0}}, 2), ERANGE);
    CHECK_ERRNO(semtimedop(id, &(struct sembuf){0, 0, 0}, 1, &(struct timespec){0, 1000}), EAGAIN);
    CHECK_ERRNO(operate(id, 2, 1, 0), EFBIG);
    CHECK_ERRNO(semctl(id, 0, SETVAL, 32768), ERANGE);
    CHECK_ERRNO(semctl(id, 2, GETVAL), EINVAL);
    CHECK_OK(semctl(id, 0, GETALL, values));
    CHECK(values[0] == 1 && values[1] == 0);
    CHECK_OK(semctl(id, 0, IPC_RMID));
}

static void await_waiter(int id, int command)
{
    while (CHECK_OK(semctl(id, 0, command)) == 0)
        sched_yield();
}

TEST(a_waiter_sees_a_value_that_holds_for_a_moment)
{
    int id = CHECK_OK(semget(IPC_PRIVATE, 1, 0600));
    CHECK_OK(operate(id, 0, 1, 0));
    pid_t child = CHILD(CHECK_OK(operate(id, 0, 0, 0)), CHECK_ERRNO(operate(id, 0, -5, 0), EIDRM));
    await_waiter(id, GETZCNT);
    CHECK_EQ(semctl(id, 0, GETNCNT), 0);
    CHECK_OK(operate(id, 0, -1, 0));
    CHECK_OK(operate(id, 0, 1, 0));
    await_waiter(id, GETNCNT);
    CHECK_OK(semctl(id, 0, IPC_RMID));
    CHECK_EXITED(child, 0);
}

TEST(a_killed_holder_gives_its_semaphore_back)
{
    int id = CHECK_OK(semget(IPC_PRIVATE, 1, 0600));
    CHECK_OK(semctl(id, 0, SETVAL, 2));
    pid_t child = CHILD(CHECK_OK(operate(id, 0, -2, SEM_UNDO)), pause_forever());
    CHECK_OK(operate(id, 0, 0, 0));
    kill_and_reap(child);
    CHECK_EQ(semctl(id, 0, GETVAL), 2);
    CHECK_EQ(semctl(id, 0, GETPID), child);
    CHECK_EXITED(CHILD(CHECK_OK(operate(id, 0, 3, SEM_UNDO)), CHECK_OK(semctl(id, 0, SETVAL, 9))),
                 0);
    CHECK_EQ(semctl(id, 0, GETVAL), 9);
    CHECK_OK(semctl(id, 0, IPC_RMID));
}

struct message {
    long type;
    char text[8];
};

static int send_type(int id, long type, int flags)
{
    return msgsnd(id, &(struct message){type, "1234567"}, 8, flags);
}

static long receive_type(int id, long type, int flags)
{
    struct message message;
    return msgrcv(id, &message, 8, type, flags) == 8 ? message.type : -1;
}

TEST(messages_are_chosen_by_type)
{
    int id = CHECK_OK(msgget(IPC_PRIVATE, 0600));
    for (long type = 5; type > 0; type--)
        CHECK_OK(send_type(id, type, 0));
    CHECK_ERRNO(send_type(id, 0, 0), EINVAL);
    CHECK_EQ(receive_type(id, 3, 0), 3);
    CHECK_EQ(receive_type(id, -4, 0), 1);
    CHECK_EQ(receive_type(id, 5, MSG_EXCEPT), 4);
    CHECK_ERRNO(receive_type(id, 9, IPC_NOWAIT), ENOMSG);
    struct message cut = {0};
    CHECK_ERRNO(msgrcv(id, &cut, 2, 0, 0), E2BIG);
    CHECK_EQ(msgrcv(id, &cut, 2, 0, MSG_NOERROR), 2);
    CHECK_STREQ(cut.text, "12");
    struct msqid_ds status;
    CHECK_OK(msgctl(id, IPC_STAT, &status));
    CHECK(status.msg_qnum == 1 && status.msg_cbytes == 8 && status.msg_lrpid == getpid());
    CHECK_OK(msgctl(id, IPC_RMID, NULL));
}

TEST(a_full_queue_blocks_its_sender)
{
    int id = CHECK_OK(msgget(IPC_PRIVATE, 0600));
    struct msqid_ds status;
    CHECK_OK(msgctl(id, IPC_STAT, &status));
    status.msg_qbytes = 10;
    CHECK_OK(msgctl(id, IPC_SET, &status));
    CHECK_OK(send_type(id, 1, 0));
    CHECK_ERRNO(send_type(id, 2, IPC_NOWAIT), EAGAIN);

    handle(SIGUSR1, record_signal, SA_RESTART);
    pid_t child = CHILD(CHECK_ERRNO(send_type(id, 2, 0), EINTR));
    wait_until_asleep(child);
    CHECK_OK(kill(child, SIGUSR1));
    CHECK_EXITED(child, 0);
    child = CHILD(CHECK_OK(send_type(id, 3, 0)));
    CHECK_EQ(receive_type(id, 0, 0), 1);
    CHECK_EQ(receive_type(id, 0, 0), 3);
    CHECK_EXITED(child, 0);
    CHECK_OK(msgctl(id, IPC_RMID, NULL));
}

TEST(read_only_attachment_cannot_be_made_writable)
{
    int id = CHECK_OK(shmget(IPC_PRIVATE, 4096, 0600));
    char *reading = CHECK_OK(shmat(id, NULL, SHM_RDONLY)), *writing = CHECK_OK(shmat(id, NULL, 0));
    CHECK_OK(shmctl(id, IPC_RMID, NULL));
    CHECK_ERRNO(mprotect(reading, 4096, READ_WRITE), EACCES);
    *writing = 7;
    CHECK_EQ(*reading, 7);
    CHECK_OK(shmdt(reading));
}

/* Has the table a private row with this id, mode 640 and this first figure? */
static bool is_listed(const char *path, int id, long figure)
{
    char line[512], wanted[64];
    bool found = false;
    FILE *table = fopen(path, "r");
    CHECK(table);
    snprintf(wanted, sizeof wanted, "0 %d 640 %ld", id, figure);
    while (fgets(line, sizeof line, table)) {
        char row[64] = "", *rest = line;
        for (int i = 0; i < 4; i++)
            snprintf(row + strlen(row), 16, "%s%s", i ? " " : "", strtok_r(rest, " ", &rest));
        found |= strcmp(row, wanted) == 0;
    }
    fclose(table);
    return found;
}

TEST(proc_lists_each_kind)
{
    int segment = CHECK_OK(shmget(IPC_PRIVATE, 5000, 0640));
    int set = CHECK_OK(semget(IPC_PRIVATE, 3, 0640)), queue = CHECK_OK(msgget(IPC_PRIVATE, 0640));
    bool listed = is_listed("/proc/sysvipc/shm", segment, 5000) &&
                  is_listed("/proc/sysvipc/sem", set, 3) &&
                  is_listed("/proc/sysvipc/msg", queue, 0);
    CHECK_OK(shmctl(segment, IPC_RMID, NULL));
    CHECK_OK(semctl(set, 0, IPC_RMID));
    CHECK_OK(msgctl(queue, IPC_RMID, NULL));
    CHECK(listed && !is_listed("/proc/sysvipc/sem", set, 3));
}
