/* parallel_for and parallel_reduce. Expected values come from the same body under plain Kokkos, or
 * are worked out from calculus and are model-labelled. */
#include "kokkos/residual.hpp"
#include "kokkos/support.hpp"

#include <jansson.h>

using scalars = const std::vector<real> &;

static numbers numbers_at(const json_t *object, const char *part, const char *name)
{
    const json_t *array = json_object_get(json_object_get(object, part), name);
    numbers all(json_array_size(array));
    for (size_t i = 0; i < all.size(); i++)
        all[i] = json_number_value(json_array_get(array, i));
    return all;
}

TEST(residual_matches_its_reference)
{
    const std::unique_ptr<json_t, void (*)(json_t *)> file(
        json_load_file("tests/data/workloads.json", 0, nullptr), json_decref);
    const json_t *cases = file.get();
    int found = 0;
    for (size_t k = 0; k < json_array_size(cases); k++) {
        const json_t *entry = json_array_get(cases, k);
        if (std::strcmp(json_string_value(json_object_get(entry, "workload")), "residual") != 0)
            continue;
        const Field x = filled(numbers_at(entry, "inputs", "x"));
        const Field b = filled(numbers_at(entry, "inputs", "b"));
        const double value = json_number_value(json_object_get(entry, "value"));
        NEAR({residual(x, b, Field("y", x.size()), Field("r", x.size()))}, {value});
        using Ours = ak::View<double *>;
        const Ours our_x = ak::wrap(x), our_b = ak::wrap(b);
        NEAR(differentiate(
                 [&] { return residual(our_x, our_b, Ours("y", x.size()), Ours("r", x.size())); }),
             {value});
        NEAR(slopes_of(our_x), numbers_at(entry, "gradient", "x"));
        NEAR(slopes_of(our_b), numbers_at(entry, "gradient", "b"));
        found++;
    }
    CHECK(found > 0);
}

struct branching {
};
struct functions {
};

/* Each operator updates `a` in place, and adds to a sum. */
template <class AnyView> struct shared_body {
    using value_type = ak::real_t<AnyView>;
    AnyView a, x;

    template <class Index>
    KOKKOS_FUNCTION void operator()(branching, Index i, Index j, value_type &sum) const
    {
        const Index at = 3 * i + j;
        const auto old = a(at);
        a(at) *= x(at);
        if (a(at) < 0)
            a(at) = -2 * a(at);
        else if (i > 0 && j < 2 && x(at - 2) > 0)
            a(at) += x(at - 2) * old;
        if (i == 1 && j == 2)
            return;
        for (Index k = 0; k < j && k < 2; k++)
            sum += x(k) * a(at);
        sum += (at > 0 ? x(at - 1) : 0.5) * adtape::select(a(at) > 1, a(at), 2.0);
        sum += x((at + 4) % 6) * x(at / 2) * old;
    }

    template <class Index>
    KOKKOS_FUNCTION void operator()(functions, Index i, Index j, value_type &sum) const
    {
        const value_type v = x(3 * i + j), w = a(3 * i + j);
        sum += Kokkos::sin(v) * Kokkos::cos(w) + Kokkos::sqrt(Kokkos::fabs(v)) + Kokkos::pow(v, 3) +
               Kokkos::pow(Kokkos::exp(v), w) + Kokkos::atan2(v, w) + Kokkos::fmax(v, 0.5) +
               Kokkos::erf(x(j)) + Kokkos::hypot(v, w) * (i + 0.5);
    }
};

template <class Tag> static void check_against_plain_kokkos(int line)
{
    const Kokkos::MDRangePolicy<Tag, Kokkos::Rank<2>> box({0, 0}, {2, 3});
    const numbers at[] = {{1, -2, 0.25, 3, 0.5, -1}, {0.7, 1.1, -0.4, 0.9, 1.3, -0.6}};
    const auto plain = [&](const numbers *inputs, numbers *written = nullptr) {
        const shared_body<Field> body{filled(inputs[0]), filled(inputs[1])};
        double total = 0;
        Kokkos::parallel_reduce(box, body, total);
        if (written)
            *written = memory_of(body.a);
        return total;
    };
    const shared_body<ak::View<double *>> body{ak::wrap(filled(at[0])), ak::wrap(filled(at[1]))};
    numbers written;
    check_near(line, 1e-13, differentiate([&] {
                   real total;
                   ak::parallel_reduce(box, body, total);
                   return total;
               }),
               {plain(at, &written)});
    check_near(line, 1e-13, memory_of(body.a.values()), written);
    for (int k = 0; k < 2; k++) {
        numbers slopes;
        for (size_t i = 0; i < at[k].size(); i++) {
            numbers up[] = {at[0], at[1]}, down[] = {at[0], at[1]};
            up[k][i] += 1e-6;
            down[k][i] -= 1e-6;
            slopes.push_back((plain(up) - plain(down)) / 2e-6);
        }
        check_near(line, 1e-7, slopes_of(k ? body.x : body.a), slopes);
    }
}

TEST(branches_on_indices_and_values_agree_with_plain_kokkos)
{
    check_against_plain_kokkos<branching>(__LINE__);
}

TEST(kokkos_math_functions_agree_with_plain_kokkos)
{
    check_against_plain_kokkos<functions>(__LINE__);
}

TEST(a_range_may_start_anywhere_and_a_body_may_capture_scalars)
{
    const auto x = ak::wrap(filled({1, 2, 3, 4}));
    SAME(differentiate({10},
                       [&](scalars p) {
                           const real s = p[0];
                           ak::parallel_for(Kokkos::RangePolicy<>(1, 3),
                                            [=](auto i) { x(i) *= s; });
                           const ak::View<double> total("total");
                           ak::parallel_reduce(
                               "sum", x.extent(0), [=](auto i, auto &sum) { sum += x[i]; }, total);
                           return real(total());
                       }),
         {55, 5});
    SAME(slopes_of(x), {1, 10, 10, 1});
}

TEST(several_reducers_share_a_loop)
{
    const auto x = ak::wrap(filled({2, -1, 5, 3}));
    SAME(differentiate([&] {
             real low, high, total;
             ak::parallel_reduce(
                 4,
                 [=](auto i, auto &least, auto &most, auto &sum) {
                     if (x(i) < least)
                         least = x(i);
                     most = Kokkos::max(most, x(i));
                     sum += x(i);
                 },
                 Kokkos::Min<real>(low), Kokkos::Max<real>(high), Kokkos::Sum<real>(total));
             return 10 * low + 100 * high + total;
         }),
         {499});
    SAME(slopes_of(x), {1, 11, 101, 1});
}

TEST(indices_may_come_from_a_view_and_items_may_add_to_one_element)
{
    const auto x = ak::wrap(filled({1, 2, 3, 4}));
    const auto cell = ak::wrap(filled<int>({1, 0, -1, 1}));
    const ak::View<double *> sums("sums", 2);
    differentiate([&] {
        ak::parallel_for(4, [=](auto i) {
            if (cell(i) >= 0)
                Kokkos::atomic_add(&sums(cell(i)), x(i));
        });
        return sum_of_squares(sums);
    });
    SAME(memory_of(sums.values()), {2, 5});
    SAME(slopes_of(x), {10, 4, 0, 10});
}

TEST(integers_drop_fractions_as_plain_ones_do)
{
    const auto up = ak::wrap(filled<int>({3, 3})), down = ak::wrap(filled<int>({3, 3}));
    const auto x = ak::wrap(filled({2.7, -2.7}));
    ak::parallel_for(2, [=](auto i) {
        up(i) += x(i);
        down(i) -= x(i);
        down(i) -= i;
    });
    SAME(memory_of(up.values()), {5, 0});
    SAME(memory_of(down.values()), {0, 4});
}

TEST(indices_and_values_are_clamped)
{
    const auto x = ak::wrap(filled({1, 2, 9}));
    SAME(differentiate([&] {
             real total;
             ak::parallel_reduce(
                 5,
                 [=](auto i, auto &sum) {
                     sum += Kokkos::clamp(x(Kokkos::clamp(i - 1, 0, 2)), 0.0, 5.0);
                 },
                 total);
             return total;
         }),
         {14});
    SAME(slopes_of(x), {2, 1, 0});
}

TEST(a_loop_that_cannot_be_traced_is_refused_and_writes_nothing)
{
    const auto x = ak::wrap(filled({1, 2, 3}));
    THROWS(AD_ERROR_LIMIT, "count: a loop's body has more than 256 paths",
           ak::parallel_for("count", 3, [=](auto i) {
               x(i) = 0;
               for (decltype(i) k = 0; k < i; k++)
                   ;
           }));
    int runs = 0;
    THROWS(AD_ERROR_UNSUPPORTED, "the second time", ak::parallel_for(3, [&](auto i) {
               if (runs++ == 0 && i > 0)
                   x(i) = 0;
           }));
    THROWS(AD_ERROR_UNSUPPORTED, "differs between items",
           ak::parallel_for(3, [=](auto i) { x(i) = std::sin(double(x(i))); }));
    THROWS(AD_ERROR_ARGUMENT, "shift: the loop is a race",
           ak::parallel_for("shift", 3, [=](auto i) {
               if (i > 0)
                   x(i) = x(i - 1);
           }));
    THROWS(AD_ERROR_ARGUMENT, "out of range", ak::parallel_for(3, [=](auto i) {
               if (i > 0)
                   x(i + 1) = 0;
           }));
    adtape::tape tape;
    adtape::recording recording(tape);
    THROWS(AD_ERROR_NUMERIC, "mine", ak::parallel_for(3, [=](auto i) {
               x(i) = 0;
               if (i > 0)
                   throw adtape::error(AD_ERROR_NUMERIC, "mine");
           }));
    THROWS(AD_ERROR_CALLBACK, "mine", recording.end());
    SAME(memory_of(x.values()), {1, 2, 3});
}

/* out = s * in^2, and the sum of out. */
void scaled_squares(const Field &out, const Kokkos::View<const double *> &in, double s, double &sum)
{
    Kokkos::parallel_reduce(
        in.size(), KOKKOS_LAMBDA(int i, double &own) { own += out(i) = s * in(i)*in(i); }, sum);
}

void scaled_squares_adjoint(const ak::view_record<Field> &out,
                            const ak::view_record<Kokkos::View<const double *>> &in,
                            ak::scalar_record<double &> s, ak::scalar_record<double> sum)
{
    const double factor = s.value;
    Kokkos::parallel_reduce(
        in.before.size(),
        KOKKOS_LAMBDA(int i, double &own) {
            const double seed = out.adjoint(i) + sum.adjoint;
            in.adjoint(i) += seed * 2 * factor * in.before(i);
            own += seed * in.before(i) * in.before(i);
        },
        s.adjoint);
}

TEST(a_compiled_kernel_comes_with_its_adjoint)
{
    const auto x = ak::wrap(filled({1, 2, 3}));
    const ak::View<double *> y("y", 3);
    SAME(differentiate({2},
                       [&](scalars p) {
                           real sum;
                           ak::kernel("squares", Space(), scaled_squares, scaled_squares_adjoint,
                                      ak::overwrites(y),
                                      ak::reads(ak::View<const double *>(x), AD_SAVES_BEFORE),
                                      ak::reads(p[0]), ak::overwrites(sum));
                           ak::deep_copy(x, 0);
                           return sum + 10 * y(1);
                       }),
         {108, 54});
    SAME(slopes_of(x), {4, 88, 12});
    const auto refuse = [](const auto &) { throw adtape::error(AD_ERROR_NUMERIC, "mine"); };
    THROWS(AD_ERROR_NUMERIC, "mine",
           ak::kernel("thrower", Space(), refuse, refuse, ak::updates(y)));
}

template <class Plain> void add_slowly(const Space &space, const Plain &x, int steps)
{
    Kokkos::parallel_for(
        Kokkos::RangePolicy<>(space, 0, x.size()), KOKKOS_LAMBDA(int i) {
            volatile double sum = x(i);
            for (int k = 0; k < steps; k++)
                sum = sum + 1;
            x(i) = sum;
        });
}

/* The plain kernels take long enough that work on any other stream would overtake them. */
static void check_ordered(int line, const Space &space)
{
    constexpr int steps = 1 << 20;
    const Field x = filled({0, 1}), y("y", 2), z("z", 2);
    const auto our_x = ak::wrap(x), our_y = ak::wrap(y), our_z = ak::wrap(z);
    const Kokkos::RangePolicy<> both(space, 0, 2);
    /* The first round compiles, which would hide a race. */
    for (int round = 1; round <= 2; round++) {
        differentiate([&] {
            add_slowly(space, x, steps);
            ak::parallel_for(both, [=](auto i) { our_y(i) = our_x(i) * our_x(i); });
            ak::deep_copy(space, our_z, our_y);
            real total;
            ak::parallel_reduce(
                both, [=](auto i, auto &sum) { sum += our_z(i); }, total);
            add_slowly(space, y, steps);
            return total;
        });
        const double at = round * steps;
        check_near(line, 0, slopes_of(our_x), {2 * at, 2 * at + 2});
        check_near(line, 0, memory_of(y), {at * at + steps, (at + 1) * (at + 1) + steps});
    }
}

TEST(work_is_ordered_with_the_execution_space)
{
    check_ordered(__LINE__, Space());
#ifdef KOKKOS_ENABLE_CUDA
    cudaStream_t stream = nullptr;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    check_ordered(__LINE__, Kokkos::Cuda(stream));
    CHECK(cudaStreamDestroy(stream) == cudaSuccess);
    check_ordered(__LINE__, Space());
#endif
    CHECK(ad_stream_set(nullptr) == nullptr);
}

#ifdef KOKKOS_ENABLE_CUDA
TEST(work_on_pinned_memory_waits_for_the_kernels_that_write_it)
{
    constexpr int steps = 1 << 20;
    const Kokkos::View<double *, Kokkos::CudaHostPinnedSpace> x("x", 1), y("y", 1);
    const auto our_x = ak::wrap(x), our_y = ak::wrap(y);
    add_slowly(Space(), x, steps);
    ak::parallel_for(1, [=](auto i) { our_y(i) = our_x(i); });
    SAME({y(0)}, {steps});
    add_slowly(Space(), x, steps);
    ak::deep_copy(Space(), our_y, our_x);
    SAME({y(0)}, {2 * steps});
}
#endif
