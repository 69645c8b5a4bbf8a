package org.opwright;

import java.util.Arrays;
import java.util.Objects;
import java.util.function.BinaryOperator;
import java.util.function.Supplier;

/**
 * Replaces every matrix product of every op, those of convolutions and gradients too.
 *
 * <pre>{@code
 * Tensor y = MatmulHook.of((a, b) -> Ops.matmul(quantise.call(a), quantise.call(b)))
 *     .call(() -> Ops.conv(x, weight));
 * }</pre>
 */
public final class MatmulHook {
  // As in opwright.h.
  private static final int FORWARD_ONLY = 1;
  private static final int ALLOW_UNREPLACED = 2;

  /** What a function threw, on its way through the core to the caller of the op. */
  private static final ThreadLocal<Throwable> THROWN = new ThreadLocal<>();

  private final BinaryOperator<Tensor> function;
  private final Handle op;
  private final int flags;

  private MatmulHook(BinaryOperator<Tensor> function, Handle op, int flags) {
    this.function = function;
    this.op = op;
    this.flags = flags;
  }

  /**
   * The function takes matrices {@code [m, k]} and {@code [k, n]}, and gives {@code [m, n]} of
   * their dtype. It runs in a {@link Scope} of its own on the thread that called the op, and its
   * own products go to the hooks around it, if any. What it throws reaches that caller as it is.
   */
  public static MatmulHook of(BinaryOperator<Tensor> function) {
    return new MatmulHook(Objects.requireNonNull(function, "function"), null, 0);
  }

  /** The same with an op of two matrices, which runs without returning to Java. */
  public static MatmulHook of(Op op) {
    // The core passes such an op nothing but the matrices.
    return op.named().isEmpty() ? new MatmulHook(null, op.handle(), 0) : of(op::call);
  }

  /** The same hook, but it leaves the products of backward passes alone. */
  public MatmulHook forwardOnly() {
    return new MatmulHook(function, op, flags | FORWARD_ONLY);
  }

  /** The same hook, but a product that cannot be replaced is computed as usual, and is no error. */
  public MatmulHook allowUnreplaced() {
    return new MatmulHook(function, op, flags | ALLOW_UNREPLACED);
  }

  /**
   * Runs {@code body}, with the hook in force on this thread. A backward pass has the hook of its
   * forward call, wherever it runs. Hooks nest.
   */
  public <T> T call(Supplier<T> body) {
    Objects.requireNonNull(body, "body");
    @SuppressWarnings("unchecked") // It is what `body` returned.
    T result = (T) Native.withMatmul(op == null ? this : null, op, flags, body);
    return result;
  }

  /** What to throw for a call that a hook ended. */
  static Throwable takeFailure(String message) {
    Throwable thrown = THROWN.get();
    THROWN.remove();
    return thrown != null ? thrown : new RuntimeException(message);
  }

  /** Called from native code, with handles to take over and the address of the product's view. */
  @SuppressWarnings("try")
  private void multiply(long left, long right, long view) {
    THROWN.remove();
    try (Scope scope = new Scope()) {
      Tensor a = new Tensor(left);
      Tensor b = new Tensor(right);
      long[] shape = {a.shape()[0], b.shape()[1]};
      Tensor product = function.apply(a, b);
      if (product == null
          || product.dtype() != a.dtype()
          || !Arrays.equals(product.shape(), shape)) {
        throw new IllegalArgumentException(
            "the matmul hook was given %s and %s, and returned %s in place of %s%s"
                .formatted(a, b, product, a.dtype(), Arrays.toString(shape)));
      }
      Native.writeProduct(product.handle(), view);
    } catch (Throwable thrown) {
      THROWN.set(thrown);
      throw thrown;
    }
  }
}
