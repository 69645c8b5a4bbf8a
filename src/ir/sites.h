#pragma once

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

/// What hooks want of a program, and the products that they will take over once its derivatives
/// are known. A call of an overridden op needs no entry, as it is an `Extern` from the start.
struct Sites {
  Interest interest;
  /// The op that was called.
  std::string op;
  std::vector<ProductSite> products;
};

/// Whether any product is marked.
inline bool has_sites(const Program& program) {
  return program.sites && !program.sites->products.empty();
}

}  // namespace opwright
