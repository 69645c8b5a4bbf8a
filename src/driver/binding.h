#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "driver/operator.h"

/// Matches what a call gives with an op's parameters, by Python's rules, for every language.
namespace opwright {

/// Throws a type error of the form "conv() takes ...".
[[noreturn]] void refuse_call(const Signature& signature, std::string_view cause);

/// These throw a value error that lists the names there are.
const Operator& operator_named(std::span<const Operator> ops, std::string_view name);
int parameter_named(const Signature& signature, std::string_view name);
std::vector<int> parameters_named(const Signature& signature, std::span<const std::string> names);

/// `names` has an entry for each value of a call, which is empty if it is passed by position. Gives
/// the index of each parameter's value, or nothing where the default applies.
std::vector<std::optional<std::size_t>> match_names(const Signature& signature,
                                                    std::span<const std::string_view> names);

/// The same, with each value that is given converted for its parameter, and defaults filled in.
Arguments bind_arguments(
    const Signature& signature, std::span<const std::string_view> names,
    const std::function<Argument(const Parameter& parameter, std::size_t value)>& convert);

/// The request that names no parameters, unless the call has no float tensor to differentiate by.
std::optional<GradientRequest> all_gradients(const Arguments& arguments);

}  // namespace opwright
