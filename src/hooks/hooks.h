#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "elaborate/arguments.h"
#include "hooks/report.h"
#include "support/error.h"
#include "support/fingerprint.h"

namespace opwright {

class Hooks;
struct Interest;

/// Sets `c` to its product of `a` and `b`. All three are matrices of one dtype, float32 or float64,
/// with no size of 0. `a` and `b` have any strides, and `c` is row-major.
using Multiply = std::function<void(const Array& a, const Array& b, const Array& c)>;

/// The least and the greatest of some finite values. Both are 0 if there are none.
struct ValueRange {
  double least = 0;
  double greatest = 0;
};

/// The whole product, of which a hook's function is given one block of one entry of the batch.
struct ProductCall {
  Report::Product product;
  /// Of a whole operand. The first request costs a pass over it. Not for two threads at once.
  std::function<ValueRange(MatrixSide)> range_of;
  /// What the ops that the function calls are to obey.
  const Hooks* others = nullptr;
};

/// A `Multiply`, as a hook's function.
using MatmulReplacement =
    std::function<void(const Array& a, const Array& b, const Array& c, const ProductCall& call)>;

/// A `Multiply` in C: `a` is `m` by `k`, `b` is `k` by `n` and `c` is `m` by `n`, all dense and
/// row-major, of floats with `bits` bits (32 or 64). Any result but 0 is a failure.
using MatmulFunction = int (*)(void* context, std::int32_t bits, std::int64_t m, std::int64_t k,
                               std::int64_t n, const void* a, const void* b, void* c);

Multiply multiply_by(MatmulFunction function, void* context);

/// The error for a product that cannot be replaced.
class UnreplacedProduct : public Error {
 public:
  UnreplacedProduct(const std::string& cause, const Span& span)
      : Error(ErrorKind::Value, cause, span) {}
};

/// Replaces every matrix product.
struct MatmulHook {
  MatmulReplacement multiply;
  /// Whether the products of derivatives stay ideal.
  bool forward_only = false;
  /// The ops that may hold a product which cannot be replaced. "*" stands for all.
  std::vector<std::string> allowed;
  /// May be null.
  std::shared_ptr<Report> report;
  /// For a caller that maps a framework's op to one of ours: that op's name, which stands for ours
  /// in the report, and whether it is part of the framework's backward pass.
  std::string label;
  bool is_backward = false;
  /// Also the path of its layer, and which factor of our op's product is a weight.
  std::string layer;
  std::optional<MatrixSide> weight;

  /// Throws for a product of `op` that cannot be replaced, or reports it if that is allowed.
  void miss(const std::string& op, const std::string& reason, const Span& span = {}) const;
};

/// Takes over a whole op.
struct OverrideHook {
  /// As `identity_of` gives it.
  Fingerprint op;
  /// Gives the op's results, or nothing to decline. The ops that it calls are to obey `others`.
  std::function<std::optional<std::vector<Array>>(const Arguments& arguments, const Hooks& others)>
      compute;
};

using Hook = std::variant<MatmulHook, OverrideHook>;

/// An immutable stack of hooks, which threads may share. The default one is empty.
class Hooks {
 public:
  Hooks() = default;

  /// These hooks, with one more inside them.
  Hooks with(Hook hook) const;
  /// These hooks, with those of `inner` that they lack inside them.
  Hooks with(const Hooks& inner) const;
  /// What is in force while the function of one of the hooks runs: all the others.
  Hooks without(const Hook& hook) const;

  /// Whether there are any.
  explicit operator bool() const { return state_ != nullptr; }
  /// Innermost first.
  const std::vector<std::shared_ptr<const Hook>>& all() const;
  /// The one that gets the products. There must be one.
  const Hook& innermost_matmul() const;
  const Interest& interest() const;
  /// Tells the reports that an op was called or traced under these hooks.
  void note_call() const;
  /// Whether each of `others` is among these.
  bool includes(const Hooks& others) const;

  /// A name that a framework's graph can hold. It is empty for no hooks, and otherwise means
  /// nothing to another process.
  const std::string& token() const;
  /// Throws a value error if no such hooks are alive.
  static Hooks named(std::string_view token);

  struct State;

 private:
  explicit Hooks(std::vector<std::shared_ptr<const Hook>> hooks);

  std::shared_ptr<const State> state_;
};

}  // namespace opwright
