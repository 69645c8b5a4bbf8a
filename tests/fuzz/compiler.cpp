/// The whole compiler. An input is the body of an op, whose kernel and gradients run on tensors
/// that end at a guard page, and which is then lowered to StableHLO.

#include <algorithm>

#include "harness.h"
#include "hosts/bound_op.h"
#include "hosts/stablehlo.h"
#include "runtime/guarded.h"
#include "support/error.h"

namespace opwright::fuzz {
namespace {

constexpr std::string_view kHeader =
    "import math\nimport opwright as ow\nfrom opwright.lang import *\n@ow.op\n"
    "def f(x: Tensor, w: Tensor, ids: Tensor, n: int):\n ";
/// Larger results would only fill the memory.
constexpr std::int64_t kMostBytes = 1 << 20;

std::string text_of(std::string_view body) {
  std::string text(kHeader);
  for (const char c : body) text += c == '\n' ? std::string("\n ") : std::string(1, c);
  return text;
}

template <typename T>
Array counting(DType dtype, std::vector<std::int64_t> shape, T start) {
  const std::int64_t count = dense_bytes(dtype, shape) / bytes_of(dtype);
  const auto memory = std::make_shared<runtime::Guarded<T>>(count);
  for (std::int64_t i = 0; i < count; ++i) (*memory)[i] = start + static_cast<T>(i * 3 % 5);
  return dense_array({memory, memory->data()}, dtype, std::move(shape));
}

void differentiate(const Operator& op, const Arguments& arguments) {
  const auto [results, pullback] = op.vjp(arguments, {});
  std::vector<std::optional<Array>> cotangents;
  for (const Array& result : results.arrays)
    cotangents.push_back(is_float(result.dtype) ? std::optional(result) : std::nullopt);
  pullback(cotangents);
}

}  // namespace

void try_input(std::string_view input) {
  static const Array x = counting(DType::Float32, {9, 19}, -1.5F);
  static const Array w = counting(DType::Float32, {19}, 0.0F);
  static const Array ids = counting(DType::Int32, {9}, 0);
  const Arguments arguments = {x, w, ids, Attribute{std::int64_t{5}}};
  const std::vector<TensorType> types = {{x.dtype, x.shape},
                                         {w.dtype, w.shape},
                                         {ids.dtype, ids.shape},
                                         {DType::Int64, {}, Scalar{.integer = 5}}};
  succeeds([&] {
    const std::vector<Operator> ops = parse_operators({.text = text_of(input)});
    if (ops.size() != 1 || ops[0].signature().parameters.size() != arguments.size()) return;
    const BoundOp bound = BoundOp::bind(ops[0], {{"x"}, {"w"}, {"ids"}, {"n"}});
    const std::vector<TensorType> promised = bound.result_types(types).types;
    const auto is_large = [](const TensorType& type) {
      return dense_bytes(type.dtype, type.shape) > kMostBytes;
    };
    if (std::ranges::any_of(promised, is_large)) return;

    const std::vector<Array> results = ops[0].call(arguments).arrays;
    const auto keeps = [](const Array& result, const TensorType& type) {
      return result.dtype == type.dtype && result.shape == type.shape;
    };
    expect(std::ranges::equal(results, promised, keeps),
           "the results are not of the types promised");
    differentiate(ops[0], arguments);
    to_stablehlo(bound, types);
  });
}

}  // namespace opwright::fuzz
