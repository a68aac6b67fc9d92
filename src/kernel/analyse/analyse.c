/* Turns marks into code, and finds which values are affine in the indices. */
#include "ir/passes/passes.h"
#include "kernel/analyse/analysis.h"
#include "kernel/analyse/integers.h"

#include <math.h>

/* Up to here, doubles and integers agree. */
#define EXACT 0x1p53

static ad_ref leaf(ad_analysis *a, ad_body_port terminal)
{
    return ad_body_load(a->body, a->builder, terminal, 0, 0);
}

ad_ref ad_analysis_not_negative(ad_analysis *a, const ad_affine *form)
{
    const int d = ad_affine_dimension(form);
    if (d == AD_NO_DIMENSION)
        return form->constant >= 0 ? a->one : 0;
    const ad_range solution = ad_affine_solve(form);
    const bool rises = solution.end == INT64_MAX;
    const ad_ref from =
        leaf(a, (ad_body_port){.kind = AD_PORT_FROM,
                               .which = (uint32_t)d,
                               .value = (double)(rises ? solution.begin : solution.end)});
    return rises ? AD_APPLY_OP(a, NE, from) : AD_APPLY_OP(a, EQ, from);
}

void ad_analysis_add_fault(ad_analysis *a, uint32_t fault, ad_ref condition)
{
    if (condition)
        ad_body_store(a->body, a->builder, (ad_body_port){.kind = AD_PORT_FAULT, .which = fault},
                      condition, 0, 0);
}

static double magnitude(const ad_analysis *a, const ad_affine *form)
{
    double sum = fabs((double)form->constant);
    for (int d = 0; d < AD_MAX_RANK; d++) {
        const ad_range range = a->body->box.along[d];
        sum += fabs((double)form->slopes[d]) *
               (double)(AD_MAX(llabs(range.begin), llabs(range.end)) + 1);
    }
    return sum;
}

/* scale * x + y. The result's ref is not set. */
static ad_body_value combine(const ad_analysis *a, int64_t scale, const ad_body_value *x,
                             const ad_body_value *y)
{
    ad_body_value sum = {0};
    if (!x->is_affine || !y->is_affine ||
        fabs((double)scale) * magnitude(a, &x->form) + magnitude(a, &y->form) >= EXACT)
        return sum;
    sum.is_affine = true;
    sum.form.constant = scale * x->form.constant + y->form.constant;
    for (int d = 0; d < AD_MAX_RANK; d++)
        sum.form.slopes[d] = scale * x->form.slopes[d] + y->form.slopes[d];
    return sum;
}

static ad_body_value affine_result(const ad_analysis *a, ad_op op, const ad_body_value *x)
{
    const ad_body_value zero = {.is_affine = true};
    if (op == AD_OP_ADD || op == AD_OP_SUB)
        return combine(a, op == AD_OP_ADD ? 1 : -1, &x[1], &x[0]);
    if (op == AD_OP_NEG)
        return combine(a, -1, &x[0], &zero);
    for (int k = 0; k < 2 && (op == AD_OP_MUL || op == AD_OP_FMA); k++)
        if (x[k].is_affine && ad_affine_dimension(&x[k].form) == AD_NO_DIMENSION)
            return combine(a, x[k].form.constant, &x[1 - k], op == AD_OP_FMA ? &x[2] : &zero);
    return (ad_body_value){0};
}

/* A comparison along one dimension becomes a condition that boxes can decide. */
static ad_ref apply(ad_analysis *a, ad_op op, const ad_body_value *x)
{
    const bool compares = op >= AD_OP_LT && op <= AD_OP_NE;
    const ad_body_value above = compares ? combine(a, -1, &x[1], &x[0]) : (ad_body_value){0};
    if (!above.is_affine || ad_affine_dimension(&above.form) == AD_MANY_DIMENSIONS)
        return ad_emit_op(a->builder, op, x[0].ref, x[1].ref, x[2].ref);
    const ad_body_value below = combine(a, -1, &x[0], &x[1]);
    ad_ref holds = a->one;
    if (op != AD_OP_LE && op != AD_OP_GT)
        holds = ad_analysis_not_negative(a, &above.form);
    if (op != AD_OP_GE && op != AD_OP_LT)
        holds = AD_APPLY_OP(a, AND, holds, ad_analysis_not_negative(a, &below.form));
    return op == AD_OP_LT || op == AD_OP_GT || op == AD_OP_NE ? AD_APPLY_OP(a, NOT, holds) : holds;
}

/* Truth values and exponents shape the code; any other literal is left out of it. */
static ad_body_value literal(ad_analysis *a, double value, ad_traced_op user, size_t from_end)
{
    const bool shapes =
        user.code == AD_OP_AND || user.code == AD_OP_OR ||
        (user.code == AD_OP_SELECT && from_end == 3) ||
        (from_end == 1 &&
         (user.code == AD_OP_POWI || user.code == AD_TRACED_ASSIGN || user.code == AD_TRACED_ADD));
    ad_body_value x = {.ref = shapes
                                  ? ad_emit_constant(a->builder, value)
                                  : leaf(a, (ad_body_port){.kind = AD_PORT_FIXED, .value = value}),
                       .is_affine = fabs(value) < EXACT && value == floor(value)};
    x.form.constant = x.is_affine ? (int64_t)value : 0;
    return x;
}

static ad_ref fuse(ad_analysis *a, ad_fused op, const ad_body_value *x, size_t count)
{
    AD_SCOPED ad_ref *refs = ad_array_new(count, sizeof *refs);
    if (!refs) {
        ad_builder_fail(a->builder, ad_fail_memory());
        return 0;
    }
    for (size_t k = 0; k < count; k++)
        refs[k] = x[k].ref;
    return ad_emit_fused(a->builder, op, refs, count);
}

static ad_body_value translate(ad_analysis *a, ad_traced_op mark, const ad_body_value *x,
                               size_t count)
{
    ad_body_value y = {0};
    if (mark.code < AD_OP_COUNT) {
        y = affine_result(a, (ad_op)mark.code, x);
        y.ref = apply(a, (ad_op)mark.code, x);
    } else if (mark.code < AD_TRACED_INDEX) {
        y.ref = fuse(a, (ad_fused)(mark.code - AD_CODE_FUSED), x, count);
    } else if (mark.code == AD_TRACED_INDEX) {
        y.ref = leaf(a, (ad_body_port){.kind = AD_PORT_INDEX, .which = mark.which});
        y.is_affine = true;
        y.form.slopes[mark.which] = 1;
    } else if (mark.code == AD_TRACED_CAPTURE) {
        y.ref =
            leaf(a, (ad_body_port){.kind = AD_PORT_NUMBER, .which = mark.which, .active = true});
    } else if (mark.code == AD_TRACED_LOAD) {
        y.ref = ad_element_load(a, mark.which, x);
    } else if (mark.code == AD_TRACED_EXACT) {
        const ad_ref is_long =
            AD_APPLY_OP(a, LE, ad_emit_constant(a->builder, EXACT), AD_APPLY_OP(a, FABS, x[0].ref));
        a->misfit = AD_APPLY_OP(a, OR, a->misfit, AD_APPLY_OP(a, AND, x[1].ref, is_long));
    } else if (mark.code == AD_TRACED_TERM) {
        const ad_body_port term = {.kind = AD_PORT_TERM,
                                   .which = a->body->results++,
                                   .op = (ad_op)mark.which,
                                   .active = mark.which == AD_OP_ADD};
        ad_body_store(a->body, a->builder, term, x[0].ref, 0, 0);
    } else {
        ad_element_store(a, mark.which, x, mark.code == AD_TRACED_ADD);
    }
    return y;
}

/* Marks the nodes that an access or a term takes, directly or through operations. */
static void find_used(const ad_trace *trace, bool *used)
{
    const ad_traced_op *marks = trace->marks.items;
    size_t node = 0;
    for (size_t m = 0; m < trace->marks.count; m++)
        node += marks[m].code < AD_TRACED_NODE;
    bool user_counts = false;
    for (size_t m = trace->marks.count; m-- > 0;) {
        if (marks[m].code < AD_TRACED_NODE) {
            node--;
            user_counts = used[node] || marks[m].code >= AD_TRACED_INDEX;
        } else if (marks[m].code == AD_TRACED_NODE) {
            used[marks[m].which] |= user_counts;
        }
    }
}

static ad_status translate_all(ad_analysis *a, const ad_trace *trace)
{
    const ad_traced_op *marks = trace->marks.items;
    /* The nodes so far, and after them the operands of the next. */
    AD_SCOPED ad_body_value *nodes = ad_array_new(trace->marks.count + 3, sizeof *nodes);
    AD_SCOPED bool *used = ad_array_new(trace->marks.count, sizeof *used);
    if (!nodes || !used)
        return ad_fail_memory();
    find_used(trace, used);
    for (size_t first = 0, done = 0; first < trace->marks.count && a->builder->status == AD_OK;) {
        size_t count = 0;
        while (marks[first + count].code >= AD_TRACED_NODE)
            count++;
        const ad_traced_op user = marks[first + count];
        ad_body_value *x = nodes + done;
        x[0] = x[1] = x[2] = (ad_body_value){0};
        for (size_t k = 0; k < count; k++) {
            const ad_traced_op operand = marks[first + k];
            if (operand.code == AD_TRACED_NODE)
                x[k] = nodes[operand.which];
            else if (operand.code == AD_TRACED_LITERAL)
                x[k] = literal(a, operand.literal, user, count - k);
            else
                x[k] = (ad_body_value){
                    .ref = leaf(a, (ad_body_port){.kind = AD_PORT_NUMBER, .which = operand.which})};
        }
        /* A load that nothing uses must not keep other items from adding to the element. */
        const bool idle = user.code == AD_TRACED_LOAD && !used[done];
        const ad_body_value y = idle ? (ad_body_value){0} : translate(a, user, x, count);
        nodes[done++] = y;
        first += count + 1;
    }
    ad_elements_flush(a);
    AD_TRY(a->builder->status);
    AD_TRY(ad_analysis_find_needs(a));
    return ad_analysis_guard_integers(a);
}

ad_status ad_body_analyse(const ad_trace *trace, const ad_box *box, ad_body *body)
{
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    *body = (ad_body){.box = *box};
    ad_analysis a = {&builder, body, trace->views.items, .one = ad_emit_constant(&builder, 1)};
    const ad_status status = translate_all(&a, trace);
    free(a.elements.items);
    AD_TRY(status);
    AD_TRY(ad_builder_finish(&builder, &body->function));
    return ad_ir_mark_exact(&body->function);
}
