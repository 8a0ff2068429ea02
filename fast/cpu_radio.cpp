// The CPU has only the plain loops for the radio operations.
#include "fast/radio.h"

namespace tensorf::inline linked::detail {

bool tunedCorrelate(const AnySamples&, const Results&) { return false; }
bool tunedBeamform(const Weights&, const AnySamples&, const Results&) { return false; }

}  // namespace tensorf::inline linked::detail
