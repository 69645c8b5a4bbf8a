#pragma once

#include <string_view>
#include <vector>

#include "elaborate/arrays.h"

namespace opwright::elaboration {

/// Which axes a reduction removes, and whether they stay with size 1.
struct ReducedAxes {
  std::vector<bool> removed;
  bool keep = false;
};

/// Sum, Product, Max or Min as NumPy has them. The last two split their gradient among ties.
View reduce_array(Builder& builder, const Field& field, Reduction reduction,
                  const ReducedAxes& over);
View mean_of(Builder& builder, const Field& field, const ReducedAxes& over);
/// ArgMax or ArgMin. Over several axes, the position is a row-major one.
View position_of_best(Builder& builder, const Field& field, Reduction reduction,
                      const ReducedAxes& over);

View einsum(Builder& builder, std::string_view specification, const std::vector<Field>& operands);
View matrix_product(Builder& builder, const Field& a, const Field& b);

}  // namespace opwright::elaboration
