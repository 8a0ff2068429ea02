// Intel's matrix unit, AMX: eight registers, the tiles, each of 16 lines of 64 bytes, and an
// instruction that multiplies two of them into a third. It is written as assembly, so that a build
// for any processor with VNNI has it, and finds out at run time.
#pragma once

#include "fast/simd.h"

#if defined(__AVX512VNNI__) && defined(__linux__) && !defined(TENSORF_LANES)
#define TENSORF_AMX
#include <sys/syscall.h>
#include <unistd.h>

namespace tensorf::inline linked::detail::inline TENSORF_VECTORS::amx {

constexpr Index kLines = 16, kLineLanes = 16;

/// Linux saves the tiles' 8 kB only for a process that asks, and refuses if there are none.
inline bool usable() {
    constexpr int kRequestPermission = 0x1023, kTileData = 18;
    static const bool kGranted = ::syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
    return kGranted;
}

/// The thread's tiles, for as long as this lives.
class Tiles {
public:
    Tiles() {
        struct alignas(64) {
            std::uint8_t palette = 1, reserved[15]{};
            std::uint16_t bytes[16]{64, 64, 64, 64, 64, 64, 64, 64};
            std::uint8_t lines[16]{16, 16, 16, 16, 16, 16, 16, 16};
        } const shapes;
        asm volatile("ldtilecfg %0" : : "m"(shapes));
    }
    Tiles(const Tiles&) = delete;
    ~Tiles() { asm volatile("tilerelease"); }

    /// sums (32, 32) += the products of two strips on the left and two on the right, each `next`
    /// after the first. Tiles 0 to 3 hold the sums, 4 and 5 the left, 6 and 7 the right. On the
    /// diagonal, the quarter above it is left as it was.
    template <class Meanwhile>
    void addSquare(const std::int32_t* left, const std::int32_t* right, Index next, Index lines,
                   std::int32_t* sums, Index pitch, bool onDiagonal,
                   const Meanwhile& meanwhile) const {
        std::int32_t* const lower = sums + kLines * pitch;
        load<0>(sums, pitch), load<1>(sums + kLineLanes, pitch);
        load<2>(lower, pitch), load<3>(lower + kLineLanes, pitch);
        for (Index at = 0; at < lines * kLineLanes; at += kLines * kLineLanes) {
            load<4>(left + at), load<6>(right + at), multiply<0, 4, 6>();
            load<7>(right + next + at);
            if (!onDiagonal) multiply<1, 4, 7>();
            load<5>(left + next + at), multiply<2, 5, 6>(), multiply<3, 5, 7>();
            meanwhile();
        }
        store<0>(sums, pitch), store<1>(sums + kLineLanes, pitch);
        store<2>(lower, pitch), store<3>(lower + kLineLanes, pitch);
    }

private:
    template <int kTile>
    static void load(const std::int32_t* from, Index pitch = kLineLanes) {
        asm volatile("tileloadd (%0,%1,4), %%tmm%c2"
                     :
                     : "r"(from), "r"(pitch), "i"(kTile)
                     : "memory");
    }

    template <int kTile>
    static void store(void* to, Index pitch) {
        asm volatile("tilestored %%tmm%c2, (%0,%1,4)"
                     :
                     : "r"(to), "r"(pitch), "i"(kTile)
                     : "memory");
    }

    /// sums[i][j] += Σ left[i][4q + t]·right[q][4j + t], of signed bytes.
    template <int kSums, int kLeft, int kRight>
    static void multiply() {
        asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0"
                     :
                     : "i"(kSums), "i"(kLeft), "i"(kRight));
    }
};

}  // namespace tensorf::inline linked::detail::inline TENSORF_VECTORS::amx
#endif
