/* Random draws on the tape. A draw is recorded as a fused node whose four operands identify
 * it: its number, the item, and the two halves of the seed. */
#include "ops/draw_key.h"
#include "ops/draws.h"
#include "tape/record.h"

#include <Random123/philox.h>
#include <adtape/batch.h>
#include <adtape/detail/integer_arguments.h>
#include <adtape/random.h>
#include <inttypes.h>

/* Computes a draw as the executors do: see ops/draws.h. One call of Philox gives a pair of
 * draws. */
static double value_of(const ad_draw_key *key, ad_word draw)
{
    const ad_word item = (ad_word)key->item, pair = draw / 2;
    const philox4x32_ctr_t words =
        philox4x32_R(10,
                     (philox4x32_ctr_t){{(uint32_t)item, (uint32_t)(item >> 32), (uint32_t)pair,
                                         (uint32_t)(pair >> 32)}},
                     (philox4x32_key_t){{(uint32_t)key->seed, (uint32_t)(key->seed >> 32)}});
    const ad_word x[] = {words.v[0], words.v[1], words.v[2], words.v[3]};
    ad_draws draws = {ad_double_of(AD_FROM_ONE_TO_TWO(x[0], x[1])) - AD_BELOW_ONE,
                      ad_double_of(AD_FROM_ONE_TO_TWO(x[2], x[3])) - AD_BELOW_ONE};
    if (draw & AD_DRAW_NORMAL)
        draws = ad_normals_of(draws);
    return draw % 2 ? draws.odd : draws.even;
}

/* Refuses a draw where there is no item to make it for. */
static ad_status check_place(const ad_draw_key *key, const char *name)
{
    const ad_tape *tape = ad_tape_current();
    if (tape && tape->is_trace)
        tape = tape->holder;
    if (tape && tape->symbolic)
        return ad_fail(
            AD_ERROR_UNSUPPORTED,
            "a loop's body called ad_%s; fill a view with draws by a batch, and load them", name);
    if (key->unknown)
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "an external function called ad_%s, but has no item; draw outside it, and "
                       "pass the value as an operand",
                       name);
    if (key->model_tape && tape && tape != key->model_tape && !tape->captures)
        return ad_fail(AD_ERROR_UNSUPPORTED,
                       "a model's function called ad_%s on a tape of its own, where no replay "
                       "would see it; draw before ad_tape_begin",
                       name);
    return AD_OK;
}

static ad_status refuse_number(ad_fused op, double number)
{
    ad_tape_blame_item(AD_ITEM_BAD_INDEX);
    return ad_fail(AD_ERROR_ARGUMENT,
                   "ad_%s: the draw is %.17g; give each a whole number from 0 to 2^48 - 1",
                   ad_fused_ops[op].name, number);
}

static ad_real record_node(ad_fused op, double value, const ad_real *x)
{
    return ad_record_node(AD_CODE_FUSED + (int)op, value, &(ad_operands){x, AD_DRAW_OPERANDS}, 1,
                          NULL);
}

ad_real ad_record_draw(ad_fused op, const ad_real *x)
{
    if (!ad_is_whole_(x[0].value_, 0, (double)(AD_MAX_DRAWS - 1)))
        return ad_record_failure(refuse_number(op, x[0].value_), NAN);
    const ad_draw_key key = {.item = (int64_t)x[1].value_,
                             .seed = (uint64_t)x[2].value_ << 32 | (uint64_t)x[3].value_};
    const ad_word draw = (ad_word)x[0].value_ + (op == AD_FUSED_NORMAL ? AD_DRAW_NORMAL : 0);
    return record_node(op, value_of(&key, draw), x);
}

ad_real ad_draw_(bool is_normal, ad_real draw)
{
    const ad_fused op = is_normal ? AD_FUSED_NORMAL : AD_FUSED_UNIFORM;
    const ad_draw_key key = ad_thread_draw_key;
    const ad_status status = check_place(&key, ad_fused_ops[op].name);
    if (status != AD_OK)
        return ad_record_failure(status, NAN);
    const ad_real operands[AD_DRAW_OPERANDS] = {draw, ad_const((double)key.item),
                                                ad_const((double)(key.seed >> 32)),
                                                ad_const((uint32_t)key.seed)};
    /* A traced body's draws are made, and their numbers checked, in the turns that reach them. */
    const ad_tape *tape = ad_tape_current();
    return tape && tape->is_trace ? record_node(op, NAN, operands) : ad_record_draw(op, operands);
}

ad_real(ad_random_uniform)(int64_t draw)
{
    return ad_random_uniform((double)draw);
}

ad_real(ad_random_normal)(int64_t draw)
{
    return ad_random_normal((double)draw);
}

ad_status ad_random_set(uint64_t seed, int64_t item)
{
    if (item < 0 || item >= AD_MAX_ITEMS)
        return ad_tape_keep_error(ad_fail(
            AD_ERROR_ARGUMENT,
            "ad_random_set: the item is %" PRId64 "; number them from 0 to 2^48 - 1", item));
    if (ad_thread_draw_key.model_tape)
        return ad_tape_keep_error(ad_fail(AD_ERROR_STATE,
                                          "a model's function called ad_random_set; "
                                          "give the seed in the batch's options"));
    ad_thread_draw_key = (ad_draw_key){.seed = seed, .item = item};
    return AD_OK;
}
