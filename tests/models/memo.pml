/*
 * Memos (abi/guest/memo.h). The sentry logs answers, of two words each, in a log that wraps round,
 * and changes the file in between. A stub copies the one that the index names.
 *
 * Each of the faults below must be found.
 *   FAULT_END_MOVES_LATE   the sentry moves `end` after it has written over the log
 *   FAULT_NO_WRAP_CHECK    the stub does not look at `end` after it has copied
 *   FAULT_NO_COUNTER_CHECK nor at the counter
 */
#define PLACES 2
#define NONE   255

byte counter;                           /* the right answer is its value */
byte versions[PLACES], answers[PLACES];
byte log_end, index = NONE;

active proctype sentry() {
    byte position;
    do
    :: counter < 3 -> counter++
    :: position < 4 ->
#ifndef FAULT_END_MOVES_LATE
       log_end = position + 1;
#endif
       versions[position % PLACES] = counter;
       answers[position % PLACES] = counter;
#ifdef FAULT_END_MOVES_LATE
       log_end = position + 1;
#endif
       index = position;
       position++
    :: break
    od
}

active proctype stub() {
    byte began, position, version, answer;
    began = counter;
    position = index;
    if
    :: position != NONE ->
       version = versions[position % PLACES];
       answer = answers[position % PLACES];
#ifndef FAULT_NO_WRAP_CHECK
       if :: log_end - position > PLACES -> goto ask_sentry :: else fi;
#endif
#ifndef FAULT_NO_COUNTER_CHECK
       if :: version != counter -> goto ask_sentry :: else fi;
#endif
       assert(answer >= began && answer == version)
    :: else
    fi;
ask_sentry:
    skip
}
