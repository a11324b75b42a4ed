/* Brings the shares that are written through up to date while the guests are frozen. */
#include "warden/changes/changes.h"
#include "warden/changes/share.h"
#include "warden/confine/guests.h"
#include "warden/limits/grace.h"

static void (*on_done)(void); /* NULL unless it is going on */
static bool is_flushed, has_turn;

static void review(struct grace *grace)
{
    grace->left += changes_take_credit(grace->charged);
}

static void end(void);

static struct grace grace = {.review = review, .run_out = end};

static void end(void)
{
    timer_cancel(&grace.timer);
    guests_thaw(FREEZE_FLUSHING);
    if (on_done)
        TAKE(on_done)();
}

static void ask_next(struct share *done, int error)
{
    shares_for_each(share) {
        bool is_due = share->flush_due;

        share->flush_due = false;
        if (is_due && share_ask(share, COMMIT_THROUGH, ask_next) == 0)
            return;
    }
    is_flushed = true;
    flush_note_turn(has_turn);
}

/* A sentry that was stopped in its turn at a home would keep the other runs waiting. */
void flush_note_turn(bool has)
{
    has_turn = has;
    if (on_done && is_flushed && !has_turn)
        end();
}

bool changes_flush_frozen(void (*done)(void))
{
    bool any = false, is_going_on = on_done;

    shares_for_each(share)
        any |= share->flush_due = share->keeping == KEEP_IN_STEP;
    if (!any || is_going_on)
        return any;
    on_done = done;
    is_flushed = false;
    grace.left = CHANGES_GRACE;
    changes_reset_credit();
    guests_freeze(FREEZE_FLUSHING);
    grace_start(&grace);
    ask_next(NULL, 0);
    return true;
}
