package org.opwright;

import java.util.Arrays;

/**
 * The results of a call, and its backward half. It keeps what the gradients need, so the call's
 * arguments and results may be closed before it.
 */
public final class Pullback implements AutoCloseable {
  private final Handle handle;
  private final Tensors results;

  Pullback(Handle handle, Tensors results) {
    this.handle = handle;
    this.results = results;
  }

  /** What the op returned. These are closed with the pullback. */
  public Tensors results() {
    return results;
  }

  /**
   * Runs the backward pass, any number of times.
   *
   * @param cotangents one for each result, of its shape; null stands for zeros
   * @return the gradients that {@link Op#vjp} was asked for
   */
  public Gradients apply(Tensor... cotangents) {
    Tape.refuseRecorded(Arrays.asList(cotangents), "a pullback");
    Handle[] handles =
        Arrays.stream(cotangents).map(c -> c == null ? null : c.handle()).toArray(Handle[]::new);
    return new Gradients(Native.pullBack(handle, handles));
  }

  @Override
  public void close() {
    handle.close();
    results.close();
  }

  Handle handle() {
    return handle;
  }
}
