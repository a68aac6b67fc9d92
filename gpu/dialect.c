/* Writes each piece as a kernel in the terms of prelude.cuh. The text holds only
 * the table's names and integers, so no label or locale can reach it. */
#include "gpu/partition.h"
#include "ops/moments.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    LOOKAHEAD = 96,    /* instructions */
    WINDOW = 16,       /* the columns that are staged together */
    WORTH_STAGING = 3, /* of them, in one piece */
    RECENT_PAIRS = 8,  /* of draws, whose other half is still worth a register */
};

/* What the current piece loads or stores of a window of columns. */
typedef struct window {
    uint32_t piece_plus_one, columns; /* a bit for each */
    ad_ref last_store;
    uint32_t names[WINDOW];
} window;

typedef struct name {
    uint32_t piece_plus_one, number;
} name;

typedef struct emitter {
    const ad_ir *ir;
    const ad_partition *partition;
    FILE *out;
    uint32_t piece, variables, reductions;
    name *names; /* by instruction */
    window *windows;
    size_t *first_window; /* by port */
    struct {
        uint64_t even;
        name name;
    } pairs[RECENT_PAIRS];
    size_t pair_count; /* so far */
} emitter;

static const char *const op_names[] = {
#define PRIMITIVE(NAME, ...) #NAME,
#define COMPOSITE PRIMITIVE
#include "ops/table.def"
};

static const char *type_of(const emitter *e, const ad_instr *instr)
{
    static const char *const types[] = {[AD_FLOAT64] = "double",
                                        [AD_FLOAT32] = "float",
                                        [AD_INT32] = "int",
                                        [AD_INT64] = "long long"};
    return types[e->ir->ports.items[instr->port].type];
}

static window *window_of(const emitter *e, const ad_instr *instr)
{
    if ((instr->kind != AD_LOAD && instr->kind != AD_STORE) ||
        e->ir->ports.items[instr->port].order != AD_ORDER_COLUMNS)
        return NULL;
    window *w = &e->windows[e->first_window[instr->port] + instr->column / WINDOW];
    if (w->piece_plus_one != e->piece + 1)
        *w = (window){.piece_plus_one = e->piece + 1};
    return w;
}

static window *staged_window_of(const emitter *e, const ad_instr *instr)
{
    window *w = window_of(e, instr);
    return w && __builtin_popcount(w->columns) >= WORTH_STAGING ? w : NULL;
}

static int span_of(const window *w)
{
    return 32 - __builtin_clz(w->columns) - __builtin_ctz(w->columns);
}

/* With fprintf for this, writing the text would be most of a cached start. */
static void write_number(const emitter *e, const char *before, uint32_t number, const char *after)
{
    char text[12], *digit = text + sizeof text;
    do
        *--digit = (char)('0' + number % 10);
    while (number /= 10);
    fputs_unlocked(before, e->out);
    fwrite_unlocked(digit, 1, (size_t)(text + sizeof text - digit), e->out);
    fputs_unlocked(after, e->out);
}

static uint32_t define(emitter *e)
{
    write_number(e, "const double v", ++e->variables, " = ");
    return e->variables;
}

/* Declares the window as w<number>, and returns the number. */
static uint32_t open_window(emitter *e, const ad_instr *instr, const window *w)
{
    fprintf(e->out, "const ad_window<%s, %d> w%u(f, f.places[%u], item, %u, tile);\n",
            type_of(e, instr), span_of(w), ++e->variables, instr->port,
            instr->column / WINDOW * WINDOW + (unsigned)__builtin_ctz(w->columns));
    return e->variables;
}

static uint32_t load_from_window(emitter *e, const ad_instr *instr, window *w)
{
    if (!w->names[instr->column % WINDOW]) {
        const uint32_t number = open_window(e, instr, w);
        fprintf(e->out, "w%u.load();\n", number);
        for (int k = 0; k < WINDOW; k++)
            if (w->columns >> k & 1) {
                w->names[k] = define(e);
                fprintf(e->out, "w%u[%d];\n", number, k - __builtin_ctz(w->columns));
            }
    }
    return w->names[instr->column % WINDOW];
}

static void store_window(emitter *e, const ad_instr *instr, const window *w)
{
    const uint32_t number = open_window(e, instr, w);
    const int first = __builtin_ctz(w->columns);
    for (int k = first; k < WINDOW; k++)
        if (w->columns >> k & 1)
            fprintf(e->out, "w%u[%d] = v%u;\n", number, k - first, w->names[k]);
    fprintf(e->out, "w%u.store<%u>();\n", number, w->columns >> first);
}

static void write_address(const emitter *e, const ad_instr *instr, const uint32_t *args)
{
    const ad_port *port = &e->ir->ports.items[instr->port];
    if (instr->kind == AD_LOAD || instr->kind == AD_STORE)
        fprintf(e->out, "ad_element<%s, %d>(f.places[%u], f.places[%u], item, %u)",
                type_of(e, instr), port->order == AD_ORDER_ITEMS, instr->port,
                instr->port - port->same_strides_distance, instr->column);
    else
        fprintf(e->out, "ad_row<%s>(f.places[%u], v%u, %u)", type_of(e, instr), instr->port,
                args[AD_ROW], instr->column);
}

static uint32_t write_load(emitter *e, const ad_instr *instr, const uint32_t *args)
{
    window *w = staged_window_of(e, instr);
    if (w)
        return load_from_window(e, instr, w);
    const uint32_t number = define(e);
    /* A thread past the end would race with the last item's store. */
    fprintf(e->out,
            e->ir->ports.items[instr->port].rewritten ? "*(ad_unless(!item.live || v%u != 0, "
            : instr->kind == AD_LOAD && e->partition->count > 1 ? "ad_load_now(ad_unless(v%u != 0, "
                                                                : "__ldg(ad_unless(v%u != 0, ",
            args[AD_SKIP]);
    write_address(e, instr, args);
    fputs("));\n", e->out);
    return number;
}

static void write_store(emitter *e, ad_ref i, const uint32_t *args)
{
    const ad_instr *instr = &e->ir->code.items[i];
    window *w = staged_window_of(e, instr);
    if (w) {
        w->names[instr->column % WINDOW] = args[AD_VALUE];
        if (w->last_store == i)
            store_window(e, instr, w);
        return;
    }
    const bool adds = instr->kind == AD_SCATTER_ADD;
    fprintf(e->out, "if (item.live && v%u == 0) %s(", args[AD_SKIP], adds ? "atomicAdd" : "*");
    write_address(e, instr, args);
    fprintf(e->out, adds ? ", (%s)v%u);\n" : ") = (%s)v%u;\n", type_of(e, instr), args[AD_VALUE]);
}

/* Returns the number of the variable d<number> that holds both of the draw's pair. */
static uint32_t provide_pair(emitter *e, const ad_instr *instr, uint32_t row)
{
    const uint64_t even = instr->draw - instr->draw % 2;
    for (size_t k = 0; k < RECENT_PAIRS; k++)
        if (e->pairs[k].name.piece_plus_one == e->piece + 1 && e->pairs[k].even == even)
            return e->pairs[k].name.number;
    fprintf(e->out, "const ad_draws d%u = ad_draw<%" PRIu64 "ULL>(f, ", ++e->variables, even);
    if (row)
        fprintf(e->out, "(long long)v%u);\n", row);
    else
        fputs("item.index[0]);\n", e->out);
    const size_t k = e->pair_count++ % RECENT_PAIRS;
    e->pairs[k].even = even;
    e->pairs[k].name = (name){e->piece + 1, e->variables};
    return e->variables;
}

static void write_draw(emitter *e, const ad_instr *instr, const uint32_t *args)
{
    const uint32_t pair = provide_pair(e, instr, args[AD_ROW]);
    define(e);
    write_number(e, "d", pair, instr->draw % 2 ? ".odd;\n" : ".even;\n");
}

static void write_operation(emitter *e, const ad_instr *instr, const uint32_t *args)
{
    const int arity = AD_MIN(ad_ops[instr->op].arity, 3);
    const bool exact = ad_is_exact(instr);
    define(e);
    if (exact)
        write_number(e, "EXACT_", (uint32_t)arity, "(");
    else if (ad_instr_cost(instr) >= e->partition->call_threshold)
        fputs_unlocked("CALL_", e->out);
    fputs_unlocked(op_names[instr->op], e->out);
    for (int k = 0; k < arity; k++)
        write_number(e, k || exact ? ", v" : "(v", args[k], k == arity - 1 ? ");\n" : "");
}

/* Returns the number of the variable that holds the value, if there is one. */
static uint32_t write_instr(emitter *e, ad_ref i, const uint32_t *args)
{
    const ad_instr *instr = &e->ir->code.items[i];
    switch ((ad_kind)instr->kind) {
    case AD_CONSTANT:
        define(e);
        fprintf(e->out, "AD_BITS(0x%" PRIx64 ");\n", instr->bits);
        break;
    case AD_APPLY:
        write_operation(e, instr, args);
        break;
    case AD_INDEX:
    case AD_NUMBER:
        define(e);
        fprintf(e->out, instr->kind == AD_INDEX ? "item.index[%u];\n" : "f.numbers[%u];\n",
                instr->column);
        break;
    case AD_DRAW:
        write_draw(e, instr, args);
        break;
    case AD_UNIFORM:
    case AD_LOAD:
    case AD_GATHER:
        return write_load(e, instr, args);
    case AD_STORE:
    case AD_SCATTER:
    case AD_SCATTER_ADD:
        write_store(e, i, args);
        break;
    case AD_REDUCE_M2:
        fprintf(e->out, "ad_reduce_m2(f, item, %u, v%u, v%u);\n", e->reductions++, args[AD_VALUE],
                args[AD_SKIP]);
        break;
    case AD_REDUCE:
        fprintf(e->out, "ad_reduce(f, item, %u, AD_OP_%s, v%u);\n", e->reductions++,
                op_names[instr->op], args[AD_VALUE]);
        break;
    case AD_TALLY:
        fprintf(e->out, "ad_tally(f, item, %u, v%u);\n", instr->tally, args[AD_VALUE]);
        break;
    case AD_CALL_ARGUMENT:
    case AD_CALL:
    case AD_CALL_PULLBACK:
    case AD_CALL_RESULT:
    case AD_GUARD:
    case AD_BEGIN_REVERSE:
        break;
    }
    return e->variables;
}

/* Makes a value available in this piece. One that is of it must be asked for in
 * order. Only the few uniform values that are not hoisted recurse further than once. */
static uint32_t provide(emitter *e, ad_ref i)
{
    name *known = &e->names[i];
    if (!i || known->piece_plus_one == e->piece + 1)
        return i ? known->number : 0;
    const uint32_t home = e->partition->home[i];
    const ad_lifetime lifetime = e->partition->lifetimes[i];
    const bool uniform = e->partition->uniform[i];
    uint32_t number, args[3];
    if (home == e->piece || home == AD_NO_HOME) {
        for (int k = 0; k < 3; k++)
            args[k] = provide(e, e->ir->code.items[i].args[k]);
        number = write_instr(e, i, args);
        if (lifetime.dies) {
            write_number(e, uniform ? "f.uniforms[" : "item.slot(", lifetime.slot,
                         uniform ? "]" : ")");
            write_number(e, " = v", number, ";\n");
        }
    } else {
        number = define(e);
        write_number(e, uniform ? "__ldg(&f.uniforms[" : "ad_load_now(&item.slot(", lifetime.slot,
                     uniform ? "]);\n" : "));\n");
    }
    *known = (name){e->piece + 1, number};
    return number;
}

/* Returns the widest window that the piece touches. */
static int survey_windows(const emitter *e, const ad_ref *members, size_t count)
{
    int widest = 0;
    for (size_t m = 0; m < count; m++) {
        const ad_instr *user = &e->ir->code.items[members[m]];
        for (int k = 0; k <= 3; k++) {
            const ad_instr *instr = k < 3 ? &e->ir->code.items[user->args[k]] : user;
            window *w = window_of(e, instr);
            if (!w)
                continue;
            w->columns |= 1U << instr->column % WINDOW;
            w->last_store = members[m];
            if (staged_window_of(e, instr))
                widest = AD_MAX(widest, span_of(w));
        }
    }
    return widest;
}

/* Computes for each of the thread's items, and then stores for each, so that no load
 * waits for a store. */
static void write_repeated(emitter *e, const ad_ref *members, size_t count)
{
    const ad_instr *code = e->ir->code.items;
    const uint32_t items_per_thread = e->partition->items_per_thread;
    fprintf(e->out, "double kept[%u][%zu][3];\n", items_per_thread, count + 1);
    for (int stores = 0; stores < 2; stores++) {
        fprintf(e->out,
                "#pragma unroll\nfor (int k = 0; k < %u; k++) {\nconst ad_item item(f, k, %u);\n",
                items_per_thread, items_per_thread);
        for (size_t m = 0; m < count; m++) {
            const ad_instr *instr = &code[members[m]];
            uint32_t args[3] = {0};
            for (int a = 0; a < 3 && ad_has_effect(instr); a++)
                if (instr->args[a] && stores) {
                    args[a] = define(e);
                    fprintf(e->out, "kept[k][%zu][%d];\n", m, a);
                } else if (instr->args[a]) {
                    fprintf(e->out, "kept[k][%zu][%d] = v%u;\n", m, a, provide(e, instr->args[a]));
                }
            if (stores && ad_has_effect(instr))
                write_instr(e, members[m], args);
            else if (!stores && !ad_has_effect(instr))
                provide(e, members[m]);
        }
        fputs("}\n", e->out);
    }
    fputs("}\n", e->out);
}

static void write_piece(emitter *e, const ad_ref *members, size_t count)
{
    const int widest = survey_windows(e, members, count);
    /* The blocks that must fit a multiprocessor. A window takes many registers. */
    fprintf(e->out, "AD_KERNEL_OF(AD_BLOCK, %u) {\n", widest ? 2U : 4U);
    fputs("const double v0 = 0;\n", e->out);
    e->variables = 0;
    if (e->piece >= e->partition->hoisted && e->partition->items_per_thread > 1) {
        write_repeated(e, members, count);
        return;
    }
    if (e->piece >= e->partition->hoisted)
        fputs("const ad_item item(f);\nif (item.warp_first >= f.end) return;\n", e->out);
    if (widest)
        fprintf(e->out,
                "__shared__ double tiles[AD_BLOCK / AD_WARP][AD_WARP * %d];\n"
                "double *const tile = tiles[threadIdx.x / AD_WARP];\n",
                widest | 1);

    for (size_t m = 0, ahead = 0; m < count; m++) {
        /* Memory is read early, since the compiler moves no load across a division. */
        for (; ahead < AD_MIN(m + LOOKAHEAD, count); ahead++)
            for (int k = 0; k < 3; k++) {
                const ad_ref arg = e->ir->code.items[members[ahead]].args[k];
                if (e->partition->home[arg] != e->piece && !e->partition->uniform[arg] &&
                    e->ir->code.items[arg].kind != AD_DRAW &&
                    !staged_window_of(e, &e->ir->code.items[arg]))
                    provide(e, arg);
            }
        provide(e, members[m]);
    }
    fputs("}\n", e->out);
}

static void write_fold(const emitter *e)
{
    bool has_spreads = false;
    for (size_t i = 0; i < e->ir->code.count; i++)
        has_spreads |= e->ir->code.items[i].kind == AD_REDUCE_M2;
    fputs("static __device__ const ad_reduction_target reductions[] = {\n", e->out);
    for (const ad_instr *instr = e->ir->code.items; instr < e->ir->code.items + e->ir->code.count;
         instr++)
        if (ad_instr_has(instr, AD_REDUCES))
            fprintf(e->out, "{AD_OP_%s, %u, %u, %d, %d},\n",
                    op_names[instr->kind == AD_REDUCE ? instr->op : AD_OP_ADD], instr->port,
                    instr->column, e->ir->ports.items[instr->port].type == AD_FLOAT32,
                    instr->kind == AD_REDUCE_M2);
    fprintf(e->out, "};\nAD_KERNEL_OF(AD_FINAL_BLOCK) { ad_final_reduction<%d>(f, reductions); }\n",
            has_spreads);
}

static ad_status add_source(emitter *e, const ad_ref *members, size_t count,
                            ad_cuda_sources *sources)
{
    char *text = NULL;
    size_t size;
    if (!(e->out = open_memstream(&text, &size)))
        return ad_fail_memory();
    fprintf(e->out,
            "#define AD_RANK %d\n#define AD_NUMBERS %u\n#define AD_PORTS %zu\n"
            "#include \"prelude.cuh\"\n",
            e->ir->rank, e->ir->numbers, e->ir->ports.count);
    if (e->piece >= e->partition->count)
        write_fold(e);
    else if (e->partition->steps.count)
        fputs("#include \"interpreter.cuh\"\n", e->out);
    else
        write_piece(e, members, count);
    const bool written = !ferror(e->out);
    if (fclose(e->out) == 0 && written && text && ad_vector_push(sources, text))
        return AD_OK;
    free(text);
    return ad_fail_memory();
}

ad_status ad_partition_print(const ad_ir *ir, const ad_partition *partition,
                             ad_cuda_sources *sources)
{
    AD_SCOPED size_t *first_window = ad_array_new(ir->ports.count + 1, sizeof *first_window);
    if (!first_window)
        return ad_fail_memory();
    for (size_t p = 0; p < ir->ports.count; p++)
        first_window[p + 1] = first_window[p] + ir->ports.items[p].width / WINDOW + 1;
    AD_SCOPED window *windows = ad_array_new(first_window[ir->ports.count], sizeof *windows);
    AD_SCOPED name *names = ad_array_new(ir->code.count, sizeof *names);
    AD_SCOPED ad_ref *members = ad_array_new(ir->code.count, sizeof *members);
    if (!windows || !names || !members)
        return ad_fail_memory();
    emitter e = {ir, partition, .names = names, .windows = windows, .first_window = first_window};
    for (ad_ref i = 0; e.piece < partition->count + (partition->reductions > 0); e.piece++) {
        const bool hoisted = e.piece < partition->hoisted;
        size_t count = 0;
        for (i = e.piece == partition->hoisted ? 0 : i; partition->home && i < ir->code.count;
             i++) {
            if (partition->home[i] == e.piece)
                members[count++] = i;
            else if (partition->home[i] != AD_NO_HOME && partition->uniform[i] == hoisted)
                break;
        }
        AD_TRY(add_source(&e, members, count, sources));
    }
    return AD_OK;
}

void ad_cuda_sources_free(ad_cuda_sources *sources)
{
    while (sources->count)
        free(sources->items[--sources->count]);
    free(sources->items);
}
