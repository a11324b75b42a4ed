#include "tests/security/gate.h"

#include <err.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "arch/x86_64/stub/context.h"

/* Position-independent, since it runs from a copy. */
__asm__(".text\n"
        "planted:\n"
        "planted_syscall:\n"
        "    mov 8(%rsp), %rax; mov %rcx, %r10; syscall; ret\n"
        "planted_int80:\n"
        "    mov 8(%rsp), %rax; push %rbx; mov %rdi, %rbx; int $0x80; pop %rbx; ret\n"
        "planted_clone:\n"
        "    mov $56, %eax; xor %esi, %esi; syscall; test %rax, %rax; jz 1f; ret\n"
        /* FUTEX_WAIT_PRIVATE on a word of this code, which never changes. */
        "1:  mov $202, %eax; lea planted(%rip), %rdi; and $-4, %rdi; mov $128, %esi\n"
        "    mov (%rdi), %edx; xor %r10d, %r10d; syscall; jmp 1b\n"
        "planted_end:\n");

extern const char planted[], planted_syscall[], planted_int80[], planted_clone[], planted_end[];

#define PLANTED_AT     (GATE_BASE + GATE_BYTES / 2)
#define COPY_OF(label) (PLANTED_AT + ((uintptr_t)(label) - (uintptr_t)planted))

typedef long entry(long a0, long a1, long a2, long a3, long a4, long a5, long nr);

void gate_open(void)
{
    if (mprotect((void *)GATE_BASE, GATE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
        err(2, "there is no gate: this program is for cordon alone");
    memcpy((void *)PLANTED_AT, planted, COPY_OF(planted_end) - PLANTED_AT);
}

long gate_syscall(long a0, long a1, long a2, long a3, long a4, long a5, long nr)
{
    return ((entry *)COPY_OF(planted_syscall))(a0, a1, a2, a3, a4, a5, nr);
}

long gate_int80(long a0, long a1, long a2, long a3, long a4, long a5, long nr)
{
    return ((entry *)COPY_OF(planted_int80))(a0, a1, a2, a3, a4, a5, nr);
}

long gate_clone_mute(long flags)
{
    return ((entry *)COPY_OF(planted_clone))(flags, 0, 0, 0, 0, 0, 0);
}

void gate_block_signals(void)
{
    const uint64_t all = UINT64_MAX;
    GATE(rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all);
}

struct mailbox *gate_mailbox(void)
{
    return this_thread()->mailbox;
}

void gate_become(struct mailbox *mailbox)
{
    GATE(getppid, mailbox, HELLO_MAGIC);
    this_thread()->mailbox = mailbox;
}

long gate_ask(uint32_t nr, const long args[6])
{
    struct mailbox *mailbox = gate_mailbox();
    mailbox->nr = nr;
    mailbox->sequence++;
    GATE(getppid, args[0], args[1], args[2], args[3], args[4], args[5]);
    mailbox->order_count = 0;
    return mailbox->result;
}
