/*
 * A file's lease (abi/guest/lease.h). A stub reads a block in place, while the sentry moves the
 * file's bytes, scribbles on what it has cut off, and in time gives the block to another use.
 *
 * Each of the faults below must be found.
 *   FAULT_NO_SECOND_CHECK  the stub does not check the counter after it has copied
 *   FAULT_REVOKES_LATE     the sentry moves the counter after the bytes
 *   FAULT_NO_GRACE         it frees a block without waiting for the calls that are under way
 */
mtype = { UNUSED, BYTES, SPOILED, FREED };

byte counter;
byte terms, extent;        /* the lease: the counter's value, and a block */
mtype blocks[3] = BYTES;
byte leased_calls;         /* odd during one */

active proctype stub() {
    byte held, block;
    mtype copy;
    do
    :: leased_calls < 4 ->
       leased_calls++;
       held = terms;
       if
       :: held == counter ->
          block = extent;
          copy = blocks[block];
          assert(copy != FREED);
#ifdef FAULT_NO_SECOND_CHECK
          assert(copy == BYTES)
#else
          assert(held != counter || copy == BYTES)
#endif
       :: else
       fi;
       leased_calls++
    :: else -> break
    od
}

active proctype sentry() {
    byte block, noted;
    do
    :: block < 2 ->
#ifdef FAULT_REVOKES_LATE
       blocks[block] = SPOILED; counter++;
#else
       counter++; blocks[block] = SPOILED;
#endif
       if
       :: extent = block + 1; terms = counter   /* renewed */
       :: skip
       fi;
#ifndef FAULT_NO_GRACE
       noted = leased_calls;
       noted % 2 == 0 || leased_calls != noted;
#endif
       blocks[block] = FREED;
       block++
    :: else -> break
    od
}
