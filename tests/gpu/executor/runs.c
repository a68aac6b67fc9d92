#include "gpu/executor/runs.h"

#include "gpu/partition.h"
#include "gpu/runtime/kernel.h"
#include "gpu/runtime/support.h"
#include "view/memory.h"

#include <math.h>
#include <string.h>

ad_builder begin_bound(const ad_port *ports, size_t count)
{
    ad_builder builder = ad_builder_new(NULL);
    builder.ir.form = AD_FORM_BOUND;
    for (size_t p = 0; p < count; p++)
        ad_builder_add_port(&builder, ports[p]);
    return builder;
}

ad_ref whole(ad_builder *builder, int64_t value)
{
    return ad_emit_integer_constant(builder, value);
}

ad_ref affine(ad_builder *builder, ad_ref integer, int64_t factor, int64_t offset)
{
    const ad_ref product = ad_emit_integer(builder, AD_INT_MUL, integer, whole(builder, factor));
    return ad_emit_integer(builder, AD_INT_ADD, product, whole(builder, offset));
}

ad_ref item_modulo(ad_builder *builder, int64_t modulus)
{
    const ad_ref item = ad_emit(builder, (ad_instr){.kind = AD_INDEX});
    return ad_emit_integer(builder, AD_INT_MOD, item, whole(builder, modulus));
}

ad_ref load(ad_builder *builder, uint32_t port, uint32_t column)
{
    return ad_emit(builder, (ad_instr){.kind = AD_LOAD, .port = port, .column = column});
}

void store(ad_builder *builder, uint32_t port, uint32_t column, ad_ref value)
{
    ad_emit(builder, (ad_instr){.kind = AD_STORE, .args = {value}, .port = port, .column = column});
}

static bool is_reduced(const ad_ir *ir, uint32_t port)
{
    for (size_t i = 0; i < ir->code.count; i++)
        if (ad_instr_has(&ir->code.items[i], AD_REDUCES) && ir->code.items[i].port == port)
            return true;
    return false;
}

static size_t length_of(const ad_ir *ir, int64_t items, uint32_t port)
{
    return (is_reduced(ir, port) ? 1 : (size_t)items) *
           AD_MAX(ir->ports.items[port].width, LEAST_WIDTH);
}

contents first_contents(const ad_ir *ir, int64_t items)
{
    contents c = {.items = items};
    for (uint32_t p = 0; p < ir->ports.count; p++) {
        const size_t length = length_of(ir, items, p);
        c.ports[p] = uniform(length, 0, 1);
        for (size_t k = 0; k < length; k++)
            c.ports[p][k] = 9 * sin((double)(k * k % 1000003 + p + 1));
        for (size_t k = 0; k < length && ir->ports.items[p].type == AD_INT32; k++)
            memcpy((char *)c.ports[p] + k * sizeof(int32_t), &(int32_t){(int32_t)(k * 5 % 9) - 1},
                   sizeof(int32_t));
    }
    return c;
}

ad_status run_started(ad_jit *jit, const ad_ir *ir, ad_space space, contents *c)
{
    const ad_memory *memory = ad_memory_of(space);
    ad_place places[MOST_PORTS];
    for (uint32_t p = 0; p < ir->ports.count; p++) {
        const ad_port *port = &ir->ports.items[p];
        const size_t bytes = length_of(ir, c->items, p) * sizeof(double);
        const bool by_items = port->order == AD_ORDER_ITEMS;
        places[p] = (ad_place){.column_stride = by_items ? c->items : 1,
                               .strides = {by_items ? 1 : port->width}};
        OK(memory->allocate(bytes, false, (void **)&places[p].data));
        OK(memory->from_host(places[p].data, c->ports[p], bytes));
    }
    const ad_status status = ad_jit_run(
        jit, &(ad_launch){.extents = {c->items}, .places = places, .seed = 7, .first_item = 64});
    for (uint32_t p = 0; p < ir->ports.count; p++) {
        const size_t bytes = length_of(ir, c->items, p) * sizeof(double);
        OK(memory->to_host(c->ports[p], places[p].data, bytes));
        memory->release(places[p].data, bytes, false);
    }
    return status;
}

void start(ad_jit *jit, const ad_ir *ir, ad_space space, const char *when)
{
    cr_assert_eq(setenv("ADTAPE_COMPILE", when, 1), 0);
    AD_SCOPED_IR copy = {0};
    OK(ad_ir_copy(ir, &copy));
    OK(ad_jit_start(jit, ad_executor_of(space), &copy));
}

contents run_once(const ad_ir *ir, ad_space space, const char *when, int64_t items)
{
    ad_jit jit;
    start(&jit, ir, space, when);
    contents c = first_contents(ir, items);
    OK(run_started(&jit, ir, space, &c));
    ad_jit_free(&jit);
    return c;
}

/* The tolerance is relative to the largest finite element. */
static bool is_close_port(const ad_ir *ir, const contents *a, const contents *b, uint32_t port,
                          double tolerance)
{
    const size_t length = length_of(ir, a->items, port);
    const double *x = a->ports[port], *y = b->ports[port];
    double largest = 0;
    for (size_t k = 0; k < length; k++)
        largest = isfinite(x[k]) ? fmax(largest, fabs(x[k])) : largest;
    for (size_t k = 0; k < length; k++)
        if (!same_bits(&x[k], &y[k], 1) && !(isnan(x[k]) && isnan(y[k])) &&
            !(fabs(x[k] - y[k]) < tolerance * largest)) {
            cr_log_warn("element %zu of port %u is %.17g and %.17g", k, port, x[k], y[k]);
            return false;
        }
    return true;
}

bool same_port(const ad_ir *ir, const contents *a, const contents *b, uint32_t port)
{
    return is_close_port(ir, a, b, port, 0);
}

contents expect_as_on_the_cpu(const ad_ir *ir, int64_t items)
{
    const contents wanted = run_once(ir, AD_HOST, "never", items);
    const contents interpreted = run_once(ir, AD_CUDA, "never", items);
    const contents compiled = run_once(ir, AD_CUDA, "always", items);
    for (uint32_t p = 0; p < ir->ports.count; p++) {
        cr_expect(is_close_port(ir, &wanted, &compiled, p, is_reduced(ir, p) ? 1e-11 : 0),
                  "the CPU and the GPU differ");
        cr_expect(same_port(ir, &interpreted, &compiled, p), "the tiers differ");
    }
    return compiled;
}

static const char *compile_tier(const ad_ir *ir, ad_tier tier)
{
    AD_SCOPED_IR copy = {0};
    ad_partition partition;
    ad_cuda_sources sources = {0};
    OK(ad_ir_copy(ir, &copy));
    OK((tier == AD_TIER_COMPILED ? ad_partition_cut : ad_partition_encode)(&copy, &partition));
    OK(ad_partition_print(&copy, &partition, &sources));
    OK(ad_cuda_kernels_compile((const char *const *)sources.items, sources.count, 75));
    size_t length = 0;
    for (size_t k = 0; k < sources.count; k++)
        length += strlen(sources.items[k]);
    char *text = zeroed(length + 1, 1), *end = text;
    for (size_t k = 0; k < sources.count; k++)
        end = stpcpy(end, sources.items[k]);
    ad_cuda_sources_free(&sources);
    ad_partition_free(&partition);
    return text;
}

const char *compile_both_tiers(const ad_ir *ir, bool with_interpreter)
{
    require_nvrtc();
    if (with_interpreter)
        compile_tier(ir, AD_TIER_INTERPRETED);
    return compile_tier(ir, AD_TIER_COMPILED);
}
