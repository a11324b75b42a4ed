/* The guest's registers, and how Linux passes a syscall in them. Freestanding. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/user.h>

#define SYSCALL_BYTES   2   /* of the instruction */
#define FPU_STATE_BYTES 512 /* as a new thread inherits it */

#define USER_CS 0x33
#define USER_SS 0x2b

/* In the order of the kernel's struct sigcontext. */
struct regs {
    uint64_t r8, r9, r10, r11, r12, r13, r14, r15;
    uint64_t rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, flags;
};

/* The words of a signal context that describe the last fault. */
struct fault {
    uint64_t error, trap, old_mask, address;
};

/* Each of these names a member of struct regs. */
#define REG_IP     rip
#define REG_SP     rsp
#define REG_CALL   rax /* the syscall's number, on entry */
#define REG_RESULT rax

/* An initialiser for the six arguments of a syscall. */
#define REGS_ARGUMENTS(r)                                                                          \
    {                                                                                              \
        (r)->rdi, (r)->rsi, (r)->rdx, (r)->r10, (r)->r8, (r)->r9                                   \
    }

/* A tracer sees the words of struct user_regs_struct. These are places among them. */
#define USER_AT(name) (offsetof(struct user_regs_struct, name) / sizeof(uint64_t))
#define USER_CALL     USER_AT(orig_rax)
#define USER_RESULT   USER_AT(rax)
#define USER_WORDS    (sizeof(struct user_regs_struct) / sizeof(uint64_t))

/* Where a tracer sees each word of struct regs. */
static inline size_t user_place(size_t word)
{
    static const uint8_t places[sizeof(struct regs) / sizeof(uint64_t)] = {
        USER_AT(r8),  USER_AT(r9),  USER_AT(r10), USER_AT(r11), USER_AT(r12), USER_AT(r13),
        USER_AT(r14), USER_AT(r15), USER_AT(rdi), USER_AT(rsi), USER_AT(rbp), USER_AT(rbx),
        USER_AT(rdx), USER_AT(rax), USER_AT(rcx), USER_AT(rsp), USER_AT(rip), USER_AT(eflags)};
    return places[word];
}

static inline void regs_to_user(const struct regs *regs, uint64_t user[USER_WORDS])
{
    for (size_t i = 0; i < sizeof *regs / sizeof *user; i++)
        __builtin_memcpy(&user[user_place(i)], (const char *)regs + i * sizeof *user, sizeof *user);
    user[USER_AT(cs)] = USER_CS;
    user[USER_AT(ss)] = USER_SS;
}

static inline void regs_from_user(struct regs *regs, const uint64_t user[USER_WORDS])
{
    for (size_t i = 0; i < sizeof *regs / sizeof *user; i++)
        __builtin_memcpy((char *)regs + i * sizeof *user, &user[user_place(i)], sizeof *user);
}
