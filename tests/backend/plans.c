/* The cache of plans. */
#include "backend/plans.h"
#include "ir/builder.h"
#include "support/check.h"

static int written;

/* Writes code that stores its key. */
static ad_status write_store(const void *key, const void *context, ad_ir *ir, bool *relaxed)
{
    (void)context;
    *relaxed = false;
    written++;
    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    builder.ir.form = AD_FORM_BOUND;
    builder.ir.rank = 1;
    const uint32_t port = ad_builder_add_port(&builder, (ad_port){.width = 1});
    const ad_ref value =
        ad_emit(&builder, (ad_instr){.kind = AD_CONSTANT, .constant = *(const int *)key});
    ad_emit(&builder, (ad_instr){.kind = AD_STORE, .args = {value}, .port = port});
    return ad_builder_finish(&builder, "test", ir);
}

static double result_of(const ad_plan *plan)
{
    double stored = NAN;
    const ad_place place = {.data = (char *)&stored};
    OK(ad_plan_run(plan, &(ad_launch){.extents = {1}, .places = &place}));
    return stored;
}

static void run_plan(ad_plans *plans, int key)
{
    AD_SCOPED_PLAN *plan = NULL;
    OK(ad_plans_get(plans, AD_HOST, &key, sizeof key, write_store, NULL, &plan));
    cr_assert_eq(result_of(plan), key);
}

TEST(plans, old_plans_are_evicted_and_made_again_unless_they_are_in_use)
{
    enum {
        MANY = 100
    };
    ad_plans plans = {.cache.capacity = MANY / 2};
    ad_plan *held = NULL;
    const int held_key = -1;
    OK(ad_plans_get(&plans, AD_HOST, &held_key, sizeof held_key, write_store, NULL, &held));
    for (int key = 1; key <= MANY; key++)
        run_plan(&plans, key);
    run_plan(&plans, MANY);
    run_plan(&plans, held_key);
    cr_expect_eq(written, 1 + MANY);
    run_plan(&plans, 1);
    cr_expect_eq(written, 2 + MANY);
    SAME(result_of(held), held_key);
    ad_plan_release(&held);
    ad_plans_free(&plans);
}
