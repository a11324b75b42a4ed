/*
 * The journal (abi/guest/journal.h). A stub appends to a file twice. Meanwhile the
 * sentry serves others: it records a memo of the file's size, revokes the lease for a newcomer,
 * or ends the writer. A word that both can reach is read or written in one step.
 *
 * Each of the faults below must be found.
 *   FAULT_OUTDATES_FIRST   the stub moves the attributes' counter before it sets its mark
 *   FAULT_NO_SECOND_CHECK  it does not check the lease again
 *   FAULT_NO_SECOND_REPLAY the sentry replays only when it takes its lock
 *   FAULT_REPLAYS_FIRST    it replays a dying thread's journal before it closes it
 */
#define WRITES 2

byte terms, attributes;                /* counters */
byte used;                             /* entries in the journal */
bool marked, open = true;
byte memo_size, memo_version = 255;
bool calling;                          /* the stub has asked for a replay, and waits */

byte replayed, size;                   /* the sentry's own */
byte returned;                         /* writes whose success the guest has seen */
bool dead;

inline replay_journal() {
    do
    :: replayed < used -> replayed++; attributes++; size++
    :: else -> break
    od
}

inline replay() {
    if
    :: atomic { marked -> marked = false };
       if :: open -> replay_journal() :: else fi
    :: else
    fi
}

active proctype stub() {
    do
    :: returned < WRITES && terms == 0 && open ->
#ifdef FAULT_OUTDATES_FIRST
       attributes++;
#endif
       used++;
       marked = true;
#ifndef FAULT_OUTDATES_FIRST
       attributes++;
#endif
#ifndef FAULT_NO_SECOND_CHECK
       if
       :: terms != 0 || !open -> calling = true; end: !calling
       :: else
       fi;
#endif
       returned++
    :: else -> break
    od
}

active proctype sentry() {
    byte calls, version, answer;
end:
    do
    :: calling && open -> replay(); calling = false
    :: calls < 3 && open ->
       calls++;
       replay();
       if
       :: version = attributes; answer = size     /* stat */
       :: terms++; version = 255                  /* a second open, which gets a lease */
       fi;
#ifndef FAULT_NO_SECOND_REPLAY
       replay();
#endif
       if
       :: version == 255 -> version = attributes; answer = size
       :: else
       fi;
       atomic { memo_size = answer; memo_version = version }
    :: open ->
#ifdef FAULT_REPLAYS_FIRST
       replay_journal(); open = false;
#else
       open = false; replay_journal();
#endif
       dead = true
    od
}

/* At any moment: an answer that stands, and the file that a dead writer left, miss no write. */
active proctype observer() {
    atomic {
        assert(memo_version != attributes || memo_size >= returned);
        assert(!dead || size >= returned)
    }
}
