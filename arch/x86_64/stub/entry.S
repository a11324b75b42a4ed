/* The ways into and out of the stub. See loader/stub/entry.h. */
#include <asm/errno.h>
#include <asm/unistd.h>

#include "loader/stub/thread.h"

#define REG(n) (THREAD_REGS + 8 * (n))
#define RSP    REG(15)
#define RIP    REG(16)
#define FLAGS  REG(17)

.macro function name
    .globl \name
    .hidden \name
    .p2align 4
\name:
.endm

.macro label name
    .globl \name
    .hidden \name
\name:
.endm

/* Runs `op` on each register but %rsp, with its place in the thread that %rsp points at. */
.macro each_register op
    .set index, 0
    .irp reg, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx
    \op %\reg, REG(index)(%rsp)
    .set index, index + 1
    .endr
.endm

.macro save reg, place:vararg
    mov \reg, \place
.endm

.macro load reg, place:vararg
    mov \place, \reg
.endm

/* ---- The gate: the only `syscall` instructions that the filter takes at their word. ---- */
    .section .gate, "ax"

function host_syscall
    mov 8(%rsp), %rax
    mov %rcx, %r10
    syscall
    ret

/* A kick that lands before host_futex_wait_end makes it return -EINTR. */
function host_futex_wait
    mov %rcx, %r10
    mov $-1, %r9d               /* FUTEX_BITSET_MATCH_ANY */
    mov $-EINTR, %rax
    mov %gs:THREAD_MAILBOX, %rcx
    cmpl $0, MAILBOX_ATTENTION(%rcx)
    jne host_futex_wait_end
    mov $__NR_futex, %eax
    syscall
label host_futex_wait_end
    ret

function host_sigreturn
    mov $__NR_rt_sigreturn, %eax
    syscall
    ud2

function host_clone_thread
    mov $__NR_clone, %eax
    syscall
    test %rax, %rax
    jz 1f
    ret
1:  mov %rsp, %rdi
    call *%rdx

    .text

function _start
    mov %rsp, %rdi
    call zygote_start

function run_on_stack
    mov %rdi, %rsp
    call *%rsi

/*
 * From a trampoline, with the return address in %rcx. Nothing may be pushed on the guest's stack:
 * it has a red zone, and Go's may have no room at all.
 */
function stub_entry
    mov %rsp, %gs:RSP
    mov %gs:THREAD_SELF, %rsp
    pushfq
    pop %r11
    cld
    each_register save
    mov %rcx, RIP(%rsp)
    mov %r11, FLAGS(%rsp)
    mov %rsp, %rdi
    call serve_rewritten

/*
 * From here to stub_exit_end nothing is changed but registers, so a kick that lands in between
 * just starts it again. That closes the gap between the test of `attention` and the last jump.
 */
label stub_exit
    mov %gs:THREAD_SELF, %rsp
    mov THREAD_MAILBOX(%rsp), %rax
    cmpl $0, MAILBOX_ATTENTION(%rax)
    jne 1f
    pushq FLAGS(%rsp)
    popfq
    each_register load
    mov RSP(%rsp), %rsp
    jmp *%gs:RIP
label stub_exit_end
1:  mov %rsp, %rdi
    call collect_signal
    jmp stub_exit

/* ---- A fault between these labels resumes at guarded_fault, so none of them uses the stack. ---- */
label guarded_start

function guest_copy
    mov %rdx, %rcx
    cmp $64, %rcx
    jae 3f
    cmp $8, %rcx
    jb 2f
1:  mov (%rsi), %rax            /* `rep movsb` is slow to start */
    mov %rax, (%rdi)
    add $8, %rsi
    add $8, %rdi
    sub $8, %rcx
    cmp $8, %rcx
    jae 1b
2:  jrcxz 4f
    mov (%rsi), %al
    mov %al, (%rdi)
    inc %rsi
    inc %rdi
    dec %rcx
    jmp 2b
3:  rep movsb
4:  mov $1, %eax
    ret

function guest_zero
    mov %rsi, %rcx
    xor %eax, %eax
    rep stosb
    mov $1, %eax
    ret

function guest_probe_write
    lock orb $0, (%rdi)
    mov $1, %eax
    ret

function guest_copy_string
    xor %r8d, %r8d
1:  cmp %rdx, %r8
    je 2f
    movzbl (%rsi, %r8), %eax
    mov %al, (%rdi, %r8)
    inc %r8
    test %al, %al
    jnz 1b
2:  mov %r8, (%rcx)
    mov $1, %eax
    ret

function guest_exchange
    mov (%rsi), %eax
    lock cmpxchg %edx, (%rdi)
    mov %eax, (%rsi)
    mov $1, %eax
    ret

.macro fpu_transfer extended, legacy
    mov %rsi, %rax
    mov %rsi, %rdx
    shr $32, %rdx
    test %rsi, %rsi
    jz 1f
    \extended (%rdi)
    jmp 2f
1:  \legacy (%rdi)
2:  mov $1, %eax
    ret
.endm

function guest_save_fpu
    fpu_transfer xsave64, fxsave64

function guest_load_fpu
    fpu_transfer xrstor64, fxrstor64

label guarded_end
label guarded_fault
    xor %eax, %eax
    ret

/* ---- The compiler calls these on its own. ---- */
function memcpy
    mov %rdi, %rax
    mov %rdx, %rcx
    rep movsb
    ret

function memset
    mov %rdi, %r8
    mov %esi, %eax
    mov %rdx, %rcx
    rep stosb
    mov %r8, %rax
    ret

    .section .note.GNU-stack, "", @progbits
