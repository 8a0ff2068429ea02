// The header of a .npy file: "\x93NUMPY", two bytes of version, the length of the text that
// follows (two bytes in version 1, else four), and that text, a Python dictionary such as
//
//     {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
#pragma once

#include <string>
#include <vector>

#include "io/number_type.h"
#include "tensor.h"

namespace tensorf::inline linked::detail {

struct NpyHeader {
    static constexpr Index kMostAxes = 64;  // NumPy's own limit

    NumberType type{};
    bool bigEndian = false;
    bool fortranOrder = false;  // the first axis is the fastest
    std::vector<Index> shape;
    Index dataStart = 0;
};

/// Where the values start, as the first kNpyPrefixBytes of a file tell.
constexpr Index kNpyPrefixBytes = 12;
Index npyDataStart(std::string_view file);

/// The errors of both name the cause, but not the file.
NpyHeader parseNpyHeader(std::string_view file);

/// Version 1, for little-endian values in row-major order.
std::string npyHeaderText(NumberType type, Sizes shape);

}  // namespace tensorf::inline linked::detail
