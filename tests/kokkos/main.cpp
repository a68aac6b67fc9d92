/* Runs the Kokkos tests, between the start and the end of Kokkos. */
#include "cpp/check.hpp"

#include <Kokkos_Core.hpp>

int main(int argc, char **argv) /* NOLINT(bugprone-exception-escape) */
{
#ifdef KOKKOS_ENABLE_CUDA
    if (ad_space_check(AD_CUDA) != AD_OK) {
        std::printf("skipped: %s\n", ad_last_error());
        return 77;
    }
#endif
    const Kokkos::ScopeGuard kokkos(argc, argv);
    const std::string where =
        "Kokkos " + std::to_string(KOKKOS_VERSION) + " on " + Kokkos::DefaultExecutionSpace::name();
    return run_tests(where.c_str(), argc > 1 ? argv[1] : "");
}
