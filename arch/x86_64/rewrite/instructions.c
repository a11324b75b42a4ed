/*
 * Decodes, with capstone, each function that may hold a `syscall`. A function counts as code only
 * if it decodes from its entry exactly to the next, and no jump in it splits an instruction.
 */
#include <capstone/capstone.h>
#include <errno.h>
#include <sys/syscall.h>

#include "loader/rewrite/survey.h"

#define REGISTER_COUNT 16
#define RAX            0
#define RSP            4
#define UNKNOWN        (-1)
#define RED_ZONE_BYTES 128
#define FRAME_BYTES    512

#define MARKS_OF_DECODING                                                                          \
    (MARK_DECODED | MARK_INSTRUCTION | MARK_MOVABLE | MARK_RELATIVE | MARK_FILLER | MARK_EXIT |    \
     MARK_THREAD_LOCAL | MARK_SITE)

struct decoder {
    csh handle;
    cs_insn *instruction;
    /* The constant last put in each register, ignoring branches. A wrong guess costs only speed. */
    int64_t constants[REGISTER_COUNT];
};

/* The number of the general register that an operand is, or UNKNOWN. */
static int register_number(const cs_x86_op *operand)
{
    static const x86_reg named[8][4] = {
        {X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL},
        {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL},
        {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL},
        {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL},
        {X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL},
        {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
        {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
        {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
    };
    /* In each width, capstone lists r9 to r15 straight after r8. */
    static const x86_reg r8[4] = {X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B};
    for (int number = 0; operand->type == X86_OP_REG && number < REGISTER_COUNT; number++) {
        for (size_t width = 0; width < ARRAY_SIZE(r8); width++) {
            if (operand->reg == (number < 8 ? named[number][width] : r8[width] + number - 8))
                return number;
        }
    }
    return UNKNOWN;
}

static bool in_group(const struct decoder *decoder, unsigned group)
{
    return cs_insn_group(decoder->handle, decoder->instruction, group);
}

static bool is_plain_operation(const struct decoder *decoder)
{
    static const x86_insn plain[] = {
        X86_INS_MOV, X86_INS_MOVABS, X86_INS_MOVZX, X86_INS_MOVSX, X86_INS_MOVSXD, X86_INS_LEA,
        X86_INS_XOR, X86_INS_AND,    X86_INS_OR,    X86_INS_NOT,   X86_INS_ADD,    X86_INS_SUB,
        X86_INS_NEG, X86_INS_SHL,    X86_INS_SHR,   X86_INS_SAR,   X86_INS_CMP,    X86_INS_TEST,
    };
    for (size_t i = 0; i < ARRAY_SIZE(plain); i++) {
        if (decoder->instruction->id == plain[i])
            return true;
    }
    return in_group(decoder, X86_GRP_CMOV);
}

static bool is_in_frame(const x86_op_mem *memory)
{
    return memory->base == X86_REG_RSP && memory->index == X86_REG_INVALID &&
           memory->segment == X86_REG_INVALID && memory->disp >= -RED_ZONE_BYTES &&
           memory->disp < FRAME_BYTES;
}

/* Movable instructions touch general registers and the current frame, and leave %rsp alone. */
static unsigned mobility(const struct decoder *decoder)
{
    const cs_x86 *x86 = &decoder->instruction->detail->x86;
    if (!is_plain_operation(decoder) || x86->prefix[0] || x86->prefix[3] ||
        register_number(&x86->operands[0]) == RSP)
        return 0;

    unsigned marks = MARK_MOVABLE;
    for (size_t i = 0; i < x86->op_count; i++) {
        const cs_x86_op *operand = &x86->operands[i];
        if (operand->type == X86_OP_REG && register_number(operand) == UNKNOWN)
            return 0;
        if (operand->type != X86_OP_MEM)
            continue;
        if (decoder->instruction->id != X86_INS_LEA && !is_in_frame(&operand->mem))
            return 0;
        if (operand->mem.base == X86_REG_RIP)
            marks |= MARK_RELATIVE;
    }
    return marks;
}

/* Unwinders know rt_sigreturn by its bytes, and the filter lets the others straight through. */
static bool is_left_alone(int64_t number)
{
    return number == SYS_rt_sigreturn || number == SYS_futex || number == SYS_munmap ||
           number == SYS_mprotect || number == SYS_madvise || number == SYS_mremap ||
           number == SYS_sched_yield;
}

static void track_constants(struct decoder *decoder)
{
    const cs_x86 *x86 = &decoder->instruction->detail->x86;
    unsigned id = decoder->instruction->id;
    if (id == X86_INS_SYSCALL || id == X86_INS_CALL)
        decoder->constants[RAX] = UNKNOWN;
    int written = x86->op_count > 0 ? register_number(&x86->operands[0]) : UNKNOWN;
    if (written == UNKNOWN || !(x86->operands[0].access & CS_AC_WRITE) || id == X86_INS_POP)
        return;

    const cs_x86_op *source = &x86->operands[1];
    int64_t value = UNKNOWN;
    if (id == X86_INS_MOV && source->type == X86_OP_IMM)
        value = source->imm;
    else if (id == X86_INS_MOV && register_number(source) != UNKNOWN)
        value = decoder->constants[register_number(source)];
    decoder->constants[written] = value;
}

static unsigned classify(const struct decoder *decoder)
{
    const cs_insn *instruction = decoder->instruction;
    switch (instruction->id) {
    case X86_INS_SYSCALL:
        return instruction->size == SYSCALL_BYTES && !is_left_alone(decoder->constants[RAX])
                   ? MARK_SITE
                   : 0;
    case X86_INS_NOP:
    case X86_INS_INT3:
        return MARK_FILLER;
    case X86_INS_RET:
    case X86_INS_JMP:
        return MARK_EXIT;
    default:
        return instruction->detail->x86.prefix[1] == X86_PREFIX_FS ? MARK_THREAD_LOCAL
                                                                   : mobility(decoder);
    }
}

/* Marks the instructions in [start, end). False if they do not fill it exactly. */
static bool sweep(struct survey *survey, struct decoder *decoder, size_t start, size_t end)
{
    const uint8_t *next = survey->text + start;
    size_t left = end - start;
    uint64_t position = start;
    bool reached = false; /* by falling out of proved code, as glibc's `clone` does */
    while (cs_disasm_iter(decoder->handle, &next, &left, &position, decoder->instruction)) {
        const cs_insn *instruction = decoder->instruction;
        const cs_x86_op *operand = &instruction->detail->x86.operands[0];
        size_t at = instruction->address;
        unsigned marks = classify(decoder);
        bool proved = reached || marked(survey, at, MARK_DESCRIBED);
        reached = proved && (marks & MARK_MOVABLE);
        survey->marks[at] |= MARK_INSTRUCTION | (proved ? marks : marks & MARK_FILLER);

        if (in_group(decoder, X86_GRP_BRANCH_RELATIVE) && operand->type == X86_OP_IMM &&
            (uint64_t)operand->imm < survey->len)
            survey->marks[operand->imm] |= MARK_BRANCHED;
        track_constants(decoder);
    }
    return left == 0;
}

static bool branches_are_aligned(const struct survey *survey, size_t start, size_t end)
{
    for (size_t at = start; at < end; at++) {
        if (marked(survey, at, MARK_BRANCHED) && !marked(survey, at, MARK_INSTRUCTION))
            return false;
    }
    return true;
}

static void decode_function(struct survey *survey, struct decoder *decoder, size_t start,
                            size_t end)
{
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        decoder->constants[i] = UNKNOWN;
    if (sweep(survey, decoder, start, end) && branches_are_aligned(survey, start, end)) {
        mark_range(survey, start, end, MARK_DECODED);
        return;
    }
    for (size_t at = start; at < end; at++)
        survey->marks[at] &= ~MARKS_OF_DECODING;
}

int survey_instructions(struct survey *survey)
{
    struct decoder decoder;
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder.handle) != CS_ERR_OK)
        return -ENOMEM;
    cs_option(decoder.handle, CS_OPT_DETAIL, CS_OPT_ON);
    decoder.instruction = cs_malloc(decoder.handle);
    if (!decoder.instruction) {
        cs_close(&decoder.handle);
        return -ENOMEM;
    }

    for (size_t start = 0, end; start < survey->len; start = end) {
        end = next_marked(survey, start, MARK_ENTRY);
        if (marked(survey, start, MARK_DESCRIBED) &&
            memmem(survey->text + start, end - start, "\x0f\x05", SYSCALL_BYTES))
            decode_function(survey, &decoder, start, end);
    }
    cs_free(decoder.instruction, 1);
    cs_close(&decoder.handle);
    return 0;
}
