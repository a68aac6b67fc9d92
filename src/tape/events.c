/* The events of a recording, and its bindings of tables: see events.h. */
#include "tape/events.h"

#include "tape/record.h"

ad_status ad_events_open(ad_events **events)
{
    AD_TRY(ad_record_check());
    ad_tape *tape = ad_tape_current();
    if (!tape->events)
        tape->events = calloc(1, sizeof *tape->events);
    *events = tape->events;
    return *events ? AD_OK : ad_fail_memory();
}

void ad_events_clear(ad_events *events)
{
    if (events->bindings.count)
        memset(events->lookup, 0, events->lookup_size * sizeof *events->lookup);
    for (size_t b = 0; b < events->bindings.count; b++) {
        const ad_table_binding *binding = &events->bindings.items[b];
        ad_entries_release(binding->initial);
        ad_table_free(binding->table);
        ad_table_free(binding->copy);
    }
    for (size_t t = 0; t < events->awaiting_tangents.count; t++)
        ad_table_free(events->awaiting_tangents.items[t]);
    events->list.count = events->bindings.count = events->awaiting_tangents.count = 0;
}

void ad_events_free(ad_events *events)
{
    if (!events)
        return;
    ad_events_clear(events);
    if (events->steps)
        events->free_steps(events->steps);
    free(events->list.items);
    free(events->bindings.items);
    free(events->lookup);
    free((void *)events->awaiting_tangents.items);
    free(events);
}

/* Returns the hash table's entry for the table, or the empty one where it belongs. It uses
 * Fibonacci hashing and linear probing. A bound table is held, so no other can have its address. */
static uint32_t *lookup(const ad_events *events, const ad_table *table)
{
    for (uint64_t hash = (uintptr_t)table * UINT64_C(0x9e3779b97f4a7c15) >> 32;; hash++) {
        uint32_t *entry = &events->lookup[hash & (events->lookup_size - 1)];
        if (!*entry || events->bindings.items[*entry - 1].table == table)
            return entry;
    }
}

ad_table_binding *ad_events_find(const ad_events *events, const ad_table *table)
{
    const uint32_t found = events && events->bindings.count ? *lookup(events, table) : 0;
    if (!found)
        return NULL;
    ad_table_binding *binding = &events->bindings.items[found - 1];
    return !binding->initial || binding->version == table->version ? binding : NULL;
}

/* Keeps the hash table at most half full after one more binding. Returns false if it cannot. */
static bool make_room(ad_events *events)
{
    if (2 * events->bindings.count < events->lookup_size)
        return true;
    const size_t size = AD_MAX(4 * events->lookup_size, 16);
    uint32_t *larger = ad_array_new(size, sizeof *larger);
    if (!larger)
        return false;
    free(events->lookup);
    events->lookup = larger;
    events->lookup_size = size;
    for (uint32_t b = 0; b < events->bindings.count; b++)
        *lookup(events, events->bindings.items[b].table) = b + 1;
    return true;
}

ad_status ad_events_bind(const ad_table *table, uint32_t *number)
{
    ad_events *events;
    AD_TRY(ad_events_open(&events));
    const ad_table_binding *found = ad_events_find(events, table);
    *number = (uint32_t)(found ? (size_t)(found - events->bindings.items) : events->bindings.count);
    if (found)
        return AD_OK;
    /* A table of constants may serve many recordings, so its entries count against none. */
    const size_t held = table->witness ? table->size * sizeof(ad_real) : 0;
    AD_TRY(ad_storage_charge(ad_tape_current(), sizeof *found + held));
    if (!make_room(events) ||
        !ad_vector_push(&events->bindings, (ad_table_binding){.table = ad_table_retain(table)}))
        return ad_fail_memory();
    *lookup(events, table) = *number + 1;
    return AD_OK;
}

ad_status ad_events_will_access(uint32_t binding, int code)
{
    ad_tape *tape = ad_tape_current();
    ad_table_binding *bound = &tape->events->bindings.items[binding];
    if (!bound->initial) {
        bound->initial = ad_entries_retain(bound->table->entries);
        bound->version = bound->table->version;
    }
    bound->is_searched |= code == AD_CODE_SEARCH;
    if (bound->is_written || !ad_code_writes_table(code))
        return AD_OK;
    /* The first write copies the entries. */
    bound->is_written = true;
    return ad_storage_charge(tape, bound->table->size * sizeof(ad_real));
}

ad_status ad_events_add(ad_event event)
{
    ad_events *events;
    AD_TRY(ad_events_open(&events));
    ad_tape *tape = ad_tape_current();
    AD_TRY(ad_storage_charge(tape, sizeof event));
    event.nodes.end = ad_tape_length(tape);
    event.label = ad_tape_open_label(tape);
    return ad_vector_push(&events->list, event) ? AD_OK : ad_fail_memory();
}
