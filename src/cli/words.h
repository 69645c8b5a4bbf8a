#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hosts/typed_call.h"

/// Ops and their arguments, as a command line spells them.
namespace opwright::cli {

/// `FILE:NAME` or the name of a library op gives one op, and `FILE` all that it has.
std::vector<Operator> load_ops(const std::string& word);
/// Throws unless that is one op.
Operator load_op(const std::string& word);
/// The same op, whose messages name no folder.
Operator load_op_to_store(const std::string& word);

/// `NAME=VALUE` as its two parts. The name is empty if the word has none.
std::pair<std::string_view, std::string_view> split_name(std::string_view word);

/// The items of `a.npy,float32[2,3]`.
std::vector<std::string> split_list(std::string_view text);

Array parse_tensor(const std::string& text, Needs needs);
Argument parse_argument(const Signature& signature, std::size_t position, std::string_view text,
                        Needs needs);
Arguments parse_arguments(const Signature& signature, std::span<const std::string> words,
                          Needs needs);

/// As `parse_tensor` takes it: `float32[8,?,3]`.
std::string format_type(DType dtype, std::span<const std::int64_t> shape);

}  // namespace opwright::cli
