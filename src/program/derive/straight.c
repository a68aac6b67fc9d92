/* Follows a derivative's origins back to the rerolled program: see straight.h. */
#include "program/derive/straight.h"

#include "program/derive/builder.h"

enum {
    /* The most instructions in a source, times the directions of its derivative. */
    MOST_WORK = 1 << 20
};

static ad_status unroll_program(const ad_program *program, ad_program **unrolled)
{
    AD_SCOPED_IR function = {0};
    AD_TRY(ad_ir_unroll(&program->function, AD_MOST_UNROLLED, &function));
    return ad_program_new(&function, program->argument_count, &program->labels, unrolled);
}

ad_status ad_program_derive_straight(const ad_program *program, ad_program **straight)
{
    *straight = NULL;
    const ad_origin *origin = &program->origin;
    if (!origin->source)
        return AD_OK;
    ad_program *source = NULL;
    AD_TRY(ad_program_derive_straight(origin->source, &source));
    if (!source)
        AD_TRY(unroll_program(origin->source, &source));
    const ad_status status = source->function.code.count <= MOST_WORK / origin->directions
                                 ? origin->derive(source, &origin->options, straight)
                                 : AD_OK;
    ad_program_free(source);
    return status;
}
