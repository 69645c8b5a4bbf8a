#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "call/context.h"
#include "elaborate/arguments.h"

namespace opwright {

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

/// The backward pass of one call. It owns what it reads, but for immutable arguments, and keeps the
/// call's context wherever it runs.
class Pullback {
 public:
  struct State;
  explicit Pullback(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  /// Takes one cotangent for each result, of its shape and dtype. An absent one is zero.
  Gradients operator()(std::span<const std::optional<Array>> cotangents) const;

 private:
  std::shared_ptr<const State> state_;
};

/// Where an `Operator` came from.
struct Lineage {
  /// The op's name in its source.
  std::string name;
  /// The argument of each `Operator::adjoint` since.
  std::vector<std::optional<std::vector<int>>> adjoints;
};

/// An op, with the kernels compiled for it so far. Copies share them, and any thread may call it.
/// Every failure is an `Error`.
class Operator {
 public:
  struct State;
  explicit Operator(std::shared_ptr<State> state) : state_(std::move(state)) {}

  const Signature& signature() const;
  const Lineage& lineage() const;
  /// For the core's own use.
  State& state() const { return *state_; }

  /// Compiled code puts the results where `allocate` says, if it is given.
  Results call(const Arguments& arguments, const Context& context = {},
               const Allocate& allocate = {}) const;
  std::size_t result_count(const Arguments& arguments) const;

  std::pair<Results, Pullback> vjp(const Arguments& arguments, const GradientRequest& request,
                                   const Context& context = {}) const;

  /// `tangents` has an entry for each parameter: None, or arrays like the argument's. Gives the
  /// results and their tangents, which are zero for integer and bool results.
  std::pair<Results, Results> jvp(const Arguments& arguments, const Arguments& tangents,
                                  const Context& context = {}) const;

  /// The backward pass as an op of its own, which can be differentiated in turn. It takes this op's
  /// positional parameters, then a list with a cotangent for each float result, then the
  /// attributes. It returns a tuple of the gradients, one for each tensor of `parameters`.
  Operator adjoint(const std::optional<std::vector<int>>& parameters) const;

  /// How the call is compiled; with a request, how its forward and backward passes are.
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
