/* A *script* is a random program with nested loops, branches and tables, in a small imperative
 * language. record.c runs it through the library, and oracle.c by arithmetic of its own.
 *
 * Statements work on registers and tables. A block starts with a copy of the registers around it,
 * and only those that its statement carries are copied back. Tables are shared by reference. */
#ifndef TESTS_PROPERTY_CONTROL_SCRIPT_H
#define TESTS_PROPERTY_CONTROL_SCRIPT_H

#include <stdbool.h>
#include <stdint.h>

enum {
    SHARED = 8, /* inputs that all items share */
    OWN = 6,    /* inputs of each item */
    INPUTS = SHARED + OWN,
    DRAWS = 12, /* the numbers of an item's draws are below this */
    ITEMS = 11, /* more than one vector, and not a whole number of them */
    KNOTS = 5,
    LOCAL_SIZE = 4, /* of a table that a statement makes */
    DEEPEST = 4,
    MAX_STATEMENTS = 1024
};

/* The registers: variables, temporaries, and the counter of the loop at each depth. */
enum {
    VARIABLES = 6,
    TEMPORARY = VARIABLES,
    COUNTER = TEMPORARY + 2,
    REGISTERS = COUNTER + DEEPEST
};

typedef enum table_name {
    SHARED_TABLE, /* the shared inputs */
    OWN_TABLE,    /* the item's inputs */
    KNOT_TABLE,   /* the constants script_knots */
    FIXED_TABLE,  /* made of variables, and never written */
    OPEN_TABLE,   /* made of variables, written anywhere, and part of the result */
    BLOCK_TABLE,  /* made and written within a block */
    TABLES
} table_name;

extern const double script_knots[KNOTS];

typedef enum verb {
    /* target = verb(a, b, c) */
    COPY,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    ROOT,
    SINE,
    TANH,
    LARGER,
    SMALLER,
    FLOOR,
    LESS,
    SELECT,
    DRAW,        /* the normal draw with the number a */
    INTERPOLATE, /* the first shared inputs over script_knots, at a */
    SEARCH,      /* the interval of script_knots that holds a */
    GET,         /* table[a] */
    /* The rest have no target. */
    SET,    /* table[a] = b */
    ADD_TO, /* table[a] += b */
    MAKE,   /* table = the first variables, until the end of the block */
    /* These are followed by their blocks. */
    FOR,   /* from a to b, with the counter in `target` */
    WHILE, /* while the first carried register is less than a */
    IF     /* the first block if a is not 0, and else the second */
} verb;

/* A register, or if that is CONSTANT a number. */
typedef struct operand {
    int place;
    double number;
} operand;
#define CONSTANT (-1)

typedef struct statement {
    verb verb;
    int target;
    table_name table;
    operand a, b, c;
    int first_carried, carried; /* a range of the registers */
    int middle, end;            /* the statements after its first block, and after its last */
} statement;

typedef struct script {
    uint64_t seed;
    bool has_draws;
    bool is_static; /* its loops, branches and indices depend only on counters */
    int count;
    statement statements[MAX_STATEMENTS];
    double inputs[ITEMS][INPUTS]; /* the shared ones first, which are equal in all rows */
    double direction[INPUTS];     /* for second derivatives */
} script;

/* Makes the script of this seed. */
void script_generate(uint64_t seed, script *s);

/* The variables start as the first inputs of the item, and then the first shared ones. */
static inline int script_first_input(int variable)
{
    return variable < VARIABLES / 2 ? SHARED + variable : variable - VARIABLES / 2;
}

/* The result sums the variables and then the open table's entries, each with this weight. */
static inline double script_weight(int term)
{
    return 0.25 + 0.125 * term;
}

#endif
