// Recordings for the tests, written byte by byte from the formats' descriptions.
#pragma once

#include <string>

#include "ops.h"
#include "tests/support.h"

/// The sample that every test recording holds at a place, for parts of so many bits. It takes all
/// values, the most negative too, and no two axes can be swapped unnoticed.
inline Complex<int> sampleAt(Index time, Index channel, Index input, int bits) {
    std::uint64_t hash = (time * 1'000'003 + channel * 1009 + input + 1) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9;
    return {std::int32_t(hash >> 32) >> (32 - bits), std::int32_t(hash >> 16) >> (32 - bits)};
}

inline std::string numberBytes(Index value, int bytes, bool bigEndian = false) {
    std::string result;
    for (int i = 0; i < bytes; ++i) result += char(value >> 8 * (bigEndian ? bytes - 1 - i : i));
    return result;
}

/// The samples of a cube, with its axes in an order such as "FTP", the slowest first. Input
/// a·polarisations + p is polarisation P of antenna A.
struct Cube {
    Index times, channels, antennas, polarisations;
    int bits = 8;
    Index firstTime = 0, firstChannel = 0;

    std::string bytes(const std::string& order, bool bigEndian = false) const {
        const std::array counts{times, channels, antennas, polarisations};
        std::string result;
        for (Index place = 0; place < times * channels * antennas * polarisations; ++place) {
            std::array<Index, 4> at{};
            Index rest = place;
            for (auto letter = order.rbegin(); letter != order.rend(); ++letter) {
                const std::size_t axis = std::string_view("TFAP").find(*letter);
                at[axis] = rest % counts[axis], rest /= counts[axis];
            }
            const auto [re, im] = sampleAt(firstTime + at[0], firstChannel + at[1],
                                           at[2] * polarisations + at[3], bits);
            if (bits == 4)
                result += char((re & 15) << 4 | (im & 15));
            else
                result +=
                    numberBytes(re, bits / 8, bigEndian) + numberBytes(im, bits / 8, bigEndian);
        }
        return result;
    }
};

inline std::string npyFile(const std::string& type, const std::string& shape,
                           const std::string& values, bool fortran = false) {
    std::string header = "{'descr': '" + type +
                         "', 'fortran_order': " + (fortran ? "True" : "False") + ", 'shape': (" +
                         shape + "), }";
    header.resize(117, ' ');
    return std::string("\x93NUMPY\1\0\x76\0", 10) + header + "\n" + values;
}

/// The 8-bit samples of a cube as floats or doubles, for complex64 or complex128.
template <class Real>
std::string asReals(const std::string& parts) {
    std::string result;
    for (const char part : parts) {
        const auto value = Real(std::int8_t(part));
        result.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
    return result;
}

inline std::string dadaFile(const std::string& lines, const std::string& samples) {
    std::string header = "HDR_VERSION 1.0\nHDR_SIZE 4096  # bytes\n" + lines;
    header.resize(4096, '\0');
    return header + samples;
}

/// From words such as "NBITS=8 NPOL='4'".
inline std::string guppiHeader(const std::string& words, bool padded = false) {
    std::string header;
    std::istringstream list(words + " END");
    for (std::string word; list >> word;) {
        if (const std::size_t equals = word.find('='); equals != word.npos)
            word.insert(equals + 1, " ").insert(equals, 8 - equals, ' ');
        header += word + std::string(80 - word.size(), ' ');
    }
    if (padded) header.resize(detail::roundUp(std::ssize(header), 512), '\0');
    return header;
}

/// Three channels of five stands. Channel 0 of the recording is the telescope's 2,176.
inline std::string tbxFrame(Index time, Index band) {
    return std::string("\xde\xc0\xde\x5c\x08\0\0\0\0\0\0\0", 12) +
           numberBytes(2176 + 3 * band, 4, true) + numberBytes(5, 2, true) +
           numberBytes(3, 2, true) + numberBytes(0x04ad596cdc6b0000 + 8192 * time, 8, true) +
           Cube{1, 3, 5, 2, 4, time, 3 * band}.bytes("TFAP");
}
