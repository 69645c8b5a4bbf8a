#pragma once

#include <span>
#include <string>
#include <string_view>

/// The remedies that end error messages. Each starts with "; ", or is empty if there is none.
namespace opwright::elaboration {

/// For a name that may be a misspelling of one of `known`.
std::string advice_on_spelling(std::string_view name, std::span<const std::string_view> known);

/// For an attribute that arrays lack here, and may have in NumPy or PyTorch. `known` are theirs.
std::string advice_on_attribute(std::string_view name, std::span<const std::string_view> known);

}  // namespace opwright::elaboration
