#pragma once

#include "cpu/loops/statement.h"

namespace opwright::loops {

/// Builds small kernels that have a size `n`, and the addresses `x` and `y` of floats.
struct SmallKernels {
  Kernel kernel_of(Block body) const {
    Kernel kernel{variable("call"), variable("words")};
    std::int64_t position = 0;
    for (const Expr& name : {n, x, y}) {
      kernel.body.emplace_back(
          Let{name, read(DType::Int64, kernel.words, position++, boolean(true))});
    }
    append(kernel.body, std::move(body));
    kernel.body.emplace_back(Return{kSucceeded});
    return kernel;
  }

  Expr x_at(const Expr& offset, const Expr& predicate = boolean(true)) const {
    return read(DType::Float32, x, offset, predicate);
  }

  Store store(const Expr& offset, const Expr& value, int width = 1) const {
    return {DType::Float32, y, offset, value, boolean(true), Combine::Assign, width};
  }

  Expr n = variable("n");
  Expr x = variable("x");
  Expr y = variable("y");
  Expr i = variable("i");
  Expr j = variable("j");
  Expr lane = variable("lane");
  Expr total = variable("total", DType::Float32);
  Expr value = variable("value", DType::Float32);
};

}  // namespace opwright::loops
