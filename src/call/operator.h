#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "elaborate/signature.h"
#include "hosts/description.h"
#include "support/array.h"

namespace opwright {

/// What a call passes for a parameter. A run-time scalar is an int or float `Attribute`, and an
/// absent tensor is the `Attribute` None.
using Argument = std::variant<Attribute, Array, std::vector<Array>>;

/// One for each of the signature's parameters, with defaults filled in.
using Arguments = std::vector<Argument>;

enum class Engine : std::uint8_t {
  Compiled,
  /// Interprets the program as it was elaborated and differentiated.
  Interpreter,
  /// Interprets the program after every stage-level pass.
  TransformedInterpreter,
};

struct Results {
  /// Row-major, and owned.
  std::vector<Array> arrays;
  bool is_tuple = false;
  /// Float operations, where an interpreter counted them.
  std::int64_t arithmetic = 0;
};

/// Gives row-major memory for a result, aligned for its dtype. It may throw.
using Allocate = std::function<void*(int index, DType dtype, std::span<const std::int64_t> shape)>;

/// Which gradients to compute, by index of parameter.
struct GradientRequest {
  /// Unset means all that were given float tensors.
  std::optional<std::vector<int>> parameters;
  /// Those of them to return as rows and values.
  std::vector<int> sparse;
};

struct Gradient {
  int parameter = 0;
  /// One array, or one for each tensor of a list.
  std::vector<Array> values;
  /// For a sparse gradient, the rows that `values` holds: int64, distinct and ascending.
  std::optional<Array> rows;
};

struct Gradients {
  std::vector<Gradient> gradients;
  std::int64_t arithmetic = 0;
};

/// The backward half of one call. It owns what it reads, but for immutable arguments.
class Pullback {
 public:
  struct State;
  explicit Pullback(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  /// Takes one cotangent for each result, of its shape and dtype. An absent one is zero.
  Gradients operator()(std::span<const std::optional<Array>> cotangents) const;

 private:
  std::shared_ptr<const State> state_;
};

/// An op, with the kernels compiled for it so far. Copies share them, and any thread may call it.
/// Every failure is an `Error`.
class Operator {
 public:
  struct State;
  explicit Operator(std::shared_ptr<State> state) : state_(std::move(state)) {}

  const Signature& signature() const;
  const Lineage& lineage() const;
  /// For the driver's own use.
  State& state() const { return *state_; }

  Results call(const Arguments& arguments, Engine engine = Engine::Compiled) const;
  /// The same, in the caller's memory.
  void call(const Arguments& arguments, const Allocate& allocate) const;
  std::size_t result_count(const Arguments& arguments) const;

  std::pair<Results, Pullback> vjp(const Arguments& arguments, const GradientRequest& request,
                                   Engine engine = Engine::Compiled) const;

  /// `tangents` has an entry for each parameter: None, or arrays like the argument's. Gives the
  /// results and their tangents, which are zero for integer and bool results.
  std::pair<Results, Results> jvp(const Arguments& arguments, const Arguments& tangents,
                                  Engine engine = Engine::Compiled) const;

  /// The backward pass as an op of its own, which can be differentiated in turn. It takes this op's
  /// positional parameters, then a list with a cotangent for each float result, then the
  /// attributes. It returns a tuple of the gradients, one for each tensor of `parameters`.
  Operator adjoint(const std::optional<std::vector<int>>& parameters) const;

  /// How the call is compiled; with a request, how its forward and backward halves are.
  std::string explain(const Arguments& arguments,
                      const std::optional<GradientRequest>& request) const;

 private:
  std::shared_ptr<State> state_;
};

/// The ops of a module's text, in order.
std::vector<Operator> parse_operators(Source source);

/// How many kernels this process has compiled.
std::int64_t compilation_count();

}  // namespace opwright
