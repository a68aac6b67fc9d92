/* Writes the code of a fused launch. The first launch is the producer, and the second the consumer.
 * See fuse.h. */
#include "kernel/bind/fuse.h"

#include "ir/integers.h"
#include "kernel/bind/compile.h"
#include "kernel/cache.h"

#include <string.h>

/* One of the two launches, and where its slots and numbers begin in the fused one. */
typedef struct side {
    const ad_planned_launch *launch;
    const ad_instr *code;
    ad_ref length;
    uint32_t first_slot, first_number;
} side;

typedef struct fuser {
    const ad_fusion *fusion;
    side producer, consumer;
    ad_builder *builder;
    ad_planned_launch *launch;
} fuser;

/* The item of the producer that stored what an item of the consumer loads. All zeros is the same
 * item. */
typedef struct neighbour {
    int64_t offset; /* its distance in elements */
    int64_t items;  /* its distance in items; set only for a launch of rank 1 */
    ad_ref skip;    /* where the consumer skips the load, so that the neighbour may not exist */
} neighbour;

/* Whether the plan is one launch, with no temporaries or zeroing, whose code has been kept. */
static bool is_single(const ad_launch_plan *plan)
{
    return plan->launches.count == 1 && !plan->partials.count && !plan->zeroed.count &&
           !plan->wides.count && !plan->stages.count && !plan->numbers_in_memory &&
           plan->launches.items[0].code.code.count;
}

bool ad_launch_plan_can_wait(const ad_launch_plan *plan)
{
    if (!is_single(plan))
        return false;
    const ad_ir *ir = &plan->launches.items[0].code;
    for (size_t i = 0; i < ir->code.count; i++)
        if (ad_has_effect(&ir->code.items[i]) && ir->code.items[i].kind != AD_STORE)
            return false;
    return true;
}

static bool reads(const ad_instr *instr)
{
    return ad_instr_has(instr, AD_READS_PORT);
}

static bool writes(const ad_instr *instr)
{
    return ad_instr_has(instr, AD_WRITES_PORT);
}

static const ad_planned_place *place_of(const side *s, const ad_instr *instr)
{
    return &s->launch->places.items[instr->port];
}

static const ad_view *view_of(const fuser *f, const side *s, const ad_instr *instr)
{
    return &f->fusion->slots[s->first_slot + place_of(s, instr)->slot];
}

static bool same_strides(const ad_planned_place *a, const ad_planned_place *b)
{
    return !memcmp(a->strides, b->strides, sizeof a->strides);
}

/* Finds which item of the producer stored what the load reads. That works if the store fills its
 * buffer, and that item is the same distance away for all loads. To be run as another item, the
 * producer must also load only with the store's strides, and from memory that it does not write. */
static bool find_neighbour(const fuser *f, const ad_instr *store, const ad_instr *load,
                           neighbour *found)
{
    const side *p = &f->producer;
    const ad_view *written = view_of(f, p, store), *read = view_of(f, &f->consumer, load);
    const ad_view whole = ad_buffer_view(written->buffer);
    const ad_planned_place *to = place_of(p, store), *from = place_of(&f->consumer, load);
    int64_t items = 1;
    for (int d = 0; d < p->launch->code.rank; d++)
        items *= p->launch->extents[d];
    if (load->kind != AD_LOAD || store->args[AD_SKIP] || read->buffer != written->buffer ||
        written->spec.type != AD_FLOAT64 || !same_strides(to, from) ||
        items != ad_view_size(&whole))
        return false;
    *found = (neighbour){.offset = read->offset + from->offset - written->offset - to->offset};
    if (!found->offset)
        return true;
    const bool is_line = p->launch->code.rank == 1 && to->strides[0];
    found->items = is_line ? found->offset / to->strides[0] : 0;
    for (const ad_instr *instr = p->code; instr < p->code + p->length; instr++)
        if ((instr->kind == AD_INDEX && !is_line) || instr->kind == AD_GATHER ||
            (instr->kind == AD_LOAD && (p->launch->code.ports.items[instr->port].rewritten ||
                                        !same_strides(place_of(p, instr), to))))
            return false;
    return true;
}

/* Finds the producer's store that an access of the consumer reads, or NULL. Returns false if the
 * two meet in memory in any other way. */
static bool find_source(const fuser *f, const ad_instr *access, const ad_instr **source,
                        neighbour *found)
{
    const side *p = &f->producer;
    *source = NULL;
    for (const ad_instr *other = p->code; other < p->code + p->length; other++) {
        if (!(writes(other) || (reads(other) && writes(access))) ||
            !ad_buffers_may_share(view_of(f, p, other)->buffer,
                                  view_of(f, &f->consumer, access)->buffer))
            continue;
        if (*source || !find_neighbour(f, other, access, found))
            return false;
        *source = other;
    }
    return true;
}

/* Returns a number of the fused launch, which is added if it is new. */
static ad_ref number(const fuser *f, ad_planned_number wanted)
{
    ad_planned_launch *launch = f->launch;
    uint32_t k = 0;
    while (k < launch->numbers.count &&
           (launch->numbers.items[k].which != wanted.which ||
            ad_op_value(AD_OP_SAME, launch->numbers.items[k].value, wanted.value, 0) == 0))
        k++;
    if (k == launch->numbers.count && !ad_vector_push(&launch->numbers, wanted))
        ad_builder_fail(f->builder, ad_fail_memory());
    f->builder->ir.numbers = (uint32_t)launch->numbers.count;
    return ad_emit(f->builder, (ad_instr){.kind = AD_NUMBER, .number = k});
}

/* Copies an instruction of one side into the fused code, as the item `as` would run it. */
static ad_ref copy(const fuser *f, const side *s, const ad_instr *original, const ad_ref *names,
                   neighbour as)
{
    ad_instr instr = ad_instr_renamed(*original, names);
    if (instr.kind == AD_NUMBER) {
        ad_planned_number wanted = s->launch->numbers.items[instr.number];
        if (wanted.which != AD_NUMBER_LITERAL)
            wanted.which += s->first_number;
        return number(f, wanted);
    }
    if (ad_has_port(&instr)) {
        ad_planned_place place = *place_of(s, original);
        place.slot += place.slot == AD_SLOT_RESULTS ? 0 : s->first_slot;
        place.offset += as.offset;
        instr.port = ad_launch_port(f->launch, f->builder, place,
                                    s->launch->code.ports.items[original->port].type);
        if (instr.kind == AD_REDUCE && f->builder->status == AD_OK)
            f->builder->ir.ports.items[instr.port].width = (uint32_t)f->launch->results.count;
        if (as.offset)
            instr.args[AD_SKIP] = ad_emit_op(f->builder, AD_OP_OR, instr.args[AD_SKIP], as.skip, 0);
    }
    const ad_ref name = ad_emit(f->builder, instr);
    if (instr.kind != AD_INDEX || !as.items)
        return name;
    const ad_ref distance =
        number(f, (ad_planned_number){.which = AD_NUMBER_LITERAL, .value = (double)as.items});
    return ad_emit_integer(f->builder, AD_INT_ADD, name, ad_emit_to_integer(f->builder, distance));
}

/* Copies all of the producer but its stores, as the item `as` would run it. */
static void copy_values(const fuser *f, ad_ref *names, neighbour as)
{
    for (ad_ref i = 1; i < f->producer.length; i++)
        if (!ad_has_effect(&f->producer.code[i]))
            names[i] = copy(f, &f->producer, &f->producer.code[i], names, as);
}

static bool is_dropped(const fuser *f, const ad_instr *store)
{
    for (size_t d = 0; d < f->fusion->dropped_count; d++)
        if (f->fusion->dropped[d] == view_of(f, &f->producer, store)->buffer)
            return true;
    return false;
}

/* Writes the fused code, with all loads before all stores. Returns false if the launches cannot be
 * fused, or if the consumer loads nothing that the producer stores. */
static bool write_code(const fuser *f)
{
    const side *p = &f->producer, *c = &f->consumer;
    /* The fused values of the producer as this item, of the producer as a neighbour, and of the
     * consumer. */
    ad_ref own[AD_FUSIBLE_LENGTH] = {0}, other[AD_FUSIBLE_LENGTH] = {0},
           names[AD_FUSIBLE_LENGTH] = {0};
    bool forwards = false;
    copy_values(f, own, (neighbour){0});
    for (ad_ref i = 1; i < c->length; i++) {
        const ad_instr *instr = &c->code[i], *source = NULL;
        neighbour as = {0};
        /* On the CPU, the order of atomic additions depends on the code around them. */
        if (ad_instr_has(instr, AD_SCATTERS))
            return false;
        if ((reads(instr) || writes(instr)) && !find_source(f, instr, &source, &as))
            return false;
        if (source) {
            as.skip = names[instr->args[AD_SKIP]];
            copy_values(f, other, as);
            names[i] = ad_emit_op(f->builder, AD_OP_SELECT, as.skip, 0, other[source->args[0]]);
            forwards = true;
        } else if (!ad_has_effect(instr)) {
            names[i] = copy(f, c, instr, names, (neighbour){0});
        }
    }
    for (const ad_instr *store = p->code; store < p->code + p->length; store++)
        if (ad_has_effect(store) && !is_dropped(f, store))
            copy(f, p, store, own, (neighbour){0});
    for (const ad_instr *effect = c->code; effect < c->code + c->length; effect++)
        if (ad_has_effect(effect))
            copy(f, c, effect, names, (neighbour){0});
    return forwards;
}

/* Whether the fused code is short, and the arithmetic that it repeats costs less than it saves. */
static bool is_worthwhile(const fuser *f, const ad_ir *fused)
{
    enum {
        /* About how many multiplications a GPU can do in the time that it takes to move one
         * element. */
        MOST_ADDED_COST = 24
    };
    int64_t added = 0;
    const ad_ir *const codes[] = {fused, &f->producer.launch->code, &f->consumer.launch->code};
    for (size_t k = 0; k < AD_LENGTH(codes); k++)
        for (size_t i = 0; i < codes[k]->code.count; i++)
            added += (k ? -1 : 1) * (int64_t)ad_instr_cost(&codes[k]->code.items[i]);
    return added <= MOST_ADDED_COST && fused->code.count <= AD_FUSIBLE_LENGTH;
}

static side side_of(const ad_launch_plan *plan, uint32_t first_slot, uint32_t first_number)
{
    const ad_planned_launch *launch = &plan->launches.items[0];
    return (side){.launch = launch,
                  .code = launch->code.code.items,
                  .length = (ad_ref)launch->code.code.count,
                  .first_slot = first_slot,
                  .first_number = first_number};
}

ad_status ad_launch_plan_fuse(const ad_fusion *fusion, ad_launch_plan *fused)
{
    *fused = (ad_launch_plan){.space = fusion->second->space, .results = fusion->second->results};
    if (!is_single(fusion->second) || fusion->first->space != fused->space)
        return AD_OK;
    const side p = side_of(fusion->first, 0, 0),
               c = side_of(fusion->second, fusion->first_slots, fusion->first_numbers);
    if (p.launch->code.rank != c.launch->code.rank ||
        memcmp(p.launch->extents, c.launch->extents, sizeof p.launch->extents) != 0)
        return AD_OK;
    if (!ad_vector_push(&fused->launches, (ad_planned_launch){.may_fault = c.launch->may_fault}))
        return ad_fail_memory();
    ad_planned_launch *launch = fused->launches.items;
    memcpy(launch->extents, c.launch->extents, sizeof launch->extents);
    for (size_t r = 0; r < c.launch->results.count; r++)
        if (!ad_vector_push(&launch->results, c.launch->results.items[r]))
            return ad_fail_memory();

    AD_SCOPED_BUILDER builder = ad_builder_new(NULL);
    builder.ir.form = AD_FORM_BOUND;
    builder.ir.rank = c.launch->code.rank;
    const fuser f = {
        .fusion = fusion, .producer = p, .consumer = c, .builder = &builder, .launch = launch};
    const bool written = write_code(&f);
    AD_SCOPED_IR ir = {0};
    AD_TRY(ad_builder_finish(&builder, "fuse", &ir));
    if (written && is_worthwhile(&f, &ir)) {
        ad_launch_mark_rewritten(launch, &ir, fusion->slots, 0);
        return ad_launch_finish(&ir, fused->space, launch);
    }
    ad_planned_launch_free(&fused->launches.items[--fused->launches.count]);
    return AD_OK;
}
