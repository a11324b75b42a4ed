/*
 * Access to memory that another process may be changing, in the terms of C11's memory model.
 * Freestanding: the stub includes it.
 *
 * A store releases, so what was written before it is there for whoever loads its value. Loads and
 * read-modify-writes are sequentially consistent. So where each of two sides first changes one word
 * by a read-modify-write, and then loads the other's, at least one of them sees what the other did.
 * After a plain STORE_SHARED that takes a FULL_FENCE.
 */
#pragma once

#define LOAD_SHARED(x)                                                                             \
    ({                                                                                             \
        __typeof__(((void)0, (x))) loaded_;                                                        \
        __atomic_load(&(x), &loaded_, __ATOMIC_SEQ_CST);                                           \
        loaded_;                                                                                   \
    })
#define STORE_SHARED(x, v)                                                                         \
    ({                                                                                             \
        __typeof__(x) stored_ = (v);                                                               \
        __atomic_store(&(x), &stored_, __ATOMIC_RELEASE);                                          \
    })

/* Each gives the old value. */
#define SWAP_SHARED(x, v) __atomic_exchange_n(&(x), (v), __ATOMIC_SEQ_CST)
#define ADD_SHARED(x, v)  __atomic_fetch_add(&(x), (v), __ATOMIC_SEQ_CST)
#define OR_SHARED(x, v)   __atomic_fetch_or(&(x), (v), __ATOMIC_SEQ_CST)
#define AND_SHARED(x, v)  __atomic_fetch_and(&(x), (v), __ATOMIC_SEQ_CST)

/* Compare-and-swap. True if `x` held `from`. */
#define REPLACE_SHARED(x, from, to)                                                                \
    __atomic_compare_exchange_n(&(x), &(__typeof__(x)){from}, (to), false, __ATOMIC_SEQ_CST,       \
                                __ATOMIC_SEQ_CST)

/* As round a seqlock's data: between copying it and checking the counter again; between moving the
 * counter and changing the data. */
#define READ_FENCE()  __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define WRITE_FENCE() __atomic_thread_fence(__ATOMIC_RELEASE)
#define FULL_FENCE()  __atomic_thread_fence(__ATOMIC_SEQ_CST)

/* Keeps a private copy from being read again from where it came. */
#define COMPILER_BARRIER() __atomic_signal_fence(__ATOMIC_SEQ_CST)
