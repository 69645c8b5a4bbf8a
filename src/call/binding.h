#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "call/operator.h"

/// Matches what a call gives with an op's parameters, by Python's rules, for every language.
namespace opwright {

/// Throws a type error of the form "conv() takes ...".
[[noreturn]] void refuse_call(const Signature& signature, std::string_view cause);

/// These throw a value error that lists the names there are.
const Operator& operator_named(std::span<const Operator> ops, std::string_view name);
int parameter_named(const Signature& signature, std::string_view name);
std::vector<int> parameters_named(const Signature& signature, std::span<const std::string> names);

/// A call's values are numbered: the positional ones, and then those of `keywords`. Gives the
/// number of each parameter's value, or nothing where the default applies.
std::vector<std::optional<std::size_t>> match_keywords(const Signature& signature,
                                                       std::size_t positional,
                                                       std::span<const std::string_view> keywords);

/// `names` has an entry for each value of a call, which is empty if it goes by position. Converts
/// each value for its parameter, and fills in the defaults.
Arguments bind_arguments(
    const Signature& signature, std::span<const std::string_view> names,
    const std::function<Argument(const Parameter& parameter, std::size_t value)>& convert);

/// The request that names no parameters, unless the call has no float tensor to differentiate by.
std::optional<GradientRequest> all_gradients(const Arguments& arguments);

}  // namespace opwright
