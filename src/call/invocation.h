#pragma once

#include <bit>
#include <cstdint>
#include <string_view>
#include <vector>

#include "call/operator.h"
#include "elaborate/elaborate.h"

namespace opwright {

using Words = std::vector<std::int64_t>;

/// The bits of a symbol's value. The member that its type does not use is zero.
inline std::int64_t word_of(const Scalar& symbol) {
  return symbol.integer | std::bit_cast<std::int64_t>(symbol.real);
}

/// Whether a parameter of this kind takes the argument, and the words for what it does take.
bool takes(ParameterKind kind, const Argument& argument);
std::string_view what_it_takes(ParameterKind kind);

/// The kind that a parameter has in a call with this argument. It is never `Any`.
ParameterKind kind_for(ParameterKind declared, const Argument& argument);

inline bool is_scalar(ParameterKind kind) {
  return kind == ParameterKind::Int || kind == ParameterKind::Float;
}
inline DType dtype_of_scalar(ParameterKind kind) {
  return kind == ParameterKind::Int ? DType::Int64 : DType::Float64;
}
/// The value of a run-time scalar, from an argument that it takes.
Scalar scalar_of(ParameterKind kind, const Argument& argument);

/// The tensors that an argument holds: one, a list, or none.
std::span<const Array> arrays_of(const Argument& argument);

/// An array in a form that kernels take: dense in some order of its axes, but for broadcast ones.
struct Input {
  Array array;
  /// As `Tensor::layout`.
  std::vector<int> layout;

  /// Copies only if the array has no such form.
  explicit Input(const Array& given);
  /// Appends what a kernel is specialised on: the dtype, the rank and the layout.
  void describe(Words& key) const;
  /// Declares an input of this form.
  TensorId declare(Program& program, std::string name, Exprs shape) const;
};

/// A call's arguments, checked against the signature and split into what selects a kernel and what
/// is passed to it.
struct Invocation {
  /// Attributes, dtypes, ranks and layouts, and what the hooks take over.
  Words key;
  /// Each input's sizes and each run-time scalar, in the order of the parameters.
  std::vector<Scalar> symbols;
  std::vector<Input> inputs;
  /// Null if the call has no hooks.
  const Interest* interest = nullptr;

  /// `hooks` must outlive it.
  Invocation(const Signature& signature, const Arguments& arguments, const Hooks& hooks = {});
  std::vector<const Array*> arrays() const;
};

/// A program with the call's symbols and inputs and nothing else, and what stands for each
/// parameter.
struct Header {
  Program program;
  std::vector<Binding> bindings;
};

Header declare_call(const Signature& signature, const Arguments& arguments,
                    const Invocation& invocation);

/// A tensor or a run-time scalar of a call. They are numbered in the order of the parameters, with
/// lists spread out and absent tensors left out.
struct CallOperand {
  int parameter = 0;
  /// A tensor's position among the program's inputs.
  std::size_t input = 0;
  /// Set only for a scalar.
  Expr scalar;
};

std::vector<CallOperand> operands_of(const Header& header);

}  // namespace opwright
