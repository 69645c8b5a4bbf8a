#pragma once

#include <memory>
#include <span>
#include <vector>

#include "call/derivations.h"
#include "call/variant.h"

namespace opwright {

/// What a variant keeps for its calls: each is an `Executable`, unless it says otherwise.
enum class Purpose : std::uint8_t {
  Primal,
  Tangent,
  /// A `ReverseMode`.
  Reverse,
  Forward,
  Gather,
  Backward,
  /// The layout of a host's stash.
  Stash,
  /// Comes before another key, and names the `gpu::Planner` of that program.
  Gpu,
};

/// A call's arguments, and the variant that serves them. The operator must outlive it.
struct DispatchedCall {
  const Signature& signature;
  Context context;
  Invocation invocation;
  std::shared_ptr<const Dispatch> dispatch;

  DispatchedCall(const Operator& op, const Arguments& arguments, Context given)
      : signature(op.signature()),
        context(std::move(given)),
        invocation(signature, arguments, context.hooks),
        dispatch(op.state().find(arguments, invocation)) {}

  Variant& variant() const { return *dispatch->variant; }
  /// What the engine starts from.
  const Program& program() const { return variant().program(context.engine, context.device); }
  /// As `choose_operands`.
  std::vector<int> operands_of(const std::optional<std::vector<int>>& parameters) const {
    return choose_operands(signature, program(), variant().operands(), parameters);
  }

  /// The start of a key of the variant's.
  Words key(Purpose purpose) const {
    return {static_cast<std::int64_t>(purpose), static_cast<std::int64_t>(context.engine),
            static_cast<std::int64_t>(context.device)};
  }
  /// The executable that `key` names, made from the program that `derive` gives the first time.
  template <typename Derive>
  const Executable& executable(const Words& key, const Derive& derive) const {
    return variant().memoise(key, [&] { return Executable(derive(), context.engine); });
  }

  /// Runs the op itself.
  Results run(const Allocate& allocate = {}) const;
  /// Gives the results and then their tangents, for a tangent of each of `step.operands`.
  Results run_tangent(const Derivation& step, std::span<const Array> tangents) const;

  /// Checks that a tangent or a cotangent is a float array of the right shape.
  Input accept_seed(const Array& seed, std::span<const std::int64_t> shape,
                    std::string_view what) const;
};

/// Appends a list to a key, so that it cannot be taken for another.
void append_list(Words& key, const auto& list) {
  key.push_back(std::ssize(list));
  append(key, list);
}

}  // namespace opwright
