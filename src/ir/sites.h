#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// What the hooks of a call want to take over. It decides the kernels, as the functions do not.
struct Interest {
  bool products = false;
  /// Whether the products of derivatives too.
  bool derivatives = false;
  /// Ops, by their identities. Ascending.
  std::vector<Fingerprint> ops;

  bool is_empty() const { return !products && ops.empty(); }
};

/// A matrix product of the source. It has a stage of its own:
///
///     if marker:
///       result[batch, rows, columns] += left[batch, rows, inner] * right[batch, inner, columns]
///
/// `marker` is a tensor of rank 0 that is true. Differentiation and batching keep a stage's guard,
/// so the stages that read a marker are the product and the products of its derivatives.
struct ProductSite {
  TensorId marker = -1;
  TensorId left = -1;
  TensorId right = -1;
  TensorId result = -1;
  /// Why the sum cannot be put in that form, if so. It then stays where it is, under the marker.
  std::string obstacle;
  Span span;
};

struct CallForm;

/// A call of an op that a hook may take over. Every tensor here has a leading axis for each loop
/// around the call. The stages of `results` copy what the op's own text computes; one that has no
/// stage is not wanted.
struct CallSite {
  Fingerprint op;
  std::shared_ptr<const CallForm> form;
  /// Whether the call is made. Its shape is that of the leading axes.
  TensorId reached = -1;
  std::vector<TensorId> arguments;
  std::vector<TensorId> results;
  Span span;

  /// The arguments, and `reached`.
  std::vector<TensorId> operands() const;
};

/// The places of a program where hooks apply.
struct Sites {
  Interest interest;
  /// The op that was called.
  std::string op;
  std::vector<ProductSite> products;
  std::vector<CallSite> calls;
};

/// Whether a hook applies anywhere in the program.
inline bool has_sites(const Program& program) {
  return program.sites && !(program.sites->products.empty() && program.sites->calls.empty());
}

/// What a hook reads if it computes `tensor`, which is nothing unless that is a call's result.
std::vector<TensorId> hook_operands(const Program& program, TensorId tensor);

/// Lists the calls among some copied stages as calls of their own. `copies` is by original.
void copy_calls(Program& program, const std::map<TensorId, TensorId>& copies);

}  // namespace opwright
