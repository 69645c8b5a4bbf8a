package org.opwright.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.opwright.tests.Checks.assertHolds;
import static org.opwright.tests.Checks.assertRefused;
import static org.opwright.tests.Checks.matrix;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;
import org.opwright.MatmulHook;
import org.opwright.Op;
import org.opwright.Pullback;
import org.opwright.Tensor;
import org.opwright.Wrt;
import org.opwright.ops.Ops;

class MatmulHookTest {
  private static final Op SCALED =
      Checks.op("def scaled(a: Tensor, b: Tensor, *, by: int = 2):\n    return (a @ b) * by");
  private static final MatmulHook DOUBLING = MatmulHook.of(SCALED::call);

  private final Tensor a = matrix(2, 1, 2, 3, 4);
  private final Tensor b = matrix(2, 1, 0, 10, 1);

  private Tensor product() {
    return Ops.matmul(a, b);
  }

  @Test
  void aFunctionComputesAConvolution() {
    AtomicLong multiplyAdds = new AtomicLong();
    MatmulHook counting =
        MatmulHook.of(
            (left, right) -> {
              multiplyAdds.addAndGet(left.size() * right.shape()[1]);
              return Ops.matmul(left, right);
            });
    float[] ramp = new float[60];
    for (int i = 0; i < ramp.length; i++) {
      ramp[i] = i % 7;
    }
    Tensor x = Tensor.of(ramp, 2, 10, 3);
    Tensor weight = Tensor.of(ramp, 4, 3, 5);
    Checks.assertSameBits(
        List.of(Ops.conv(x, weight)), List.of(counting.call(() -> Ops.conv(x, weight))));
    assertEquals(2 * 7 * 4 * 3 * 5, multiplyAdds.get());
  }

  @Test
  void anOpCanBeTheHook() {
    assertHolds(MatmulHook.of(SCALED).call(this::product), 42, 4, 86, 8);
    assertHolds(MatmulHook.of(SCALED.with("by", -1)).call(this::product), -21, -2, -43, -4);
  }

  @Test
  void theBackwardPassHasTheHookOfItsCall() {
    Op matmul = Op.library("matmul");
    Tensor identity = matrix(2, 1, 0, 0, 1);
    Pullback hooked = DOUBLING.call(() -> matmul.vjp(Wrt.of("b"), a, b));
    assertHolds(
        CompletableFuture.supplyAsync(() -> hooked.apply(identity)).join().get("b"), 2, 6, 4, 8);
    Pullback ideal = DOUBLING.forwardOnly().call(() -> matmul.vjp(Wrt.of("b"), a, b));
    assertHolds(ideal.results().get(0), 42, 4, 86, 8);
    assertHolds(ideal.apply(identity).get("b"), 1, 3, 2, 4);
  }

  @Test
  void hooksNestAndStayOnTheirThread() {
    MatmulHook negating = MatmulHook.of(SCALED.with("by", -1));
    List<Tensor> seen =
        negating.call(
            () ->
                List.of(
                    DOUBLING.call(this::product),
                    product(),
                    CompletableFuture.supplyAsync(this::product).join()));
    assertHolds(seen.get(0), -42, -4, -86, -8);
    assertHolds(seen.get(1), -21, -2, -43, -4);
    assertHolds(seen.get(2), 21, 2, 43, 4);
  }

  @Test
  void aFailureReachesTheCallerAndEndsTheHook() {
    RuntimeException thrown = new UnsupportedOperationException();
    MatmulHook throwing =
        MatmulHook.of(
            (left, right) -> {
              throw thrown;
            });
    assertSame(thrown, assertThrows(RuntimeException.class, () -> throwing.call(this::product)));
    assertRefused(
        "returned float32[1, 1] in place of float32[2, 2]",
        () -> MatmulHook.of((left, right) -> matrix(1, 0)).call(this::product));
    assertRefused("returned null", () -> MatmulHook.of((left, right) -> null).call(this::product));
    assertHolds(product(), 21, 2, 43, 4);
  }
}
