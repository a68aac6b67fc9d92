/* The tangent pass, which tangent.h describes: first its operations, then its calls of users'
 * functions, then the walk over the code. */
#include "ir/passes/tangent/tangent.h"

#include "ir/liveness.h"
#include "ir/passes/passes.h"
#include "ir/passes/tangent/sweep.h"
#include "ir/singular.h"

typedef ad_tangent_sweep sweep;

void ad_tangents_push(ad_builder *builder, ad_tangents *tangents, uint32_t direction, ad_term term)
{
    if (!ad_term_is_zero(term) &&
        !ad_vector_push(tangents, (ad_tangent){.direction = direction, .term = term}))
        ad_builder_fail(builder, ad_fail_memory());
}

static int by_direction(const void *a, const void *b)
{
    const uint32_t x = ((const ad_tangent *)a)->direction, y = ((const ad_tangent *)b)->direction;
    return (x > y) - (x < y);
}

ad_term ad_tangents_find(const ad_tangents *tangents, uint32_t direction)
{
    const ad_tangent key = {.direction = direction};
    const ad_tangent *found =
        tangents->count ? bsearch(&key, tangents->items, tangents->count, sizeof key, by_direction)
                        : NULL;
    return found ? found->term : (ad_term){0};
}

void ad_tangents_clear(ad_tangents *tangents)
{
    free(tangents->items);
    *tangents = (ad_tangents){0};
}

ad_term ad_factor_times(ad_builder *builder, ad_factor by, ad_term tangent)
{
    return by.mask != AD_REF_ZERO ? ad_term_chain(builder, by.slope, tangent, by.mask)
                                  : ad_term_product(builder, tangent, by.slope);
}

/* Merges the two lists. */
void ad_tangents_add_scaled(ad_builder *builder, ad_tangents *sum, ad_factor by,
                            const ad_tangents *x)
{
    if (ad_term_is_zero(by.slope))
        return;
    ad_tangents merged = {0};
    for (size_t i = 0, j = 0; i < sum->count || j < x->count;) {
        const uint32_t left = ad_direction_at(sum, i), right = ad_direction_at(x, j);
        ad_term term = {0};
        if (i < sum->count && left <= right)
            term = sum->items[i++].term;
        if (j < x->count && right <= left)
            term = ad_term_sum(builder, term, ad_factor_times(builder, by, x->items[j++].term));
        ad_tangents_push(builder, &merged, AD_MIN(left, right), term);
    }
    free(sum->items);
    *sum = merged;
}

ad_factor ad_factor_of(const sweep *s, ad_use use)
{
    const ad_instr *user = &use.code[use.user];
    const unsigned before = s->singularities[ad_use_operand(use)];
    ad_factor by = {.slope = ad_use_slope(s->builder, use, s->names)};
    if (!(before & (AD_BRANCH_POINT | AD_CONE)) && !(before & AD_POLE && ad_use_inverts_poles(use)))
        return by;
    const ad_zero_kind kind = ad_use_zero_kind(use, s->singularities);
    if (kind == AD_ZERO_INCIDENTAL)
        by.mask = ad_emit_constant(s->builder, 1);
    else if (kind == AD_ZERO_FACTOR && user->op == AD_OP_DIV)
        by.mask = s->names[user->args[0]];
    return by;
}

/* The tangent of a select is a select of its sides' tangents. */
static void forward_select(const sweep *s, ad_ref i)
{
    const ad_ref *args = s->function->code.items[i].args;
    const ad_tangents *a = &s->tangents[args[1]], *b = &s->tangents[args[2]];
    for (size_t m = 0, n = 0; m < a->count || n < b->count;) {
        const uint32_t left = ad_direction_at(a, m), right = ad_direction_at(b, n);
        const ad_term x = left <= right ? a->items[m++].term : (ad_term){0};
        const ad_term y = right <= left ? b->items[n++].term : (ad_term){0};
        const bool negative = left <= right ? x.negative : y.negative;
        const ad_ref other = ad_term_value(s->builder, (ad_term){y.ref, y.negative != negative});
        const ad_ref chosen = ad_emit_op(s->builder, AD_OP_SELECT, s->names[args[0]], x.ref, other);
        ad_tangents_push(s->builder, &s->tangents[i], AD_MIN(left, right),
                         (ad_term){.ref = chosen, .negative = negative});
    }
}

void ad_tangents_of_op(const sweep *s, ad_ref i)
{
    const bool selects = s->function->code.items[i].op == AD_OP_SELECT;
    if (selects)
        forward_select(s, i);
    for (int k = 0; k < AD_MAX_OPERANDS; k++) {
        const ad_use use = {.code = s->function->code.items, .user = i, .k = k};
        const ad_ref operand = ad_use_operand(use);
        if (!s->tangents[operand].count)
            continue;
        if (!selects)
            ad_tangents_add_scaled(s->builder, &s->tangents[i], ad_factor_of(s, use),
                                   &s->tangents[operand]);
        if (!s->callbacks->transposed)
            s->singularities[i] |= ad_use_passes_on(use, s->singularities[operand]);
    }
}

bool ad_tests_seeds(const ad_instr *instr)
{
    const ad_op op = instr->op;
    /* The tangent of a plain product with 0 would lose the NaN that it is there to give. */
    if (op == AD_OP_MUL)
        return instr->args[1] == AD_REF_ZERO;
    return op == AD_OP_EQ || op == AD_OP_NE || op == AD_OP_AND || op == AD_OP_OR ||
           op == AD_OP_MASK || op == AD_OP_CHAIN;
}

/* Applies such an operation to the seeds of one direction. An operand that depends on no seed keeps
 * its value. */
static ad_term repeated(const sweep *s, const ad_instr *instr, uint32_t direction)
{
    ad_term x[2];
    for (int k = 0; k < 2; k++) {
        const ad_tangents *given = &s->tangents[instr->args[k]];
        x[k] = s->seeded[instr->args[k]] ? ad_tangents_find(given, direction)
                                         : (ad_term){.ref = s->names[instr->args[k]]};
    }
    if (instr->op == AD_OP_CHAIN)
        return ad_term_chain(s->builder, x[0], x[1], ad_emit_constant(s->builder, 1));
    if (instr->op == AD_OP_MUL)
        return (ad_term){.ref = ad_emit_binary(s->builder, AD_OP_MUL, x[0].ref, x[1].ref),
                         .negative = x[0].negative != x[1].negative};
    if (instr->op == AD_OP_MASK && ad_builder_at(s->builder, x[1].ref)->kind == AD_CONSTANT)
        return ad_term_is_zero(x[1]) ? (ad_term){0} : x[0];
    return (ad_term){.ref = ad_emit_binary(s->builder, instr->op, x[0].ref, x[1].ref)};
}

/* Stands in for ad_tangents_of_op where ad_tests_seeds holds: the operation i is done again for
 * each direction in which an operand has a tangent. */
static void repeat_op(const sweep *s, ad_ref i)
{
    const ad_instr *instr = &s->function->code.items[i];
    const ad_tangents *a = &s->tangents[instr->args[0]], *b = &s->tangents[instr->args[1]];
    for (size_t m = 0, n = 0; m < a->count || n < b->count;) {
        const uint32_t left = ad_direction_at(a, m), right = ad_direction_at(b, n);
        const uint32_t direction = AD_MIN(left, right);
        ad_tangents_push(s->builder, &s->tangents[i], direction, repeated(s, instr, direction));
        m += left == direction;
        n += right == direction;
    }
}

/* One call of a user's function from n values to m, or of its pullback. */
typedef struct call_site {
    const ad_instr *arguments;
    ad_ref call;
    uint32_t function;
    size_t n, m;
    ad_ref *operands; /* room for the arguments of a pullback: x, y and the adjoints of y */
    ad_ref *pulled;   /* room for its results, the adjoints of x */
} call_site;

/* The tangents of the call's argument k. */
static const ad_tangents *passed(const sweep *s, const call_site *c, size_t k)
{
    return &s->tangents[c->arguments[k].args[AD_VALUE]];
}

/* Writes a call of the pullback, from c->operands to c->pulled. */
static void pull(const sweep *s, const call_site *c)
{
    ad_emit_call(s->builder, AD_CALL_PULLBACK, c->function, c->operands, c->n + 2 * c->m, c->pulled,
                 c->n);
}

/* Writes the tangents of a function's results. The user gives only a pullback, so the Jacobian
 * comes from that, by one call for each wanted row. */
static void forward_function(const sweep *s, const call_site *c)
{
    ad_ref *seeds = c->operands + c->n + c->m;
    for (size_t j = 0; j < c->m; j++)
        c->operands[c->n + j] = s->names[c->call + 1 + j];
    for (size_t j = 0; j < c->m; j++) {
        if (!s->wanted[c->call + 1 + j])
            continue;
        seeds[j] = ad_emit_constant(s->builder, 1);
        pull(s, c);
        seeds[j] = AD_REF_ZERO;
        for (size_t k = 0; k < c->n; k++) {
            const uint8_t before = s->singularities[c->arguments[k].args[AD_VALUE]];
            const ad_factor by = {.slope.ref = c->pulled[k],
                                  .mask = before ? ad_emit_constant(s->builder, 1) : AD_REF_ZERO};
            ad_tangents_add_scaled(s->builder, &s->tangents[c->call + 1 + j], by, passed(s, c, k));
            s->singularities[c->call + 1 + j] |= before | AD_BRANCH_POINT;
        }
    }
}

/* Writes the tangents of a pullback's results. It is linear in its seeds, so it is called again for
 * each direction in which they vary. How it varies with the point is not known, and is refused. */
static ad_status forward_pullback(const sweep *s, const call_site *c)
{
    const size_t first_seed = c->n + c->m;
    for (size_t k = 0; k < first_seed; k++)
        if (passed(s, c, k)->count)
            return ad_fail_second_order(s->function->functions.items[c->function]);
    /* For each seed, how many of its tangents have been used. */
    AD_SCOPED size_t *done = ad_array_new(c->m, sizeof *done);
    if (!done)
        return ad_fail_memory();
    for (;;) {
        uint32_t direction = UINT32_MAX;
        for (size_t j = 0; j < c->m; j++)
            direction = AD_MIN(direction, ad_direction_at(passed(s, c, first_seed + j), done[j]));
        if (direction == UINT32_MAX)
            return AD_OK;
        for (size_t j = 0; j < c->m; j++) {
            const ad_term seed = ad_tangents_find(passed(s, c, first_seed + j), direction);
            done[j] += !ad_term_is_zero(seed);
            c->operands[first_seed + j] = ad_term_value(s->builder, seed);
        }
        pull(s, c);
        for (size_t k = 0; k < c->n; k++)
            ad_tangents_push(s->builder, &s->tangents[c->call + 1 + k], direction,
                             (ad_term){.ref = c->pulled[k]});
    }
}

static ad_status forward_call(const sweep *s, ad_ref call)
{
    const ad_instr *instr = &s->function->code.items[call];
    const ad_function *callee = s->function->functions.items[instr->function];
    const size_t n = callee->inputs, m = callee->outputs,
                 count = ad_call_argument_count(s->function, instr);
    AD_SCOPED ad_ref *operands = ad_array_new(2 * (n + m), sizeof *operands);
    if (!operands)
        return ad_fail_memory();
    const call_site c = {.arguments = instr - count,
                         .call = call,
                         .function = instr->function,
                         .n = n,
                         .m = m,
                         .operands = operands,
                         .pulled = operands + n + 2 * m};
    for (size_t k = 0; k < count; k++)
        operands[k] = s->names[c.arguments[k].args[AD_VALUE]];
    if (instr->kind == AD_CALL_PULLBACK)
        return forward_pullback(s, &c);
    forward_function(s, &c);
    return AD_OK;
}

/* Marks the instructions whose tangents are wanted, and returns each value's last use among them.
 * The caller frees that array, which is NULL if memory is short. `times` is room to work in. */
static uint32_t *find_wanted(const ad_ir *function, const ad_tangent_callbacks *callbacks,
                             bool *wanted, uint32_t *times)
{
    const ad_instr *code = function->code.items;
    for (ad_ref i = 1; i < function->code.count; i++)
        wanted[i] = ad_is_store(&code[i]) && callbacks->is_wanted(&code[i], callbacks->context);
    if (ad_ir_mark_needed(function, wanted) != AD_OK)
        return NULL;
    for (ad_ref i = 1; i < function->code.count; i++)
        times[i] = wanted[i] ? i : 0;
    return ad_ir_last_uses(function, times);
}

void ad_tangents_seed(const sweep *s, ad_ref i)
{
    s->callbacks->seed(s->builder, &s->function->code.items[i], &s->tangents[i],
                       s->callbacks->context);
    s->seeded[i] = s->tangents[i].count > 0;
    s->singularities[i] = s->seeded[i] ? s->callbacks->singularities : AD_SMOOTH;
}

ad_status ad_tangents_check_length(const sweep *s, size_t length)
{
    const size_t most = s->callbacks->most_instructions;
    if (most && length > most)
        return ad_fail(AD_ERROR_LIMIT, "the tangents would take more than %zu instructions", most);
    return AD_OK;
}

/* Copies instruction i, with the tangents that belong to a region's brackets or to an array. */
static void copy(const sweep *s, ad_ref i)
{
    const ad_instr *instr = &s->function->code.items[i];
    s->builder->derivative_only = true;
    ad_tangents_before_copy(s, i);
    if (!s->callbacks->without_effects || !ad_has_effect(instr))
        s->names[i] = ad_emit_copy(s->builder, instr, s->names);
    s->builder->derivative_only = true;
    ad_tangents_after_copy(s, i);
}

/* Copies each instruction, and writes its tangents if they are wanted. */
static ad_status forward(const sweep *s)
{
    const bool is_straight_line = ad_ir_is_straight_line(s->function);
    if (!is_straight_line)
        AD_TRY(ad_find_directions(s));
    const ad_instr *code = s->function->code.items;
    const size_t length = s->function->code.count;
    for (ad_ref i = 1; i < length && s->builder->status == AD_OK; i++) {
        const ad_instr *instr = &code[i];
        AD_TRY(ad_tangents_check_length(s, s->builder->ir.code.count));
        copy(s, i);
        for (int k = 0; k < AD_MAX_OPERANDS; k++)
            s->seeded[i] |= s->seeded[instr->args[k]];
        /* Nothing may come between the parts of a call, so its tangents follow the last. */
        if (instr->kind == AD_CALL_RESULT &&
            (i + 1 == length || code[i + 1].kind != AD_CALL_RESULT) &&
            s->wanted[instr->args[AD_LINK]])
            AD_TRY(forward_call(s, instr->args[AD_LINK]));
        if (!s->wanted[i] || ad_is_call_part(instr))
            continue;
        if (instr->kind == AD_LOAD && is_straight_line) {
            ad_tangents_seed(s, i);
        } else if (ad_is_store(instr)) {
            s->callbacks->sink(s->builder, instr, &s->tangents[instr->args[AD_VALUE]],
                               s->callbacks->context);
        } else if (instr->kind == AD_APPLY && s->callbacks->transposed && ad_tests_seeds(instr)) {
            repeat_op(s, i);
        } else if (instr->kind == AD_APPLY && s->deferred) {
            ad_preaccumulate(s, i);
        } else if (instr->kind == AD_APPLY) {
            ad_tangents_of_op(s, i);
        }
        /* Deferred tangents refer to those of their bases, which must therefore stay. */
        for (int k = 0; !s->deferred && k < AD_MAX_OPERANDS; k++)
            if (s->last_uses[instr->args[k]] == i)
                ad_tangents_clear(&s->tangents[instr->args[k]]);
    }
    return s->builder->status;
}

ad_status ad_emit_tangents(ad_builder *builder, const ad_ir *function,
                           const ad_tangent_callbacks *callbacks)
{
    AD_SCOPED_IR with_limits = {0};
    AD_TRY(ad_ir_take_limits(function, &with_limits));
    if (with_limits.code.count)
        function = &with_limits;
    const size_t length = function->code.count;
    /* Forward mode on the tape comes here for every node, so arrays share their allocations. */
    AD_SCOPED ad_ref *names = ad_array_new(2 * length, sizeof *names);
    AD_SCOPED bool *wanted = ad_array_new(2 * length, sizeof *wanted);
    AD_SCOPED ad_tangents *tangents = ad_array_new(length, sizeof *tangents);
    AD_SCOPED uint8_t *singularities = ad_array_new(length, sizeof *singularities);
    if (!names || !wanted || !tangents || !singularities)
        return ad_fail_memory();
    uint32_t *times = names + length;
    bool *seeded = wanted + length;
    AD_SCOPED uint32_t *last_uses = find_wanted(function, callbacks, wanted, times);
    if (!last_uses)
        return ad_fail_memory();
    sweep s = {.builder = builder,
               .function = function,
               .callbacks = callbacks,
               .wanted = wanted,
               .last_uses = last_uses,
               .names = names,
               .tangents = tangents,
               .singularities = singularities,
               .seeded = seeded};
    if (callbacks->preaccumulates)
        AD_TRY(ad_deferred_open(&s));
    const ad_status status = forward(&s);
    ad_deferred_free(&s);
    for (size_t i = 0; i < length; i++)
        free(tangents[i].items);
    return status;
}
