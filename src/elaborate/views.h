#pragma once

#include <algorithm>
#include <string>
#include <variant>
#include <vector>

#include "elaborate/arrays.h"

namespace opwright::elaboration {

/// A part that is left out is an empty Expr.
struct Slice {
  Expr start;
  Expr stop;
  Expr step;
  bool operator==(const Slice&) const = default;
};

/// The positions `start + step * k` for k in [0, count).
struct Progression {
  Expr start;
  Expr step;
  Expr count;
  bool operator==(const Progression&) const = default;
};

/// What a slice takes from `size` elements, by Python's rules.
Progression resolve_slice(Builder& builder, const Slice& slice, const Expr& size);

struct NewAxis {};
struct OtherAxes {};
/// A Field is an array of indices.
using IndexItem = std::variant<Number, Slice, Field, NewAxis, OtherAxes>;

template <typename Kind>
std::size_t count_of(const std::vector<IndexItem>& items) {
  return std::ranges::count_if(items,
                               [](const auto& i) { return std::holds_alternative<Kind>(i); });
}

/// `view[items]`, with its checks. `name` is for their messages.
View subscript(Builder& builder, const View& view, const std::vector<IndexItem>& items,
               const std::string& name);
/// `view.get(index, fill)`.
Number element_or(Builder& builder, const View& view, const Exprs& index, const Number& fill);
Field take_along_axis(Builder& builder, const View& view, const Field& indices, std::size_t along);

View transposed(const View& view, const std::vector<std::size_t>& order);
/// A size of -1 stands for what the others leave.
View reshaped(Builder& builder, const View& view, Exprs shape);
/// Whether a condition on sizes holds. The program then serves only calls that answer the same.
bool is_surely(Builder& builder, const Expr& condition);
void check_sizes(Builder& builder, const Exprs& shape);

/// The shape that NumPy's broadcasting gives. It may ask which sizes are 1.
Exprs broadcast_shape(Builder& builder, const Exprs& a, const Exprs& b);
/// The index into an array of shape `from` that an array of shape `to` reads, or a run-time error.
Exprs broadcast_index(Builder& builder, const Exprs& from, const Exprs& to);
Number broadcast_element(Builder& builder, const Field& field, const Exprs& to);

}  // namespace opwright::elaboration
