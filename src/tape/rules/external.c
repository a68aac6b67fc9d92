/* ad_external, which records a user's C function together with a pullback that the user also
 * wrote. */
#include "base/error.h"
#include "tape/rules/call.h"

static ad_status external(const ad_external_spec *spec, const ad_real *x, size_t n, ad_real *y,
                          size_t m)
{
    if (!spec || !spec->name || !spec->forward || !spec->pullback)
        return ad_fail(AD_ERROR_ARGUMENT,
                       "ad_external: the spec, its name, forward and pullback must not be NULL");
    AD_TRY(ad_call_check_arrays("ad_external", x, n, y, m));
    return ad_call_function(ad_function_new(spec, n, m, NULL, 0), NULL, x, y);
}

ad_status ad_external(const ad_external_spec *spec, const ad_real *x, size_t n, ad_real *y,
                      size_t m)
{
    return ad_call_finish(external(spec, x, n, y, m), y, m);
}
