// The check of a matmul kernel. As for every kind, the first case has whole tiles, and the next are
// large enough to give a telling map.
#pragma once

#include "commands/check/rig.h"

namespace tensorf::inline linked::detail::checking {

inline void tryCases(MatmulFunction kernel, Rig& rig) {
    std::vector<std::array<Index, 3>> shapes{{64, 64, 32},    // whole tiles
                                             {37, 29, 67},    // primes
                                             {20, 36, 68},    // whole float4s, but not whole tiles
                                             {257, 131, 5},   // and several of those
                                             {256, 128, 16},  // whole blocks, even of 256
                                             {512, 4, 8},     // a second whole tile of a
                                             {4, 256, 16},    // and of b
                                             {3, 5, 521},     // a long sum
                                             {15, 17, 33},   {33, 31, 17}, {63, 65, 7},
                                             {127, 3, 31},   {1, 67, 15},  {67, 1, 3},
                                             {13, 11, 1},    {1, 1, 1}};
    // Several of a cache's blocks, with rows that are not aligned and with rows that are.
    if (!rig.emulated()) shapes.insert(shapes.end(), {{197, 263, 523}, {516, 260, 132}});

    for (const auto& shape : shapes) {
        const Index m = shape[0], n = shape[1], k = shape[2];
        const Tensorf<2> a = rig.random.tensor(m, k), b = rig.random.tensor(k, n), c(m, n);
        const Matrix left = rig.input("a", a), right = rig.input("b", b), out = rig.output("c", c);
        if (!rig.passes("(m, n, k) = " + text(shape), product(a, b, c, 1, 0, rig.precision()),
                        [&] { kernel(left.data, right.data, out.data, m, n, k); }))
            return;
    }
}

}  // namespace tensorf::inline linked::detail::checking
