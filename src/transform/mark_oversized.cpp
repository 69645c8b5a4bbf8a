#include "transform/mark_oversized.h"

#include <algorithm>

#include "analysis/growth.h"

namespace opwright {
namespace {

/// So many times the elements of the inputs and the results are worth saving.
constexpr double kMostSaved = 2;

Expr count_of(const Tensor& tensor) {
  Expr count = real(1.0);
  for (const Expr& size : tensor.shape) count = count * real(size);
  return count;
}

}  // namespace

Program mark_oversized(Program program, Specialisation& sizes) {
  Expr given = real(0.0);
  for (const std::vector<TensorId>* tensors : {&program.inputs, &program.results}) {
    for (const TensorId tensor : *tensors) {
      if (!is_sized_by_data(program.tensors[tensor]))
        given = given + count_of(program.tensors[tensor]);
    }
  }
  for (const Compute& stage : computes_of(program)) {
    Tensor& tensor = program.tensors[stage.result];
    const auto takes_whole = [&](const Stage& reader) {
      return (std::holds_alternative<Scan>(reader) || std::holds_alternative<Extern>(reader)) &&
             contains(tensors_read(program, reader), stage.result);
    };
    tensor.is_oversized = outgrows(program, tensor.shape) && is_all_pairs(stage) &&
                          sizes.knows(count_of(tensor)) &&
                          std::ranges::none_of(program.stages, takes_whole) &&
                          !sizes.may_assume(le(count_of(tensor), real(kMostSaved) * given));
  }
  return program;
}

}  // namespace opwright
