// The checks of operations.h.
#include "fast/language/operations.h"

namespace tensorf::inline linked {

using namespace detail;
using namespace detail::language;

namespace {

void combine(const char* name, const Tensorf<2>& a, const Tensorf<2>& b, const Tensorf<2>& y,
             bool multiplies, Stream stream) {
    requireShape(name, "b", b, a.shape());
    requireShape(name, "y", y, a.shape());
    const bool onGpu = prepareOperands(name, {{"a", a}, {"b", b}}, {"y", y}, Output::InPlace);
    perform(onGpu, Combine{view(a), view(b), view(y), multiplies}, stream);
}

/// Without a bias, it is RMSNorm.
void normalise(const char* name, const Tensorf<2>& x, const Tensorf<1>& gain,
               const Tensorf<1>* bias, float epsilon, const Tensorf<2>& y, Stream stream) {
    const Tensorf<1>& shift = bias != nullptr ? *bias : gain;
    requireShape(name, "gain", gain, {x.shape(1)});
    requireShape(name, "bias", shift, {x.shape(1)});
    requireShape(name, "y", y, x.shape());
    const bool onGpu = prepareOperands(name, {{"x", x}, {"gain", gain}, {"bias", shift}}, {"y", y},
                                       Output::InPlace);
    if (y.size() == 0) return;
    perform(
        onGpu,
        Normalise{view(x), view(gain), bias != nullptr ? view(*bias) : Vector{}, epsilon, view(y)},
        stream);
}

}  // namespace

void gather(const WeightMatrix& table, const Tensor<Index, 1>& ids, Tensorf<2> y, Stream stream) {
    requireShape("gather", "y", y, {ids.size(), table.inputs()});
    const bool onGpu = prepareOperands("gather", {{"table", memoryOf(table)}, {"ids", ids}},
                                       {"y", y}, Output::Overwritten);
    for (Index row = 0; row < ids.size() && !onGpu; ++row)
        if (ids[row] < 0 || ids[row] >= table.outputs())
            fail("gather: ids[", row, "] is ", ids[row], ", but the table has ", table.outputs(),
                 " rows");
    perform(onGpu, Gather{view(table), view(ids), view(y)}, stream);
}

void add(const Tensorf<2>& a, const Tensorf<2>& b, Tensorf<2> y, Stream stream) {
    combine("add", a, b, y, false, stream);
}

void multiply(const Tensorf<2>& a, const Tensorf<2>& b, Tensorf<2> y, Stream stream) {
    combine("multiply", a, b, y, true, stream);
}

void layerNorm(const Tensorf<2>& x, const Tensorf<1>& gain, const Tensorf<1>& bias, float epsilon,
               Tensorf<2> y, Stream stream) {
    normalise("layerNorm", x, gain, &bias, epsilon, y, stream);
}

void rmsNorm(const Tensorf<2>& x, const Tensorf<1>& gain, float epsilon, Tensorf<2> y,
             Stream stream) {
    normalise("rmsNorm", x, gain, nullptr, epsilon, y, stream);
}

void linear(const Tensorf<2>& x, const WeightMatrix& w, const Tensorf<1>& bias, Tensorf<2> y,
            const LinearOptions& options) {
    if (x.shape(1) != w.inputs())
        fail("linear: x is ", text(x.shape()), ", but w takes ", w.inputs(), " inputs");
    if (bias.size() > 0) requireShape("linear", "bias", bias, {w.outputs()});
    requireShape("linear", "y", y, {x.shape(0), w.outputs()});
    const Operand weights("w", memoryOf(w));
    const bool onGpu = prepareOperands(
        "linear", {weights, {"x", x}, bias.size() > 0 ? Operand("bias", bias) : weights}, {"y", y},
        options.adds ? Output::Updated : Output::Overwritten);
    perform(onGpu, Linear{view(x), view(w), view(bias), view(y), options.activation, options.adds},
            options.stream);
}

void rotate(Tensorf<2> x, const Tensor<Index, 1>& positions, Index headSize, float base,
            Stream stream) {
    if (headSize < 2 || headSize % 2 != 0 || x.shape(1) % headSize != 0)
        fail("rotate: x is ", text(x.shape()), ", which is not whole heads of an even size of ",
             headSize);
    requireShape("rotate", "positions", positions, {x.shape(0)});
    const bool onGpu =
        prepareOperands("rotate", {{"positions", positions}}, {"x", x}, Output::Updated);
    perform(onGpu, Rotate{view(x), view(positions), headSize, base}, stream);
}

void attend(const Tensorf<2>& q, const Tensorf<2>& k, const Tensorf<2>& v,
            const Tensor<Index, 1>& positions, const KeyValueCache& cache, Tensorf<2> y,
            Stream stream) {
    const auto& [keys, values] = cache;
    const auto [keyHeads, capacity, size] = keys.shape();
    const Index rows = q.shape(0);
    if (keys.size() == 0 || q.shape(1) % (keyHeads * size) != 0)
        fail("attend: q is ", text(q.shape()), ", whose heads cannot share the keys ",
             text(keys.shape()), " evenly");
    requireShape("attend", "values", values, keys.shape());
    requireShape("attend", "k", k, {rows, keyHeads * size});
    requireShape("attend", "v", v, k.shape());
    requireShape("attend", "positions", positions, {rows});
    requireShape("attend", "y", y, q.shape());
    for (const Index stride :
         {q.stride(1), k.stride(1), v.stride(1), y.stride(1), keys.stride(2), values.stride(2)})
        if (stride != 1 && size > 1)
            fail("attend: a head's values must lie side by side; call clone() first");

    const Operand a("q", q), b("k", k), c("v", v), at("positions", positions), kept("keys", keys),
        also("values", values);
    prepareOperands("attend", {a, b, c, at}, kept, Output::Updated);
    prepareOperands("attend", {a, b, c, at, kept}, also, Output::Updated);
    const bool onGpu =
        prepareOperands("attend", {a, b, c, at, kept, also}, {"y", y}, Output::Overwritten);
    for (Index row = 0; row < rows && !onGpu; ++row)
        if (positions[row] < 0 || positions[row] >= capacity ||
            positions[row] != positions[0] + row)
            fail("attend: positions[", row, "] is ", positions[row],
                 ", but they must count up by one, within the cache's ", capacity);
    perform(onGpu,
            Attend{view(q), view(k), view(v), view(positions), view(keys), view(values), view(y)},
            stream);
}

}  // namespace tensorf::inline linked
