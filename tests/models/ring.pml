/*
 * A lent ring (struct shared_ring in abi/guest/lease.h). One stub writes 1, 2, 3 through a ring of
 * two bytes, and another reads them. The sentry may take the ring back and lend it again at any
 * time, and does the work of a stub that finds it gone. Every byte must arrive once and in order,
 * and nobody may sleep for ever.
 *
 * Each of the faults below must be found.
 *   FAULT_SAME_LOAN        a cursor looks the same in each loan
 *   FAULT_KEEPS_BUFFER     the sentry goes on with a buffer that a writer was copying into
 *   FAULT_NO_LAST_LOOK     a reader sleeps without looking at the ring once more
 */
#define SIZE  2
#define BYTES 3

typedef cursor { byte count, loan; bool lent, busy };
cursor head, tail;
byte data[(BYTES + 2) * SIZE], buffer;  /* each write may cost a buffer */
byte asleep;                            /* the readers' futex: odd while one waits */
bool lock = true;                       /* the sentry's */
byte loans;

#define AT(b, n)   data[(b) * SIZE + (n) % SIZE]
#define SAME(c)    (c.lent && c.loan == loan && c.count == at)

inline wake() {
    atomic { if :: asleep % 2 -> asleep++ :: else fi }
}

inline move_buffer() {
    d_step { AT(buffer + 1, 0) = AT(buffer, 0); AT(buffer + 1, 1) = AT(buffer, 1); buffer++ }
}

inline recall() {
    atomic { !lock -> lock = true };
    atomic { head.lent = false; haunted = head.busy };
    tail.lent = false;
#ifndef FAULT_KEEPS_BUFFER
    if :: haunted -> move_buffer() :: else fi;
#endif
    wake()
}

inline lend() {
#ifndef FAULT_SAME_LOAN
    loans++;
#endif
    atomic { head.busy = false; head.loan = loans };
    atomic { tail.loan = loans; tail.lent = true };
    head.lent = true;
    lock = false
}

active proctype writer() {
    byte next = 1, at, loan, into;
    bool haunted, done;
    do
    :: next <= BYTES ->
       head.count - tail.count < SIZE;
       atomic { at = head.count; loan = head.loan };
       into = buffer;
       atomic { done = SAME(head) && !head.busy; head.busy = head.busy || done };
       if
       :: done ->
          AT(into, at) = next;
          atomic {
              done = SAME(head) && head.busy;
              if :: done -> head.busy = false; head.count++ :: else fi
          }
       :: else
       fi;
       if
       :: done -> wake()
       :: else -> recall(); AT(buffer, head.count) = next; head.count++; lend()
       fi;
       next++
    :: else -> break
    od
}

active proctype reader() {
    byte next = 1, at, loan, from, got, seen;
    bool haunted, done;
    do
    :: next <= BYTES ->
       atomic { at = tail.count; loan = tail.loan };
       from = buffer;
       if
       :: head.count == at && !SAME(tail) -> head.count != at   /* parked in the sentry */
       :: head.count == at && SAME(tail) ->
          atomic { asleep = asleep | 1; seen = asleep };
#ifdef FAULT_NO_LAST_LOOK
          asleep != seen
#else
          if :: head.count == at && SAME(tail) -> asleep != seen :: else fi
#endif
       :: else ->
          got = AT(from, at);
          atomic { done = SAME(tail); tail.count = tail.count + done };
          if
          :: !done -> recall(); got = AT(buffer, tail.count); tail.count++; lend()
          :: else
          fi;
          assert(got == next);
          next++
       fi
    :: else -> break
    od
}

/* A call that needs the ring for a moment: it enlarges it, or puts a byte in and takes it out. */
active proctype sentry() {
    bool haunted;
    lend();
    recall();
    if
    :: head.count - tail.count < SIZE ->
       AT(buffer, head.count) = 99;
       assert(AT(buffer, head.count) == 99)
    :: move_buffer()
    fi;
    lend()
}
