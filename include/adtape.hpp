/* adtape for C++17: operators, RAII and exceptions over the C interface. */
#ifndef ADTAPE_HPP
#define ADTAPE_HPP

#include <adtape/cpp/complex_math.hpp>
#include <adtape/cpp/control.hpp>
#include <adtape/cpp/guarded.hpp>
#include <adtape/cpp/handles.hpp>
#include <adtape/cpp/limits.hpp>
#include <adtape/cpp/math.hpp>
#include <adtape/cpp/real.hpp>
#include <adtape/cpp/tables.hpp>

#endif
