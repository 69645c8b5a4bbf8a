#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <iostream>
#include <map>

#include "call/binding.h"
#include "call/invocation.h"
#include "cli/files.h"
#include "cli/npy.h"
#include "cli/subcommands.h"
#include "cli/words.h"
#include "support/error.h"

namespace opwright::cli {
namespace {

constexpr std::int64_t kMostPrinted = 32;

/// The files for each parameter's gradient, in the order of the parameters.
using GradientFiles = std::map<int, std::vector<std::string>>;

void check_count(std::string_view option, std::size_t given, const Signature& signature,
                 std::size_t results) {
  if (given == 0 || given == results) return;
  throw Error(
      ErrorKind::Value,
      fmt::format("`{}` has {} result{}, so give {} for each; there {} {}", signature.name, results,
                  results == 1 ? "" : "s", option, given == 1 ? "is" : "are", given));
}

GradientFiles gradient_files(const Signature& signature, const Arguments& arguments,
                             const std::vector<std::string>& words) {
  GradientFiles files;
  for (const std::string& word : words) {
    const auto [name, text] = split_name(word);
    if (name.empty()) {
      throw Error(ErrorKind::Value, fmt::format("--gradient takes NAME=FILE, not {}", word));
    }
    const int parameter = parameter_named(signature, name);
    const bool is_list = signature.parameters[parameter].kind == ParameterKind::TensorList;
    std::vector<std::string> paths = is_list ? split_list(text) : std::vector{std::string(text)};
    const std::size_t tensors = arrays_of(arguments[parameter]).size();
    if (is_list && paths.size() != tensors) {
      throw Error(ErrorKind::Value,
                  fmt::format("`{}` holds {} tensors, so its gradient needs as many files, not {}",
                              name, tensors, paths.size()));
    }
    if (!files.try_emplace(parameter, std::move(paths)).second) {
      throw Error(ErrorKind::Value, fmt::format("the gradient of `{}` is asked for twice", name));
    }
  }
  return files;
}

Array ones_like(const Array& result) {
  const auto one = std::make_shared<double>();
  write_element(one.get(), result.dtype, {.integer = 1, .real = 1});
  return {one.get(), result.dtype, result.shape, std::vector<std::int64_t>(result.shape.size()),
          one};
}

/// The results, and after them the gradients.
std::pair<std::vector<Array>, std::vector<Array>> differentiate(
    const Operator& op, const Arguments& arguments, const GradientFiles& files,
    const std::vector<std::string>& cotangent_files) {
  std::vector<std::optional<Array>> cotangents;
  for (const std::string& path : cotangent_files) {
    cotangents.emplace_back();
    if (path != "None") cotangents.back() = parse_tensor(path, Needs::Elements);
  }
  std::vector<int> parameters;
  for (const auto& [parameter, paths] : files) parameters.push_back(parameter);
  auto [results, pullback] = op.vjp(arguments, {.parameters = parameters});
  if (cotangents.empty()) {
    for (const Array& result : results.arrays) cotangents.emplace_back(ones_like(result));
  }
  std::vector<Array> gradients;
  for (const Gradient& gradient : pullback(cotangents).gradients) {
    append(gradients, gradient.values);
  }
  return {std::move(results.arrays), std::move(gradients)};
}

std::string format_element(const std::byte* address, DType dtype) {
  const Scalar value = read_element(address, dtype);
  if (dtype == DType::Bool) return value.integer != 0 ? "True" : "False";
  if (is_integer(dtype)) return std::to_string(value.integer);
  return dtype == DType::Float64 ? fmt::format("{}", value.real)
                                 : fmt::format("{}", static_cast<float>(value.real));
}

void print(const Array& array) {
  const int width = bytes_of(array.dtype);
  const std::int64_t count = dense_bytes(array.dtype, array.shape) / width;
  std::cout << format_type(array.dtype, array.shape);
  for (std::int64_t i = 0; i < std::min(count, kMostPrinted); ++i) {
    std::cout << ' '
              << format_element(static_cast<std::byte*>(array.data) + (i * width), array.dtype);
  }
  std::cout << (count > kMostPrinted ? " ...\n" : "\n");
}

}  // namespace

void run(const Options& options) {
  const Operator op = load_op(options.op);
  const Signature& signature = op.signature();
  const Arguments arguments = parse_arguments(signature, options.arguments, Needs::Elements);
  const std::size_t result_count = op.result_count(arguments);
  check_count("one --output", options.outputs.size(), signature, result_count);
  check_count("one --cotangent", options.cotangents.size(), signature, result_count);
  const GradientFiles files = gradient_files(signature, arguments, options.gradients);
  std::vector<std::string> paths = options.outputs;
  for (const auto& [parameter, some] : files) append(paths, some);
  Outputs outputs(paths);

  auto [arrays, gradients] = files.empty()
                                 ? std::pair(op.call(arguments).arrays, std::vector<Array>())
                                 : differentiate(op, arguments, files, options.cotangents);
  if (paths.empty()) std::ranges::for_each(arrays, print);
  arrays.resize(options.outputs.size());
  append(arrays, gradients);
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const Array& array = arrays[i];
    const std::string_view elements(static_cast<const char*>(array.data),
                                    dense_bytes(array.dtype, array.shape));
    outputs.write(i, {npy_header(array.dtype, array.shape), elements});
  }
  outputs.commit();
}

}  // namespace opwright::cli
