#pragma once

#include <cstdint>
#include <string_view>

namespace opwright::portable {

/// A fixed set of kernels, which lacks some of the simple primitives: see `portable/legalise.h`.
enum class Library : std::uint8_t { Any, TensorFlow, Onnx, LiteRt };

/// What the host of a graph can do. The defaults ask the least of it.
struct Target {
  /// A compiler that fuses ops and rewrites their arithmetic. It takes the general primitives, with
  /// barriers against those rewrites. Any other host takes the simple ones (`portable/graph.h`).
  bool is_xla = false;
  /// If not, float32 stands in wherever no operand or result is float64.
  bool has_float64 = true;
  /// If not, the graph has no Branch, and a Loop only for a scan. It takes the forms that serve
  /// ordinary data, and says whether they may not have: see `Graph::has_doubt`.
  bool has_control_flow = true;
  /// If positive, the length of a tensor that a scan needs and that has no bound. The host asks
  /// again with a greater one if that does not serve: see `Graph::may_overflow`.
  std::int64_t capacity = 0;
  /// Whether a failed check fills the results. A host that raises need not pay for that.
  bool fills = true;
  /// Whether maxima and minima propagate NaN, and a sort puts it above every number.
  bool keeps_nan = false;
  /// Erf and Lgamma.
  bool has_special_functions = false;
  /// The host knows run-time floats as numbers, so what depends on them alone is a Constant.
  bool knows_scalars = false;
  /// The fused primitives of `portable/graph.h`, but for the sparse ones.
  bool has_fused_ops = false;
  /// SparseProduct and SampledProduct.
  bool has_sparse_products = false;
  Library library = Library::Any;
  /// The version of ONNX's operators.
  int opset = 0;

  /// What errors call the outcome.
  std::string_view name() const {
    if (library == Library::Onnx) return "ONNX";
    if (library == Library::LiteRt) return "LiteRT";
    return is_xla ? "StableHLO" : "whole-tensor ops";
  }
};

}  // namespace opwright::portable
