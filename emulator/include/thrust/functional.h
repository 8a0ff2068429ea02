// Thrust's functors and tuples, most of which are the standard library's.
#pragma once

#include <functional>
#include <tuple>

namespace thrust {

using std::bit_and, std::bit_or, std::bit_xor, std::logical_and, std::logical_not, std::logical_or;
using std::divides, std::minus, std::modulus, std::multiplies, std::negate, std::plus;
using std::equal_to, std::greater, std::greater_equal, std::less, std::less_equal,
    std::not_equal_to;
using std::get, std::make_pair, std::make_tuple, std::pair, std::tie, std::tuple;
using std::max, std::min, std::swap;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define THRUST_FUNCTOR(name, result, ...)                                                          \
    template <class T = void>                                                                      \
    struct name {                                                                                  \
        constexpr auto operator()(__VA_ARGS__) const {                                             \
            return static_cast<                                                                    \
                std::conditional_t<std::is_void_v<T>, std::decay_t<decltype(result)>, T>>(result); \
        }                                                                                          \
    };
THRUST_FUNCTOR(maximum, a < b ? b : a, const auto& a, const auto& b)
THRUST_FUNCTOR(minimum, b < a ? b : a, const auto& a, const auto& b)
THRUST_FUNCTOR(square, a* a, const auto& a)
THRUST_FUNCTOR(identity, a, const auto& a)
#undef THRUST_FUNCTOR

/// Older programs derive their functors from these.
template <class Argument, class Result>
struct unary_function {};
template <class First, class Second, class Result>
struct binary_function {};

/// An expression such as `2 * _1 + _2` is a functor.
namespace placeholders {

template <class Function>
struct Expression {
    Function function;
    auto operator()(const auto&... arguments) const { return function(arguments...); }
};

template <class Function>
constexpr Expression<Function> expression(Function function) {
    return {function};
}
inline constexpr auto _1 = expression([](auto first, auto...) { return first; });
inline constexpr auto _2 = expression([](auto, auto second) { return second; });

auto valueOf(const auto& constant, const auto&...) { return constant; }
template <class Function>
auto valueOf(const Expression<Function>& part, const auto&... arguments) {
    return part(arguments...);
}

template <class T>
concept IsExpression = std::is_same_v<T, Expression<decltype(T::function)>>;

#define THRUST_OPERATOR(sign)                                                                 \
    template <class A, class B>                                                               \
    requires IsExpression<A> || IsExpression<B>                                               \
    auto operator sign(A a, B b) {                                                            \
        return expression([=](auto... x) { return valueOf(a, x...) sign valueOf(b, x...); }); \
    }
// clang-format off
THRUST_OPERATOR(+) THRUST_OPERATOR(-) THRUST_OPERATOR(*) THRUST_OPERATOR(/) THRUST_OPERATOR(%)
THRUST_OPERATOR(<) THRUST_OPERATOR(>) THRUST_OPERATOR(<=) THRUST_OPERATOR(>=)
THRUST_OPERATOR(==) THRUST_OPERATOR(!=)
#undef THRUST_OPERATOR
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace placeholders
// clang-format on

}  // namespace thrust
