/* None of this may compile. refused.sh looks for each quoted message among the errors. */
#include <adtape/kokkos.hpp>

namespace ak = adtape::kokkos;

struct own_join {
    template <class Index, class Real> void operator()(Index, Real &) const;
    template <class Real> void join(Real &, const Real &) const;
};

void refused(const ak::View<double *> &x, adtape::real &result, double &plain)
{
    /* says: a team policy */
    ak::parallel_for(Kokkos::TeamPolicy<>(1, 1), [](auto) {});
    /* says: cannot see inside a body that takes int or double */
    ak::parallel_for(1, [](int) {});
    /* says: own init, join or final */
    ak::parallel_reduce(1, own_join(), result);
    /* says: the result of a reduction must be */
    ak::parallel_reduce(
        1, [](auto, auto &) {}, plain);
    /* says: supports Views of double, float */
    ak::wrap(Kokkos::View<char *>());
    /* says: host, CUDA and UVM spaces alone */
    ak::detail::space_of<struct OtherDeviceSpace>();
    /* says: both Views of a differentiated copy must be wrapped */
    ak::deep_copy(x, x.values());
    /* says: a subview cannot depend on a loop's item */
    ak::subview(x, adtape::integer(0));
    /* says: carry takes variables of type adtape::real */
    adtape::for_loop(0, 1, adtape::carry(result, plain), [] {});
    /* says: for a copy, declare it as real_t */
    auto named = x(0);
    named += 1;
}
