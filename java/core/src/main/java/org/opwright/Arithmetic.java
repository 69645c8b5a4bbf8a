package org.opwright;

import java.util.Map;
import java.util.Objects;

/** The few ops that this package itself needs. */
final class Arithmetic {
  private static final Map<String, Op> OPS =
      Op.parseAll(
          """
          import opwright as ow
          from opwright.lang import DType, Tensor, cast, full

          @ow.op
          def convert(x: Tensor, *, dtype: DType) -> Tensor:
              return cast(x, dtype)

          @ow.op
          def add(a: Tensor, b: Tensor) -> Tensor:
              return a + b

          @ow.op
          def ones_like(x: Tensor) -> Tensor:
              return full(x.shape, 1, x.dtype)
          """,
          "Arithmetic.java");

  private Arithmetic() {}

  static Tensor convert(Tensor x, DType dtype) {
    return OPS.get("convert").with("dtype", Objects.requireNonNull(dtype, "dtype")).call(x);
  }

  static Tensor add(Tensor a, Tensor b) {
    return OPS.get("add").call(a, b);
  }

  static Tensor onesLike(Tensor x) {
    return OPS.get("ones_like").call(x);
  }
}
