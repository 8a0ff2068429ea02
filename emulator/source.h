// From addresses in the program to its source: lines by addr2line, and variables by nm.
#pragma once

#include <cstdint>
#include <span>
#include <sstream>
#include <vector>

#include "emulator/inspection.h"

namespace tensorf::inline linked::detail::emulator {

template <class... Parts>
std::string words(const Parts&... parts) {
    std::ostringstream joined;
    (joined << ... << parts);
    return joined.str();
}

using Address = std::uintptr_t;

/// A number from 0 up for each place in a kernel, together with the calls that led there.
using Site = std::uint32_t;

/// The site of the caller's stack, up to a frame. Sites with different tags are different.
Site siteOfStack(const void* outermostFrame, int tag);

/// The same in host code, which need not have frame pointers.
Site siteOfHost();

/// The lines of a site that its author wrote, innermost first. Never empty.
std::vector<SourceLine> linesOf(Site site);

/// Looks up many sites at once, which makes linesOf quick for them.
void prepareLines(std::span<const Site> sites);

/// "kernel.cu:12"
std::string placeOf(const SourceLine& where);
inline std::string placeOf(Site site) { return placeOf(linesOf(site).front()); }

struct Variable {
    Address begin, end;
    std::string sharedName;  // empty unless it is __shared__
};

/// The static variables that can be written, by address, of the program or library with this code.
const std::vector<Variable>& variablesBeside(const void* code);

}  // namespace tensorf::inline linked::detail::emulator
