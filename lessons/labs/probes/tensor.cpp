// The checks of a student's tensor.h. A view is right if each of its elements has the address of
// the element that it stands for.
#include "tensor.h"

using namespace tensorf;
using namespace tensorf::detail;

namespace {

using Cube = Tensorf<3>;

/// Three different sizes from the seed. It has gaps, and starts in the middle of its storage.
Cube cubeFor(unsigned seed) {
    const Index rows = 3 + seed % 3, columns = 6 + seed / 3 % 4, depth = 10 + seed / 12 % 5;
    const Index plane = 2 * columns * depth + 1;
    static const Tensorf<1> kMemory(2 * rows * plane);
    return Tensorf<4>::wrap(kMemory.data(), {2, rows, columns, depth},
                            {rows * plane, plane, 2 * depth, 2})
        .slice(1);
}

/// `source` turns an index of the view into one of x.
template <class Source>
void requireView(const std::string& call, const Cube& x, const Cube& view, const Cube::Shape& shape,
                 const Source& source) {
    const std::string start = "x has the shape " + text(x.shape()) + " and the strides " +
                              text(x.strides()) + ".\n" + call;
    if (view.shape() != shape)
        fail(start, " has the shape ", text(view.shape()), ", but should have ", text(shape));
    for (Index item = 0; item < view.size(); ++item) {
        const Cube::Shape at{item / shape[2] / shape[1], item / shape[2] % shape[1],
                             item % shape[2]};
        const Cube::Shape from = source(at);
        if (&view(at[0], at[1], at[2]) != &x(from[0], from[1], from[2]))
            fail(start, " has the strides ", text(view.strides()), ". Its element ", text(at),
                 " should be x", text(from), ", at the same address, but is not",
                 item == 0 ? ".\nx is itself a view: did you keep its offset?" : "");
    }
}

template <class Call>
void requireError(const std::string& call, const Cube& x, const Call& work) {
    try {
        work();
    } catch (const Error&) {
        return;
    }
    fail("x has the shape ", text(x.shape()), ", so ", call,
         " should throw an Error, but does not");
}

std::string callOf(const char* name, std::initializer_list<Index> arguments) {
    return "x." + (name + text(arguments));
}

}  // namespace

extern "C" void checkStrides(unsigned seed) {
    const Cube x = cubeFor(seed);
    for (int first = 0; first < 3; ++first)
        for (int second = 2; second >= 0; --second) {
            const auto swapped = [&](const Cube::Shape& given) {
                Cube::Shape result = given;
                result[first] = given[second], result[second] = given[first];
                return result;
            };
            requireView(callOf("transpose", {first, second}), x, x.transpose(first, second),
                        swapped(x.shape()), swapped);
        }
    requireError("x.transpose(0, 3)", x, [&] { x.transpose(0, 3); });
    requireError("x.transpose(-1, 0)", x, [&] { x.transpose(-1, 0); });
}

extern "C" void checkView(unsigned seed) {
    const Cube x = cubeFor(seed);
    for (int axis = 0; axis < 3; ++axis) {
        const Index length = x.shape(axis);
        for (Index begin = 0; begin <= length; ++begin)
            for (Index end = length; end >= begin; --end) {
                Cube::Shape shape = x.shape();
                shape[axis] = end - begin;
                requireView(callOf("range", {axis, begin, end}), x, x.range(axis, begin, end),
                            shape, [&](Cube::Shape at) { return at[axis] += begin, at; });
            }
        for (const auto& ends : {std::array<Index, 2>{-1, 1}, {2, 1}, {0, length + 1}})
            requireError(callOf("range", {axis, ends[0], ends[1]}), x,
                         [&] { x.range(axis, ends[0], ends[1]); });
    }
    requireError("x.range(3, 0, 1)", x, [&] { x.range(3, 0, 1); });

    const Cube owner(2, 3, 4), part = owner.range(1, 1, 2);
    if (strided(part).storage != strided(owner).storage)
        fail("a range must share the storage of its tensor, so that it keeps the values alive");
}
