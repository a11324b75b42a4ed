/* The guest's signal frames, laid out as Linux lays them out. */
#include <asm/sigcontext.h>
#include <linux/signal.h>

#include <asm/ucontext.h>

#include "abi/guest/signal_rules.h"
#include "arch/x86_64/stub/context.h"
#include "loader/stub/stub.h"

#define RED_ZONE_BYTES 128

#define FLAG_DIRECTION 0x400
#define FLAGS_GUEST    0x40cd5 /* the arithmetic flags, direction and alignment check */

#define FPU_HEADER_BYTES  64
#define FPU_LAYOUT_OFFSET 464
#define FEATURE_PKRU      ((uint64_t)1 << 9)

/* As the host describes its own frames. Without XSAVE, `xfeatures` is 0. */
static struct _fpx_sw_bytes layout;

void fpu_learn_layout(const void *host_area)
{
    const struct _fpx_sw_bytes *host = (const void *)((const char *)host_area + FPU_LAYOUT_OFFSET);
    if (layout.extended_size)
        return;
    if (host->magic1 == FP_XSTATE_MAGIC1)
        layout = *host;
    else
        layout.extended_size = FPU_STATE_BYTES;
}

void fpu_load_host_area(const void *host_area)
{
    if (!guest_load_fpu(host_area, layout.xfeatures))
        exit_process();
}

void fpu_reset(void)
{
    static const _Alignas(64) struct _xstate initial = {.fpstate = {.cwd = 0x37f, .mxcsr = 0x1f80}};
    if (!guest_load_fpu(&initial, layout.xfeatures & ~FEATURE_PKRU))
        exit_process();
}

static bool save_fpu(char *area)
{
    static const uint32_t end_mark = FP_XSTATE_MAGIC2;
    if (!layout.xfeatures)
        return guest_save_fpu(area, 0);
    return guest_zero(area + FPU_STATE_BYTES, FPU_HEADER_BYTES) &&
           guest_save_fpu(area, layout.xfeatures) &&
           guest_copy(area + FPU_LAYOUT_OFFSET, &layout, sizeof layout) &&
           guest_copy(area + layout.xstate_size, &end_mark, sizeof end_mark);
}

static bool load_fpu(const char *area)
{
    uint32_t magic = 0;
    if (area && !guest_copy(&magic, area + FPU_LAYOUT_OFFSET, sizeof magic))
        return false;
    if (magic == FP_XSTATE_MAGIC1)
        return guest_load_fpu(area, layout.xfeatures);
    fpu_reset();
    return !area || guest_load_fpu(area, 0);
}

bool push_frame(struct thread *thread, const struct delivery *delivery)
{
    struct regs *regs = &thread->regs;
    struct signal_stack *altstack = &thread->mailbox->altstack;
    bool on_altstack = altstack_holds(altstack, regs->rsp);
    uint64_t sp = regs->rsp - RED_ZONE_BYTES;
    if ((delivery->action.flags & SA_ONSTACK) && altstack->size && !altstack_holds(altstack, sp)) {
        sp = altstack->base + altstack->size;
        on_altstack = true;
    }
    uint64_t fpu = align_down(sp - layout.extended_size, 64);
    sp = align_down(fpu - sizeof(struct frame), 16) - sizeof(uint64_t);
    if ((on_altstack && sp <= altstack->base) || !(delivery->action.flags & SA_RESTORER))
        return false;

    struct frame *frame = (struct frame *)sp;
    const struct context context = {
        .flags = (layout.xfeatures ? UC_FP_XSTATE : 0) | UC_SIGCONTEXT_SS | UC_STRICT_RESTORE_SS,
        .stack = {altstack->base, altstack->size ? altstack->flags : SS_DISABLE, altstack->size},
        .regs = *regs,
        .cs = USER_CS,
        .ss = USER_SS,
        .fault = {thread->fault.error, thread->fault.trap, delivery->old_mask,
                  thread->fault.address},
        .fpu = fpu,
        .mask = delivery->old_mask,
    };
    if (!save_fpu((char *)fpu) || !guest_copy(&frame->context, &context, sizeof context) ||
        !guest_copy(frame->info, delivery->info, sizeof frame->info) ||
        !guest_copy(&frame->return_address, &delivery->action.restorer, sizeof(uint64_t)))
        return false;

    if (altstack->flags & SS_AUTODISARM)
        *altstack = (struct signal_stack){0};
    fpu_reset();
    regs->rdi = delivery->signal;
    regs->rsi = (uint64_t)frame->info;
    regs->rdx = (uint64_t)&frame->context;
    regs->rax = 0;
    regs->rsp = sp;
    regs->rip = delivery->action.handler;
    regs->flags &= FLAGS_GUEST & ~FLAG_DIRECTION;
    return true;
}

void return_from_signal(struct thread *thread)
{
    struct context context;
    if (!guest_copy(&context, (void *)thread->regs.rsp, sizeof context) ||
        !load_fpu((char *)context.fpu)) {
        CALL_SENTRY(thread, CALL_BAD_FRAME, 0);
        deliver_signal(thread);
        return;
    }
    thread->regs = context.regs;
    thread->regs.flags &= FLAGS_GUEST;
    if (context.stack.flags == (int32_t)SS_AUTODISARM && !thread->mailbox->altstack.size)
        thread->mailbox->altstack = context.stack;
    set_blocked(thread->mailbox, context.mask & ~SIGNALS_UNBLOCKABLE);
}
