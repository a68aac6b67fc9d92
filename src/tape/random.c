/* Random draws on the tape. A draw is recorded as a fused node whose four constant operands
 * identify it: its number, the item, and the two halves of the seed. */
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

static ad_status check_draw(const ad_draw_key *key, const char *name, int64_t draw)
{
    const ad_tape *tape = ad_tape_current();
    if (draw < 0 || draw >= AD_MAX_DRAWS)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "ad_%s: the draw is %" PRId64 "; number them from 0 to 2^48 - 1", name,
                       draw);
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

static ad_real record(ad_fused op, int64_t draw)
{
    const ad_draw_key key = ad_thread_draw_key;
    const ad_status status = check_draw(&key, ad_fused_ops[op].name, draw);
    if (status != AD_OK)
        return ad_record_failure(status, NAN);
    const ad_real operands[AD_DRAW_OPERANDS] = {ad_const((double)draw), ad_const((double)key.item),
                                                ad_const((double)(key.seed >> 32)),
                                                ad_const((uint32_t)key.seed)};
    const double value =
        value_of(&key, (ad_word)draw + (op == AD_FUSED_NORMAL ? AD_DRAW_NORMAL : 0));
    return ad_record_node(AD_CODE_FUSED + (int)op, value,
                          &(ad_operands){operands, AD_DRAW_OPERANDS}, 1, NULL);
}

ad_real(ad_random_uniform)(int64_t draw)
{
    return record(AD_FUSED_UNIFORM, draw);
}

ad_real(ad_random_normal)(int64_t draw)
{
    return record(AD_FUSED_NORMAL, draw);
}

ad_real ad_draw_(bool is_normal, ad_real draw)
{
    const double number = ad_value(draw);
    if (!ad_is_whole_(number, (double)INT64_MIN, (double)(INT64_MAX / 2)))
        return ad_refuse_number_("the draw", number);
    return record(is_normal ? AD_FUSED_NORMAL : AD_FUSED_UNIFORM, (int64_t)number);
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
