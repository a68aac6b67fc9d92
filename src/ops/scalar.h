/* Makes each row of table.def a C function on doubles, with the row's NAME: SIN(a), MULZ(a, b) and
 * so on. A rule of the table, such as NEG(SIN(a)), is then a C expression for a slope. The tape and
 * the executors compute through these. This file is also compiled for the GPU. */
#ifndef AD_OPS_SCALAR_H
#define AD_OPS_SCALAR_H

#include "ops/ops.h"
#include "ops/special.h"

/* The constants and the choices of rules. */
#define K(number) ((double)(number))
#define IF(condition, then, otherwise) ((condition) != 0 ? (then) : (otherwise))

/* The parameters of a row's function, by arity. */
#define AD_DOUBLES_1 double a
#define AD_DOUBLES_2 double a, double b
#define AD_DOUBLES_3 double a, double b, double c

/* Calls row NAME with as many of a, b, c as it takes. */
#define AD_CALL_ROW(NAME, shape, a, b, c) AD_BY_SHAPE(shape, AD_CALL_)(NAME, a, b, c)
#define AD_CALL_1(NAME, a, b, c) NAME(a)
#define AD_CALL_2(NAME, a, b, c) NAME(a, b)
#define AD_CALL_3(NAME, a, b, c) NAME(a, b, c)

/* All are declared first, since a composite may call a later row. */
#define PRIMITIVE(NAME, name, shape, ...) AD_SPECIAL double NAME(AD_BY_SHAPE(shape, AD_DOUBLES_));
#define COMPOSITE PRIMITIVE
#include "ops/table.def"

#define PRIMITIVE(NAME, name, shape, cost, flags, value, ...)                                      \
    AD_SPECIAL double NAME(AD_BY_SHAPE(shape, AD_DOUBLES_))                                        \
    {                                                                                              \
        return value;                                                                              \
    }
#define COMPOSITE PRIMITIVE
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "ops/table.def"
#pragma GCC diagnostic pop

#endif
