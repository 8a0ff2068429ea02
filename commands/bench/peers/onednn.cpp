// oneDNN 3 as a peer: the library behind PyTorch on the CPU. Compiled only with ONEDNN=prefix.
#include <oneapi/dnnl/dnnl.hpp>

#include "commands/bench/bench.h"

namespace tensorf::inline linked::detail {

namespace {

using Memory = dnnl::memory;
using Type = Memory::data_type;
using Arguments = std::unordered_map<int, Memory>;

const dnnl::engine& engine() {
    static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
    return kEngine;
}

dnnl::stream& stream() {
    static dnnl::stream one(engine());
    return one;
}

template <class T>
Memory wrapped(View<T, 2> matrix, Type type = Type::f32) {
    return {{{matrix.shape[0], matrix.shape[1]}, type, {matrix.stride[0], matrix.stride[1]}},
            engine(),
            matrix.data};
}

Memory::desc inAnyOrder(const Memory& like) {
    return {like.get_desc().get_dims(), like.get_desc().get_data_type(), Memory::format_tag::any};
}

Memory reordered(Memory from, const Memory::desc& order) {
    Memory to(order, engine());
    dnnl::reorder(from, to).execute(stream(), from, to);
    stream().wait();
    return to;
}

/// A primitive with all that it needs, its scratch memory too, so that a call allocates nothing.
class Call {
public:
    Call(const dnnl::primitive_desc& plan, Arguments arguments)
        : primitive_(plan), kept_(std::move(arguments)) {
        kept_[DNNL_ARG_SCRATCHPAD] = Memory(plan.scratchpad_desc(), engine());
        for (const auto& [role, memory] : kept_) arguments_.push_back({role, memory.get()});
    }

    void operator()() const {
        dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), stream().get(),
                                                       int(arguments_.size()), arguments_.data()),
                                "oneDNN failed");
    }

    static dnnl::primitive_attr attributes() {
        dnnl::primitive_attr result;
        result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
        return result;
    }

private:
    dnnl::primitive primitive_;
    Arguments kept_;
    std::vector<dnnl_exec_arg_t> arguments_;
};

// ---- A network: a primitive for each layer, with its weights packed and its activation fused ----

std::optional<dnnl::post_ops> fused(Activation activation) {
    using enum dnnl::algorithm;
    static const std::map<Activation::Kind, std::pair<dnnl::algorithm, float>> kKnown{
        {Activation::Relu, {eltwise_relu, 0}},
        {Activation::LeakyRelu, {eltwise_relu, 1}},
        {Activation::Elu, {eltwise_elu, 1}},
        {Activation::Gelu, {eltwise_gelu_erf, 0}},
        {Activation::GeluTanh, {eltwise_gelu_tanh, 0}},
        {Activation::Silu, {eltwise_swish, 1}},
        {Activation::Tanh, {eltwise_tanh, 0}},
        {Activation::Sigmoid, {eltwise_logistic, 0}}};
    dnnl::post_ops steps;
    if (activation == Activation::None) return steps;
    const auto known = kKnown.find(activation.kind);
    if (known == kKnown.end()) return std::nullopt;
    steps.append_eltwise(known->second.first, known->second.second * activation.alpha, 0);
    return steps;
}

Call layerCall(const Layer& layer, const Memory& x, const Memory& y, bool byMatmul) {
    dnnl::primitive_attr attributes = Call::attributes();
    attributes.set_post_ops(fused(layer.activation).value());
    const Memory weight = wrapped(byMatmul ? transposed(view(layer.weight)) : view(layer.weight));
    const Index outputs = layer.bias.size();
    const Memory::desc bias = outputs == 0 ? Memory::desc()
                              : byMatmul
                                  ? Memory::desc({1, outputs}, Type::f32, {outputs, 1})
                                  : Memory::desc({outputs}, Type::f32, Memory::format_tag::a);
    const dnnl::primitive_desc plan =
        byMatmul ? dnnl::primitive_desc(dnnl::matmul::primitive_desc(
                       engine(), x.get_desc(), inAnyOrder(weight), bias, y.get_desc(), attributes))
                 : dnnl::inner_product_forward::primitive_desc(
                       engine(), dnnl::prop_kind::forward_inference, x.get_desc(),
                       inAnyOrder(weight), bias, y.get_desc(), attributes);
    Arguments arguments{{DNNL_ARG_SRC, x},
                        {DNNL_ARG_WEIGHTS, reordered(weight, plan.weights_desc())},
                        {DNNL_ARG_DST, y}};
    if (outputs > 0)
        arguments[DNNL_ARG_BIAS] = reordered(Memory(bias, engine(), layer.bias.data()), bias);
    return {plan, arguments};
}

/// It takes `group` rows at a time through all the layers.
CpuForward chain(const std::vector<Layer>& layers, Index batch, Index group, bool byMatmul) {
    const Index inputs = layers.front().weight.shape(1), outputs = layers.back().weight.shape(0);
    const auto rowsOf = [&](Index width) {
        return Memory({{group, width}, Type::f32, {width, 1}}, engine());
    };
    std::vector<Memory> values{rowsOf(inputs)};
    std::vector<Call> calls;
    for (const Layer& layer : layers) {
        values.push_back(rowsOf(layer.weight.shape(0)));
        calls.push_back(layerCall(layer, values.rbegin()[1], values.back(), byMatmul));
    }
    return [=](const float* x, float* y) {
        for (Index row = 0; row < batch; row += group) {
            values.front().set_data_handle(const_cast<float*>(x + row * inputs));
            values.back().set_data_handle(y + row * outputs);
            for (const Call& call : calls) call();
        }
        stream().wait();
    };
}

NamedForwards forwards(const std::vector<Layer>& layers, Index batch) {
    constexpr Index kGroup = 200;  // rows, whose hidden values stay in the cache
    for (const Layer& layer : layers)
        if (layer.type != LayerType::Linear || !fused(layer.activation)) return {};
    NamedForwards all{{"oneDNN inner product", chain(layers, batch, batch, false)},
                      {"oneDNN matmul", chain(layers, batch, batch, true)}};
    if (batch > kGroup && batch % kGroup == 0)
        all.emplace_back("oneDNN matmul, in groups", chain(layers, batch, kGroup, true));
    return all;
}

// ---- Products ----

std::vector<Contestant> products(const Gemm<float>& product) {
    const auto asMemory = [](const BlasMatrix<float>& x, Index rows, Index columns) {
        return wrapped(Matrix{
            x.data, {rows, columns}, {x.transposed ? 1 : x.leading, x.transposed ? x.leading : 1}});
    };
    const Memory a = asMemory(product.a, product.m, product.k),
                 b = asMemory(product.b, product.k, product.n),
                 c = asMemory(product.c, product.m, product.n);
    const dnnl::matmul::primitive_desc plan(engine(), a.get_desc(), b.get_desc(), c.get_desc(),
                                            Call::attributes());
    const auto bySgemm = [p = product] {
        dnnl::sgemm(p.a.transposed ? 'T' : 'N', p.b.transposed ? 'T' : 'N', p.m, p.n, p.k, 1,
                    p.a.data, p.a.leading, p.b.data, p.b.leading, 0, p.c.data, p.c.leading);
    };
    return {onWallClock("oneDNN matmul",
                        Call(plan, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}})),
            onWallClock("oneDNN sgemm", bySgemm)};
}

std::function<void()> byteProduct(View<std::int8_t, 2> x, std::int32_t* sums, bool shifted) {
    const auto [times, n] = x.shape;
    const Memory left({{n, times}, shifted ? Type::u8 : Type::s8, {times, 1}}, engine()),
        right({{times, n}, Type::s8, {n, 1}}, engine()),
        out = wrapped(View<std::int32_t, 2>{sums, {n, n}, {n, 1}}, Type::s32);
    auto* const bytes = static_cast<std::uint8_t*>(left.get_data_handle());
    for (Index i = 0; i < n; ++i)
        for (Index time = 0; time < times; ++time)
            bytes[i * times + time] = std::uint8_t(x(time, i) + (shifted ? 128 : 0));

    for (Index time = 0; time < times; ++time)
        std::copy_n(&x(time, 0), n, static_cast<std::int8_t*>(right.get_data_handle()) + time * n);

    const dnnl::matmul::primitive_desc plan(engine(), left.get_desc(), inAnyOrder(right),
                                            out.get_desc(), Call::attributes());
    return Call(plan, {{DNNL_ARG_SRC, left},
                       {DNNL_ARG_WEIGHTS, reordered(right, plan.weights_desc())},
                       {DNNL_ARG_DST, out}});
}

/// With the kernel that it takes for a product, which names the instructions.
std::string version() {
    const Memory::desc square({256, 256}, Type::f32, {256, 1});
    return std::to_string(dnnl::version()->major) + "." + std::to_string(dnnl::version()->minor) +
           ", " + dnnl::matmul::primitive_desc(engine(), square, square, square).impl_info_str();
}

[[maybe_unused]] const bool kAdded = (oneDnn = {version, forwards, products, byteProduct}, true);

}  // namespace

}  // namespace tensorf::inline linked::detail
