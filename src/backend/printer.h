/* The C printer: it writes IR as C, for the CPU's JIT (cpu/dialect.c), for CUDA
 * (gpu/dialect.c) and for ad_export (export/dialect.c). The same instructions read:
 *
 *     IR               vector C                        CUDA
 *     r4 = load x      const vector v1 = LOAD(0);      const double v1 = __ldg(...);
 *     r7 = mul r4 r2   const vector v2 = SLOT(0);      const double v2 = ad_load_now(...);
 *                      const vector v3 = mul_(v1, v2); const double v3 = MUL(v1, v2);
 *
 * The printer decides what is written and in which order. It writes each instruction once per
 * function, after its operands, and declares the variables. Those are numbered anew in each
 * function, so that equal code gives equal text and is compiled only once. Long code is cut into
 * several functions, so a value may be *live-in* (computed by an earlier function, as r2 is above)
 * or *live-out* (needed by a later one).
 *
 * A region is written as a whole, when its opener is asked for. Its carries are variables that are
 * declared before it, and they also stand for its results:
 *
 *     r3 = loop 0, n               double v2 = v1;
 *       r4 = carry x, of r3        long long v3 = 0;
 *       r5 = sin r4                for (; v3 < n; v3++) {
 *       r6:  next r5, of r4            const double v4 = SIN(v2);
 *     r7:  end of r3                   v2 = v4;
 *     r8 = result of r4            }
 *
 * A dialect decides how each thing is spelled, and writes the function around the statements.
 * Numbers are formatted here and not by printf, so no locale can change the text. */
#ifndef AD_BACKEND_PRINTER_H
#define AD_BACKEND_PRINTER_H

#include "ir/ir.h"

typedef struct ad_printer ad_printer;

/* Writes the statements of one instruction, whose operands have been written. If the instruction
 * has a value, it must name it by ad_print_definition or ad_printer_bind. */
typedef void ad_instr_printer(ad_printer *printer, ad_ref ref);

/* How one kind of C spells the IR. */
typedef struct ad_dialect {
    /* The C types of variables: "double" and "long long", for example. A truth value is a real. */
    const char *real_type, *integer_type;
    /* If set, the printer's own statements start with this, once and again for each region. */
    const char *indentation;
    /* If set, constants get no variables, and this writes one as an expression where it is used. */
    void (*constant_in_place)(ad_printer *printer, const ad_instr *constant);
    /* Writes the start of an operation's call, up to its first operand: "add_(", for example. */
    void (*callee)(ad_printer *printer, const ad_instr *operation);
    /* For every other kind of instruction. These may be left out, and are then written for scalars:
     *
     *     AD_INTEGER_CONSTANT   a literal where it is used
     *     AD_INTEGER            a call of its function in ops/integers.h, such as ad_iadd(a, b, 0)
     *     AD_LOOP, AD_IF        `for` or `if`. An entry is called once the carries are declared. It
     *                           declares a loop's counter, and opens a block.
     *     AD_NEXT               an assignment to the carry
     *     AD_END                An entry is called once the carries are assigned, and closes the
     *                           block. It and that of AD_NEXT write their own ref by %v to get the
     *                           operand as it was before any carry changed.
     *
     * Carries and results are always the printer's, and AD_BEGIN_REVERSE is written as nothing. Any
     * other kind without an entry makes ad_printer_take fail. */
    ad_instr_printer *by_kind[AD_KIND_COUNT];
    /* If set, a condition in C without which the printer's `for` and `if` take no turn. */
    const char *has_not_failed;
    /* If set, gives the C type of each variable, in place of the two above. */
    const char *(*type_of)(const ad_printer *printer, ad_ref ref);
    /* If set, gives what follows the number in the name of a value's variable. */
    const char *(*suffix_of)(const ad_printer *printer, ad_ref ref);
    /* If set, writes `value` as an expression of the C type that `like` has. That is a carry which
     * is to start with it, or an AD_NEXT or AD_END whose operand it is. */
    void (*print_like)(ad_printer *printer, ad_ref value, ad_ref like);
    /* A value from outside a region is written before it, unless this is set and returns true. It
     * is then written at its first use inside, and again at any use after that region's end. */
    bool (*is_written_at_use)(const ad_printer *printer, ad_ref ref);
    /* If the value is live-in, defines it by reading it, and returns true. May be NULL. */
    bool (*read_live_in)(ad_printer *printer, ad_ref ref);
    /* Follows each instruction, and saves its value if that is live-out. May be NULL. */
    ad_instr_printer *write_live_out;
} ad_dialect;

/* Whether, and as which variable, an instruction has been written. */
typedef struct ad_printed {
    uint32_t function; /* the last one in which it was written, counted from 1 */
    uint32_t variable;
} ad_printed;

/* Text that is being written. All-zero bytes are the empty one. Once memory runs short, a printer
 * writes nothing more, and ad_printer_take reports that. */
struct ad_printer {
    const ad_dialect *dialect;
    void *state; /* the dialect's own */
    const ad_ir *ir;
    AD_VECTOR(char) text;
    ad_printed *printed; /* by instruction */
    uint32_t function_count, variable_count;
    uint32_t depth;              /* how many regions are open */
    AD_VECTOR(ad_ref) in_blocks; /* what has been written inside those, in order */
    bool failed;
    const char *unknown_kind; /* the name of a kind that the dialect could not write */
};

/* Names the code whose instructions are to be written, and their dialect. The text so far stays. */
void ad_printer_start(ad_printer *printer, const ad_dialect *dialect, void *state, const ad_ir *ir);

/* Frees the printer's memory. AD_SCOPED_PRINTER does so at the end of the block. */
void ad_printer_free(ad_printer *printer);
#define AD_SCOPED_PRINTER __attribute__((cleanup(ad_printer_free))) ad_printer

/* Appends text. The format may have these conversions, without flags or widths:
 *
 *     %s  a string       %d  an int       %U  a uint64_t       %X  a uint64_t, in hexadecimal
 *     %u  an unsigned    %v  the value of an ad_ref whose instruction has been written
 *     %i  the same for an integer, which differs in that AD_REF_ZERO is written as 0
 *     %L  an int64_t, as a literal     %>  no argument: the indentation of a statement */
void ad_print(ad_printer *printer, const char *format, ...);

/* Begins the body of a function. The variables of earlier ones go out of scope. Instruction 0 is
 * never written: unless constants are in place, the dialect defines v0 to stand for it. */
void ad_print_begin_body(ad_printer *printer);

/* Writes the instruction, unless this function already has it. Operands that the function lacks are
 * read or written first, by recursion, so callers ask for long chains in their order, as they must
 * for all that ad_is_ordered. For an opener it writes the whole region. Asking for the parts of a
 * region afterwards does nothing, so a caller may simply ask for each instruction in turn. */
void ad_print_instr(ad_printer *printer, ad_ref ref);

/* Writes the operands of the instruction, but not the instruction itself. */
void ad_print_operands(ad_printer *printer, ad_ref ref);

/* As ad_print, but first writes the start of a definition, "const double v7 = ". Returns the number
 * of the variable, which from here on stands for the instruction `ref`, unless that is AD_REF_NONE.
 */
uint32_t ad_print_definition(ad_printer *printer, ad_ref ref, const char *format, ...);

/* The same for a variable that is assigned again, such as a loop's counter: "long long v7 = ". */
uint32_t ad_print_variable(ad_printer *printer, ad_ref ref, const char *format, ...);

/* Lets a variable that is already defined stand for an instruction. */
void ad_printer_bind(ad_printer *printer, ad_ref ref, uint32_t variable);

/* Returns an unused number, for a variable of another type that the dialect declares itself. */
uint32_t ad_printer_new_number(ad_printer *printer);

/* Moves the text so far to a string that the caller frees, and starts an empty one. */
ad_status ad_printer_take(ad_printer *printer, char **text);

/* Pragmas for the top of a C file, which forbid the compiler to fuse or reorder arithmetic whatever
 * its flags are. Without them, generated code could round differently from the interpreter. */
extern const char ad_strict_arithmetic[];

#endif
