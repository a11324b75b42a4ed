/*
 * Where cordon lives in every guest's address space. Included by C, assembly and the filter
 * generator. The range lies just below where Linux puts PIE programs, which the address, thread
 * and memory sanitizers all treat as ordinary application memory.
 */
#pragma once

#define STUB_BASE       0x550000000000 /* the stub's link address */
#define STUB_BYTES      0x100000
#define GATE_BASE       0x550000001000 /* one page holds all the stub's `syscall` instructions */
#define GATE_BYTES      0x1000
#define STUB_STACKS     0x550000100000 /* private, one a host thread */
#define STUB_STACK_SIZE 0x8000
#define STUB_STACK_MAX  0x10000
#define THREAD_BYTES    1024 /* at the top of each stack: the stub's state for that thread */
#define THREAD_REGS     24 /* within that: the guest's registers, in the order of a signal frame */
#define ARENA_BASE      0x5500c0000000
#define ARENA_BYTES     0x3000000000 /* 192 GiB */
#define CORDON_END      (ARENA_BASE + ARENA_BYTES)

#define GUEST_PIE_BASE     0x555500000000 /* plus up to GUEST_RANDOM_BYTES, as are the next two */
#define GUEST_STACK_TOP    0x557000000000
#define GUEST_INTERP_BASE  0x557800000000
#define GUEST_RANDOM_BYTES 0x400000000
#define GUEST_ADDRESS_END  0x7ffffffff000

#define SYSCALL_LIMIT 480 /* above Linux's highest number */

/* The host `clone` calls that a guest may ask for. Both notify. */
#define HOST_CLONE_PROCESS 0x00008011 /* CLONE_PARENT | SIGCHLD */
#define HOST_CLONE_THREAD  0x00010f00 /* CLONE_VM | FS | FILES | SIGHAND | THREAD */

/*
 * A rewritten site jumps to a cell of TRAMPOLINE_BYTES, aligned to that, whose last eight bytes are
 * TRAMPOLINE_MAGIC. The cell runs the instructions that the jump displaced, none of which branches
 * or faults, loads %rcx with the address after the site's `syscall`, and ends in `jmp *%gs:0`.
 * The `syscall` itself stays in place: the stub restarts calls by returning to it.
 */
#define TRAP_BYTE        0xcc /* fills what must never run */
#define TRAMPOLINE_BYTES 64
#define TRAMPOLINE_MAGIC 0xcc6e6f64726f63cc
