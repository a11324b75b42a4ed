/*
 * The mailbox and the poller's slot (abi/guest/mailbox.h). A stub makes two calls, each by the poll slot or
 * the carrier or both. A host signal may withdraw a notification at any point, and the poller may
 * leave. Each call must run exactly once, and the stub must get its own result.
 *
 * Each of the faults below must be found.
 *   FAULT_NO_SEQUENCE_CHECK  the sentry takes each notification for a new call
 *   FAULT_DONE_FIRST         it says that a call is over before it stores the result
 *   FAULT_TRUSTS_THE_SLOT    the stub waits on the poll slot for as long as it takes
 */
#define CALLS 2

mtype = { CLOSED, OPEN, POSTED };
mtype slot = CLOSED;
byte sequence, done, result;    /* the mailbox */
byte waiting;                   /* the notification that the stub is in, or 0 */
byte notifications, signals;

bool lock;
byte begun;                     /* the sentry's copy of `sequence` */
byte runs[CALLS + 1];

inline serve() {
    atomic { !lock -> lock = true };
    seen = sequence;
    if
#ifdef FAULT_NO_SEQUENCE_CHECK
    :: true ->
#else
    :: seen != begun ->
#endif
       begun = seen;
       runs[seen]++;
       assert(runs[seen] == 1);
#ifdef FAULT_DONE_FIRST
       done = seen; result = seen
#else
       result = seen; done = seen
#endif
    :: else
    fi;
    lock = false
}

active proctype stub() {
    do
    :: sequence < CALLS ->
       sequence++;
       if
       :: atomic { slot == OPEN -> slot = POSTED };
#ifdef FAULT_TRUSTS_THE_SLOT
          done == sequence
#endif
       :: skip
       fi;
       do
       :: done == sequence -> break
       :: else ->
          atomic { notifications++; waiting = notifications };
          if
          :: !waiting
          :: atomic { signals < 2 -> signals++; waiting = 0 }
          fi
       od;
       assert(result == sequence && runs[sequence] == 1)
    :: else -> break
    od
}

active proctype listener() {
    byte received, seen;
end:
    do
    :: atomic { waiting && waiting != received -> received = waiting };
       serve();
       atomic { if :: waiting == received -> waiting = 0 :: else fi }
    od
}

active proctype poller() {
    byte seen;
    slot = OPEN;
    do
    :: slot == POSTED -> serve(); slot = OPEN
    :: break
    od;
    slot = CLOSED
}
