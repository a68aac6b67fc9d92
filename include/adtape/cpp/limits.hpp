/* std::numeric_limits: those of double, with the values as constants of our type. */
#ifndef ADTAPE_CPP_LIMITS_HPP
#define ADTAPE_CPP_LIMITS_HPP

#include <adtape/cpp/real.hpp>
#include <limits>

#define AD_LIMIT_(name)                                                                            \
    static constexpr adtape::real name() noexcept                                                  \
    {                                                                                              \
        return std::numeric_limits<double>::name();                                                \
    }

template <> class std::numeric_limits<adtape::real> : public std::numeric_limits<double>
{
public:
    /* Generic code may take true as permission to treat the bytes as those of a double. */
    static constexpr bool is_iec559 = false;

    AD_LIMIT_(min)
    AD_LIMIT_(max)
    AD_LIMIT_(lowest)
    AD_LIMIT_(epsilon)
    AD_LIMIT_(round_error)
    AD_LIMIT_(infinity)
    AD_LIMIT_(quiet_NaN)
    AD_LIMIT_(signaling_NaN)
    AD_LIMIT_(denorm_min)
};

#undef AD_LIMIT_

#endif
