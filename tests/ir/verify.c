/* Each rule of the verifier, broken on purpose, and the setting that turns it on. */
#include "ir/verify.h"
#include "ir/code.h"
#include "ir/integers.h"
#include "ir/passes/passes.h"
#include "program/program.h"

#define LOAD(p, c) ((ad_instr){.kind = AD_LOAD, .port = (p), .column = (c)})
#define STORE(value) ((ad_instr){.kind = AD_STORE, .args = {value}, .port = 1})
#define APPLY(OP, ...) ((ad_instr){.kind = AD_APPLY, .op = AD_OP_##OP, .args = {__VA_ARGS__}})
#define ARGUMENT(k, link) ((ad_instr){.kind = AD_CALL_ARGUMENT, .args = {0, link}, .position = (k)})
#define CALL(link) ((ad_instr){.kind = AD_CALL, .args = {0, link}})
#define RESULT(k, link) ((ad_instr){.kind = AD_CALL_RESULT, .args = {0, link}, .position = (k)})
#define SUM ((ad_instr){.kind = AD_REDUCE, .op = AD_OP_ADD})
#define OF_KIND(KIND, ...) ((ad_instr){.kind = AD_##KIND, __VA_ARGS__})

/* The instructions, as v1 and on, in code of rank 1 with one number, three ports of two columns
 * (those of port 2 are adjacent), and a function from two inputs to two outputs. */
static ad_ir code_of(ad_form form, const ad_instr *instrs, size_t count)
{
    ad_builder builder = ad_builder_new(NULL);
    builder.ir.form = form;
    builder.ir.numbers = 1;
    for (int p = 0; p < 3; p++)
        ad_builder_add_port(
            &builder, (ad_port){.width = 2, .order = p == 2 ? AD_ORDER_COLUMNS : AD_ORDER_ANY});
    ad_function *function = ad_function_new(&(ad_external_spec){.name = "f"}, 2, 2, NULL, 0);
    cr_assert(function && ad_vector_push(&builder.ir.functions, function));
    for (size_t i = 0; i < count; i++) {
        /* ad_ir_append looks up the type, which needs a row in the tables. */
        if ((int)instrs[i].kind < AD_KIND_COUNT &&
            (instrs[i].kind != AD_APPLY || instrs[i].op < AD_OP_COUNT))
            OK(ad_ir_append(&builder.ir, instrs[i], &(ad_ref){0}));
        else
            cr_assert(ad_vector_push(&builder.ir.code, instrs[i]));
    }
    return builder.ir;
}

#define CODE(FORM, ...)                                                                            \
    code_of(AD_FORM_##FORM, (ad_instr[]){__VA_ARGS__}, COUNT(((ad_instr[]){__VA_ARGS__})))

static ad_status verify(ad_ir ir)
{
    const ad_status status = ad_ir_verify(&ir, "test");
    ad_ir_free(&ir);
    return status;
}

#define ACCEPTS(...) OK(verify(CODE(__VA_ARGS__)))
#define REFUSES(words, ...) FAILS(verify(CODE(__VA_ARGS__)), AD_ERROR_INTERNAL, words)

TEST(ir_verify, a_failure_names_the_pass_the_instruction_and_the_rule)
{
    REFUSES(
        "after the pass \"test\", \"v2 = sin v3\" breaks a rule of the IR: an operand must come "
        "before its user",
        FUNCTION, LOAD(0, 0), APPLY(SIN, 3), APPLY(COS, 1));
}

#define INTEGER(OP, ...) OF_KIND(INTEGER, .op = (ad_op)AD_INT_##OP, .args = {__VA_ARGS__})
#define TWO OF_KIND(INTEGER_CONSTANT, .integer = 2)
#define LOOP(upper) OF_KIND(LOOP, .args = {0, upper}, .size = 2)
#define LINKED(KIND, value, link) OF_KIND(KIND, .args = {value, link})

TEST(ir_verify, integers_and_real_numbers_do_not_stand_for_each_other)
{
    ACCEPTS(FUNCTION, LOAD(0, 0), INTEGER(FROM_REAL, 1), INTEGER(LT, 0, 2), APPLY(MUL, 1, 3));
    REFUSES("wrong type", FUNCTION, TWO, APPLY(SIN, 1));
    REFUSES("wrong type", FUNCTION, LOAD(0, 0), INTEGER(ADD, 1, 1));
    REFUSES("wrong type", FUNCTION, LOAD(0, 0), LOOP(1), LINKED(END, 0, 2));
    REFUSES("wrong type", FUNCTION, TWO, STORE(1));
    REFUSES("wrong type", FUNCTION, TWO, LOOP(1), LINKED(CARRY, 0, 2), LINKED(NEXT, 2, 3),
            LINKED(END, 0, 2));
    REFUSES("port of integers", FUNCTION, OF_KIND(LOAD, .type = AD_I64));
}

TEST(ir_verify, the_parts_of_a_region_come_in_order)
{
    ACCEPTS(FUNCTION, TWO, LOOP(1), LINKED(CARRY, 0, 2), APPLY(COS, 3), LINKED(NEXT, 4, 3),
            LINKED(END, 0, 2), LINKED(RESULT, 0, 3), STORE(7));
    REFUSES("must end", FUNCTION, TWO, LOOP(1));
    REFUSES("needs an opener", FUNCTION, LINKED(END, 0, 0));
    REFUSES("a next for each carry", FUNCTION, TWO, LOOP(1), LINKED(CARRY, 0, 2),
            LINKED(END, 0, 2));
    REFUSES("directly follow their opener", FUNCTION, TWO, LOOP(1), APPLY(COS, 0),
            LINKED(CARRY, 0, 2), LINKED(NEXT, 0, 4), LINKED(END, 0, 2));
    REFUSES("directly follow the end", FUNCTION, TWO, LOOP(1), LINKED(CARRY, 0, 2),
            LINKED(NEXT, 0, 3), LINKED(END, 0, 2), APPLY(COS, 0), LINKED(RESULT, 0, 3));
    REFUSES("stop early", FUNCTION, LOAD(0, 0), LINKED(IF, 1, 0), LINKED(END, 1, 2));
    REFUSES("outside all regions", FUNCTION, TWO, LOOP(1), LINKED(GUARD, 0, 0), LINKED(END, 0, 2));
}

TEST(ir_verify, a_value_leaves_its_region_only_as_a_result)
{
    REFUSES("only as a result", FUNCTION, TWO, LOOP(1), APPLY(COS, 0), LINKED(END, 0, 2), STORE(3));
    REFUSES("only as a result", FUNCTION, TWO, LOOP(1), LINKED(END, 0, 2), INTEGER(TO_REAL, 2));
}

TEST(ir_verify, arrays_lie_within_what_they_stand_for)
{
    ACCEPTS(FUNCTION, OF_KIND(COLUMNS, .size = 2), LINKED(GET, 1, 0), LOAD(0, 0));
    REFUSES("past the width", FUNCTION, OF_KIND(COLUMNS, .size = 2, .column = 1));
    REFUSES("constants are not declared", FUNCTION, OF_KIND(CONSTANTS, .size = 1));
    REFUSES("must be an array", FUNCTION, LOAD(0, 0), LINKED(GET, 1, 0));
    REFUSES("must be local", FUNCTION, OF_KIND(COLUMNS, .size = 2), LINKED(SET, 1, 0));
    REFUSES("at most once", FUNCTION, OF_KIND(ARRAY, .size = 2),
            OF_KIND(STORE_ARRAY, .args = {1}, .size = 2, .port = 1),
            OF_KIND(STORE, .port = 1, .column = 1));
}

TEST(ir_verify, the_constant_zero_is_first_and_nowhere_else)
{
    FAILS(verify((ad_ir){0}), AD_ERROR_INTERNAL, "must begin with the constant +0");
    ad_ir ir = CODE(FUNCTION, LOAD(0, 0));
    ir.code.items[0].constant = -0.0;
    FAILS(verify(ir), AD_ERROR_INTERNAL, "must begin with the constant +0");
    REFUSES("must be AD_REF_ZERO", FUNCTION, OF_KIND(CONSTANT, .constant = 0));
    ACCEPTS(FUNCTION, OF_KIND(CONSTANT, .constant = -0.0));
}

TEST(ir_verify, kinds_and_operations_are_in_their_tables)
{
    REFUSES("not in kinds.def", FUNCTION, (ad_instr){.kind = (ad_kind)AD_KIND_COUNT});
    REFUSES("not in table.def", FUNCTION, APPLY(COUNT, 0));
    REFUSES("`op` must be 0", BOUND, OF_KIND(SCATTER, .op = AD_OP_SELECT));
    REFUSES("by add, fmax or fmin", BOUND, OF_KIND(REDUCE, .op = AD_OP_SUB));
}

TEST(ir_verify, operands_are_earlier_values_that_the_instruction_takes)
{
    ACCEPTS(FUNCTION, LOAD(0, 0), APPLY(ADD, 1, 1), STORE(2));
    REFUSES("before its user", FUNCTION, APPLY(SIN, 1));
    REFUSES("must have a value", FUNCTION, STORE(0), APPLY(SIN, 1));
    REFUSES("must be AD_REF_UNUSED", FUNCTION, LOAD(0, 0), APPLY(SIN, 1, 1));
    REFUSES("must be AD_REF_UNUSED", BOUND, LOAD(0, 0), OF_KIND(REDUCE, .args = {[AD_SKIP] = 1}));
    ACCEPTS(FUNCTION, LOAD(0, 0), OF_KIND(LOAD, .args = {[AD_ROW] = 1}, .column = 1));
    REFUSES("must be AD_REF_UNUSED", BOUND, LOAD(0, 0), OF_KIND(LOAD, .args = {[AD_ROW] = 1}));
    ACCEPTS(BOUND, OF_KIND(INDEX, .dimension = 0), OF_KIND(GATHER, .args = {[AD_ROW] = 1}));
    REFUSES("of the wrong type", BOUND, LOAD(0, 0), OF_KIND(GATHER, .args = {[AD_ROW] = 1}));
}

TEST(ir_verify, immediates_name_what_is_declared)
{
    ACCEPTS(BOUND, LOAD(2, 1), OF_KIND(INDEX, .dimension = 0), OF_KIND(NUMBER, .number = 0),
            OF_KIND(TALLY, .tally = AD_MAX_TALLIES - 1));
    REFUSES("port is not declared", FUNCTION, LOAD(3, 0));
    REFUSES("past the width", FUNCTION, LOAD(0, 2));
    REFUSES("is not declared", BOUND, OF_KIND(INDEX, .dimension = 1));
    REFUSES("is not declared", BOUND, OF_KIND(NUMBER, .number = 1));
    REFUSES("is not declared", BOUND, OF_KIND(TALLY, .tally = AD_MAX_TALLIES));
    REFUSES("function is not declared", FUNCTION, OF_KIND(CALL, .function = 1));
    REFUSES("does not use must be 0", FUNCTION, OF_KIND(GUARD, .bits = 1));
    REFUSES("does not use must be 0", BOUND, OF_KIND(INDEX, .port = 1));
    REFUSES("does not use must be 0", FUNCTION, OF_KIND(CALL, .column = 1));
}

TEST(ir_verify, accesses_keep_what_their_ports_promise)
{
    REFUSES("no access to it may be skipped", BOUND, LOAD(0, 0),
            OF_KIND(LOAD, .args = {[AD_SKIP] = 1}, .port = 2));
    ad_ir ir = CODE(BOUND, LOAD(2, 0));
    ir.rank = 2;
    FAILS(verify(ir), AD_ERROR_INTERNAL, "needs rank 1");
    ir = CODE(BOUND, LOAD(1, 0));
    ir.ports.items[1].same_strides_distance = 2;
    FAILS(verify(ir), AD_ERROR_INTERNAL, "the strides of one that is not declared");
}

TEST(ir_verify, a_mark_needs_an_operation_that_can_have_it)
{
    ACCEPTS(FUNCTION, OF_KIND(APPLY, .op = AD_OP_EXP, .marks = AD_BIT_EXACT),
            OF_KIND(APPLY, .op = AD_OP_LT, .marks = AD_CONTINUOUS));
    REFUSES("cannot have this mark", FUNCTION,
            OF_KIND(APPLY, .op = AD_OP_MUL, .marks = AD_BIT_EXACT));
    REFUSES("cannot have this mark", FUNCTION,
            OF_KIND(APPLY, .op = AD_OP_EXP, .marks = AD_CONTINUOUS));
}

TEST(ir_verify, a_call_is_one_whole_run)
{
#define WHOLE_CALL ARGUMENT(0, 0), ARGUMENT(1, 1), CALL(2)
    ACCEPTS(FUNCTION, WHOLE_CALL, RESULT(0, 3), RESULT(1, 3), STORE(5));
    REFUSES("in order", FUNCTION, ARGUMENT(1, 0));
    REFUSES("link to the argument before", FUNCTION, ARGUMENT(0, 0), ARGUMENT(1, 0));
    REFUSES("between a call and its arguments", FUNCTION, ARGUMENT(0, 0), LOAD(0, 0));
    REFUSES("between a call and its arguments", FUNCTION, ARGUMENT(0, 0));
    REFUSES("as many arguments", FUNCTION, ARGUMENT(0, 0), CALL(1));
    REFUSES("as many arguments", FUNCTION, ARGUMENT(0, 0), ARGUMENT(1, 1),
            OF_KIND(CALL_PULLBACK, .args = {0, 2}));
    REFUSES("all its results", FUNCTION, WHOLE_CALL, RESULT(0, 3));
    REFUSES("all its results", FUNCTION, WHOLE_CALL, RESULT(1, 3), RESULT(0, 3));
    REFUSES("all its results", FUNCTION, WHOLE_CALL, RESULT(0, 3), RESULT(1, 4));
    REFUSES("must follow its call", FUNCTION, WHOLE_CALL, RESULT(0, 3), RESULT(1, 3), RESULT(2, 3));
    REFUSES("must have a value", FUNCTION, WHOLE_CALL, RESULT(0, 3), RESULT(1, 3), STORE(3));
}

TEST(ir_verify, function_form_keeps_its_rules)
{
    ACCEPTS(FUNCTION, APPLY(SIGMOID, 0), OF_KIND(GUARD, .args = {1}), STORE(1));
    REFUSES("form does not allow", FUNCTION, OF_KIND(GATHER, .port = 0));
    REFUSES("form does not allow", PRIMITIVE, SUM);
    REFUSES("only function form has composite", PRIMITIVE, APPLY(SIGMOID, 0));
    REFUSES("guards must come before stores", FUNCTION, STORE(0), OF_KIND(GUARD, .args = {0}));
    REFUSES("\"v3 = load port0[1]\" breaks a rule of the IR: a function accesses each column",
            FUNCTION, LOAD(0, 1), LOAD(1, 1), LOAD(0, 1));
    REFUSES("each column at most once", PRIMITIVE, LOAD(1, 0), STORE(1));
    REFUSES("at most one reverse sweep", FUNCTION, OF_KIND(BEGIN_REVERSE, .bits = 0),
            OF_KIND(BEGIN_REVERSE, .bits = 0));
}

TEST(ir_verify, bound_form_keeps_its_rules)
{
    const ad_instr guard = {.kind = AD_GUARD}, m2 = {.kind = AD_REDUCE_M2};
    ACCEPTS(BOUND, LOAD(1, 0), STORE(1), SUM, SUM, m2);
    REFUSES("only function form has composite", BOUND, APPLY(SIGMOID, 0));
    REFUSES("form does not allow", BOUND, guard);
    ACCEPTS(SPECULATIVE, guard, SUM);
    REFUSES("must be its first effect", SPECULATIVE, SUM, guard);
    REFUSES("must be its first effect", SPECULATIVE, guard, guard);
    REFUSES("an M2 needs", BOUND, m2);
    REFUSES("an M2 needs", BOUND, SUM, m2);
    REFUSES("an M2 needs", BOUND, SUM, SUM, m2, m2);
    REFUSES("an M2 needs", BOUND, OF_KIND(REDUCE, .op = AD_OP_FMAX), SUM, m2);
}

TEST(ir_verify, a_pass_whose_operands_are_out_of_range_is_refused_before_it_is_pruned)
{
    AD_SCOPED_IR ir = CODE(FUNCTION, STORE(1 << 30));
    FAILS(ad_ir_finish_pass(&ir, "wild"), AD_ERROR_INTERNAL,
          "\"wild\", \"v1:  store port1[0], v1073741824");
}

static ad_real sine(const ad_real *x)
{
    return ad_sin(x[0]);
}

TEST(ir_verify, tests_verify_the_passes_behind_a_public_call)
{
    ad_program *program = compiled_at(sine, DOUBLES(0.5), 1);
    ad_instr *load = &program->function.code.items[1];
    cr_assert_eq(load->kind, AD_LOAD);
    load->column = 1;
    ad_workspace *workspace;
    FAILS(ad_workspace_new(program, &workspace), AD_ERROR_INTERNAL,
          "\"primitives\", \"v1 = load port0[1]");
}

TEST(ir_verify, nothing_is_verified_without_the_setting)
{
    unsetenv("ADTAPE_VERIFY");
    AD_SCOPED_IR ir = CODE(FUNCTION, LOAD(3, 0));
    OK(ad_ir_check_pass(&ir, "test"));
}
