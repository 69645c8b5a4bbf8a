package org.opwright;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * Differentiates a chain of calls.
 *
 * <pre>{@code
 * try (Tape tape = new Tape()) {
 *   Tensor w = tape.watch(weights);
 *   Tensor loss = Ops.sparseSoftmaxCrossEntropyWithLogits(labels, Ops.matmul(x, w));
 *   Tensor gradient = tape.gradients(loss).get(0);
 * }
 * }</pre>
 *
 * <p>A call is recorded, on any thread, if it takes what {@link #watch} returned or a result of a
 * recorded call. Recording ends at the first request for gradients. Gradients are first order; for
 * more, record a call of an {@linkplain Op#adjoint adjoint}.
 */
public final class Tape implements AutoCloseable {
  /** Marks a tensor that depends on a watched one. Traces are compared by identity. */
  static final class Trace {
    private final Tape tape;

    private Trace(Tape tape) {
      this.tape = tape;
    }
  }

  /** One call. An argument or result that the tape does not follow has null for its trace. */
  private record Step(Pullback pullback, Map<String, List<Trace>> arguments, List<Trace> results) {}

  private final List<Tensor> watched = new ArrayList<>();
  private final List<Step> steps = new ArrayList<>();
  private volatile boolean isRecording = true;
  private boolean closed;

  /** Starts an empty tape. */
  public Tape() {}

  /**
   * Gives a stand-in for a float tensor, to compute with. Calls that take the tensor itself are not
   * recorded, so other threads and tapes may go on using it. The two share their memory, and
   * closing one closes both.
   */
  public synchronized Tensor watch(Tensor tensor) {
    if (!isRecording) {
      throw new IllegalStateException("the tape has stopped recording; start another");
    }
    if (!tensor.dtype().isFloat()) {
      throw new IllegalArgumentException("a tensor " + tensor + " has no gradient: only floats do");
    }
    refuseRecorded(List.of(tensor), "watch");
    Tensor standIn = new Tensor(tensor);
    standIn.setTrace(new Trace(this));
    watched.add(standIn);
    return standIn;
  }

  /** Does the same for several tensors. */
  public List<Tensor> watch(List<Tensor> tensors) {
    return tensors.stream().map(this::watch).toList();
  }

  /** The gradient of the sum of {@code target} by each watched tensor, in the order of watching. */
  public synchronized Tensors gradients(Tensor target) {
    stopAt(target);
    try (Tensor ones = Arithmetic.onesLike(target)) {
      return gradients(target, ones);
    }
  }

  /**
   * The gradient of the sum of {@code target * cotangent} by each watched tensor. It is zero for
   * one that the target does not depend on.
   */
  public synchronized Tensors gradients(Tensor target, Tensor cotangent) {
    stopAt(target);
    if (cotangent.dtype() != target.dtype() || !Arrays.equals(cotangent.shape(), target.shape())) {
      throw new IllegalArgumentException(
          "the cotangent is %s, but the target is %s".formatted(cotangent, target));
    }
    try (Scope scope = new Scope()) {
      Map<Trace, Tensor> totals = new HashMap<>();
      // A copy, since totals are closed as they are used up, or handed out.
      totals.put(target.trace(), cotangent.cast(target.dtype()));
      for (int i = steps.size() - 1; i >= 0; i--) {
        pullBack(steps.get(i), totals);
      }
      List<Tensor> gradients = new ArrayList<>();
      for (Tensor source : watched) {
        Tensor total = totals.get(source.trace());
        gradients.add(total != null ? total : Tensor.zeros(source.dtype(), source.shape()));
      }
      return scope.keep(new Tensors(gradients));
    }
  }

  /** Frees what was kept for the backward pass. It closes no tensor. */
  @Override
  public synchronized void close() {
    closed = true;
    isRecording = false;
    steps.forEach(step -> step.pullback.handle().close());
    steps.clear();
    watched.clear();
  }

  /** The tape that follows some of these tensors, or null. */
  static Tape recording(List<Tensor> tensors) {
    Tape found = null;
    for (Tensor tensor : tensors) {
      Trace trace = tensor == null ? null : tensor.trace();
      if (trace == null || !trace.tape.isRecording) {
        continue;
      }
      if (found != null && found != trace.tape) {
        throw new IllegalArgumentException("one call cannot take tensors of two recording tapes");
      }
      found = trace.tape;
    }
    return found;
  }

  /** The tape would lose track of what came of them, and give a wrong gradient in silence. */
  static void refuseRecorded(List<Tensor> tensors, String taker) {
    if (recording(tensors) != null) {
      throw new IllegalArgumentException(
          taker
              + " cannot take a tensor that a tape is recording; for a derivative of a derivative,"
              + " call op.adjoint(...)");
    }
  }

  Tensors record(Op op, Arguments arguments) {
    Map<String, List<Trace>> followed = new LinkedHashMap<>();
    for (Map.Entry<String, Object> given : arguments.byName(op.signature()).entrySet()) {
      List<Trace> traces = Arguments.itemsOf(given.getValue()).stream().map(this::traceOf).toList();
      if (traces.stream().anyMatch(Objects::nonNull)) {
        followed.put(given.getKey(), traces);
      }
    }
    Pullback pullback = op.pullback(Wrt.of(followed.keySet().toArray(String[]::new)), arguments);
    Tensors results = pullback.results();
    synchronized (this) {
      if (!isRecording) {
        pullback.handle().close();
        return results;
      }
      results.stream().filter(r -> r.dtype().isFloat()).forEach(r -> r.setTrace(new Trace(this)));
      steps.add(new Step(pullback, followed, results.stream().map(Tensor::trace).toList()));
    }
    return results;
  }

  private Trace traceOf(Object argument) {
    Trace trace = argument instanceof Tensor tensor ? tensor.trace() : null;
    return trace != null && trace.tape == this ? trace : null;
  }

  private void stopAt(Tensor target) {
    if (closed) {
      throw new IllegalStateException("the tape is closed");
    }
    if (traceOf(Objects.requireNonNull(target, "target")) == null) {
      throw new IllegalArgumentException(
          "the tape did not record the target; it must be a float tensor that was computed from"
              + " what watch() returned, before the first request for gradients");
    }
    isRecording = false;
  }

  private static void pullBack(Step step, Map<Trace, Tensor> totals) {
    List<Tensor> cotangents = step.results.stream().map(totals::remove).toList();
    if (cotangents.stream().allMatch(Objects::isNull)) {
      return;
    }
    Gradients gradients = step.pullback.apply(cotangents.toArray(Tensor[]::new));
    cotangents.stream().filter(Objects::nonNull).forEach(Tensor::close);
    step.arguments.forEach(
        (name, traces) -> {
          List<Tensor> parts = gradients.getAll(name);
          for (int i = 0; i < traces.size(); i++) {
            if (traces.get(i) != null) {
              totals.merge(traces.get(i), parts.get(i), Tape::sumOf);
            }
          }
        });
  }

  private static Tensor sumOf(Tensor total, Tensor part) {
    try (total;
        part) {
      return Arithmetic.add(total, part);
    }
  }
}
