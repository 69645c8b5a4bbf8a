#pragma once

#include "portable/nest.h"

/// The axes of an access that slices cannot serve. XLA takes an index for each. Other hosts see
/// those axes as one, and take the number of a row, which is always in range.
namespace opwright::portable {

/// The elements of `source`, in the shape of the access. `within` says where the indices are in
/// range. Elsewhere the elements are zeros, if this sets it to true, and else arbitrary.
Value gathered(Nest& nest, const Value& source, const Access& access, Expr& within);

/// Where an access with no index variables starts on each axis.
Values starts_of(Nest& nest, const Access& access, std::size_t rank);
/// For XLA: one place, which is clamped, along the `indexed` axes, and all of the others.
Value sliced_at(Builder& builder, const Value& source, const Axes& indexed, Values starts);

/// `target`, with `part` combined into the elements that are in range; or assigned to one.
///
/// Hosts add a scatter's terms one by one, so the error of an element grows with their number. No
/// element is given more than 256 in a row in float32.
Value scattered(Nest& nest, const Value& target, const Access& access,
                std::optional<Reduction> reduction, const Value& part);

/// Whether more than 256 of `rows` name the same one below `count`. None is above `count`.
Value has_long_run(Builder& builder, const Value& rows, const Expr& count);

}  // namespace opwright::portable
