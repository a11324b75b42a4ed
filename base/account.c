#include "base/account.h"

#define GAUGE_STEP_MAX (16 * MIB)

static struct {
    uint64_t used, limit;
    bool limited;
} accounts[ACCOUNT_COUNT];
static void (*observe_refusal)(enum account account);
static uint64_t (*memory_gauge)(void);

void account_set_limit(enum account account, uint64_t limit)
{
    accounts[account].limit = limit;
    accounts[account].limited = true;
}

uint64_t account_limit(enum account account)
{
    return accounts[account].limited ? accounts[account].limit : UINT64_MAX;
}

uint64_t account_used(enum account account)
{
    return accounts[account].used;
}

void account_on_refusal(void (*observe)(enum account account))
{
    observe_refusal = observe;
}

bool account_refuse(enum account account)
{
    if (observe_refusal)
        observe_refusal(account);
    return false;
}

bool account_charge(enum account account, uint64_t amount)
{
    uint64_t total;
    if (__builtin_add_overflow(accounts[account].used, amount, &total) ||
        total > account_limit(account))
        return account_refuse(account);
    accounts[account].used = total;
    return true;
}

void account_overdraw(enum account account, uint64_t amount)
{
    accounts[account].used += amount;
}

void account_refund(enum account account, uint64_t amount)
{
    accounts[account].used -= amount;
}

void account_set_memory_gauge(uint64_t (*spare_bytes)(void))
{
    memory_gauge = spare_bytes;
}

/* A reading is good for one step of growth, from the least that has been in use since. */
bool account_memory_fits(uint64_t bytes)
{
    static uint64_t ceiling;
    uint64_t used = account_used(ACCOUNT_MEMORY), limit = account_limit(ACCOUNT_MEMORY);
    uint64_t step = MIN(limit / 64, GAUGE_STEP_MAX);

    ceiling = MAX(MIN(ceiling, used + step), limit / 8);
    if (!memory_gauge || (used <= ceiling && bytes <= ceiling - used))
        return true;
    uint64_t spare = memory_gauge();
    ceiling = used + MIN(spare, step);
    return bytes <= spare;
}
