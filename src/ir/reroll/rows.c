/* Finds where the series of indices break their steps: see rows.h. */
#include "ir/reroll/rows.h"

#include "ir/reroll/map.h"

enum {
    LEAST_MEAN_LENGTH = 8, /* of the rows */
    LEAST_ROWS = 3,
    MOST_TABLES = 64,
    /* A nest pays if it saves a table for each this many instructions of the body. */
    SLOTS_PER_TABLE = 12
};

/* The rows so far. */
typedef struct finder {
    uint32_t turns;
    bool *begins_row; /* for each turn */
    uint32_t rows, tables_saved;
    uint64_t tables[MOST_TABLES]; /* their hashes */
} finder;

/* Whether a series leaves its step at turn t, given the last turn before it that matters. */
static bool breaks(const int64_t *series, int64_t step, uint32_t last, uint32_t t)
{
    return last < t && (uint64_t)series[t] - (uint64_t)series[last] != (uint64_t)step * (t - last);
}

/* Counts the rows that a series would add, and adds them if asked to. */
static uint32_t add_breaks(finder *f, const int64_t *series, bool is_for_real)
{
    const int64_t step = ad_usual_step(series, f->turns);
    uint32_t count = 0;
    for (uint32_t t = 0, last = UINT32_MAX; t < f->turns; t++) {
        last = f->begins_row[t] ? UINT32_MAX : last;
        if (series[t] == AD_ANY_NUMBER)
            continue;
        if (breaks(series, step, last, t)) {
            f->begins_row[t] = is_for_real;
            count++;
        }
        last = t;
    }
    return count;
}

static void consider(finder *f, const int64_t *series)
{
    if (!series || ad_series_is_affine(series, f->turns, &(int64_t){0}, &(int64_t){0}) ||
        (uint64_t)(f->rows + add_breaks(f, series, false)) * LEAST_MEAN_LENGTH > f->turns)
        return;
    f->rows += add_breaks(f, series, true);
    /* Series that differ by a constant share a table. */
    uint64_t hash = 0;
    for (uint32_t t = 1; t < f->turns; t++)
        hash = ad_mix(hash, (uint64_t)series[t] - (uint64_t)series[t - 1]);
    for (uint32_t k = 0; k < f->tables_saved; k++)
        if (f->tables[k] == hash)
            return;
    if (f->tables_saved < MOST_TABLES)
        f->tables[f->tables_saved++] = hash;
}

ad_status ad_find_rows(ad_loop_plan *plan, bool may_differ)
{
    const uint32_t turns = plan->alignment.turns;
    AD_SCOPED bool *begins_row = ad_array_new(turns, sizeof *begins_row);
    if (!begins_row)
        return ad_fail_memory();
    finder f = {.turns = turns, .begins_row = begins_row, .rows = 1};
    for (size_t s = 0; s < plan->sources.count; s++) {
        const ad_source *source = &plan->sources.items[s];
        if (source->kind != AD_FROM_NUMBERS && source->kind != AD_FROM_CHOICE)
            consider(&f, source->series);
    }
    for (uint32_t s = 0; s < plan->alignment.slots; s++) {
        consider(&f, plan->slots[s].elements);
        consider(&f, plan->slots[s].columns);
    }
    if (f.rows < LEAST_ROWS || f.tables_saved * SLOTS_PER_TABLE < plan->alignment.slots)
        return AD_OK;
    AD_SCOPED uint32_t *starts = ad_array_new(f.rows + 1, sizeof *starts);
    if (!starts)
        return ad_fail_memory();
    for (uint32_t t = 1, row = 0; t <= turns; t++)
        if (t == turns || begins_row[t])
            starts[++row] = t;
    for (uint32_t row = 1; !may_differ && row <= f.rows; row++)
        if (starts[row] != row * starts[1])
            return AD_OK;
    plan->rows = (ad_rows){.starts = starts, .count = f.rows};
    starts = NULL;
    return AD_OK;
}
