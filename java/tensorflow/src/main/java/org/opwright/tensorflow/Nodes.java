package org.opwright.tensorflow;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.opwright.BoundOp;
import org.opwright.DType;
import org.opwright.Op;
import org.opwright.TensorType;
import org.tensorflow.Operand;
import org.tensorflow.Output;
import org.tensorflow.TensorFlow;
import org.tensorflow.ndarray.Shape;
import org.tensorflow.op.Ops;
import org.tensorflow.op.core.EnsureShape;

/**
 * Makes any op a node of a TensorFlow graph, with its gradient registered. {@link GraphOps} has a
 * typed method for each op of the library.
 *
 * <pre>{@code
 * Operand<TFloat32> y = Nodes.call(tf, op.with("size", 3), x, w).expect(TFloat32.class);
 * }</pre>
 *
 * <p>Arguments are as for {@link Op#call}, with operands for tensors. An operand of rank 0 may also
 * stand for a run-time scalar. Sizes may be unknown, but not ranks.
 */
public final class Nodes {
  private static boolean isRegistered;

  private Nodes() {}

  /** Teaches TensorFlow our op. A call does this itself; loading a saved graph does not. */
  public static synchronized void register() {
    if (isRegistered) {
      return;
    }
    TensorFlow.version(); // Loads its native libraries.
    BoundOp.registerWithTensorFlow();
    TensorFlow.registerCustomGradient(GenericOp.TYPE, Gradient::of);
    // Each result passes through one. Where TensorFlow has a gradient for it, that one stays.
    TensorFlow.registerCustomGradient(
        EnsureShape.OP_NAME, (tf, node, cotangents) -> List.of(tf.identity(cotangents.get(0))));
    isRegistered = true;
  }

  /** Adds an op that has one result. */
  public static Output<?> call(Ops tf, Op op, Object... arguments) {
    List<Output<?>> results = callAll(tf, op, arguments);
    if (results.size() != 1) {
      throw new IllegalArgumentException(
          "%s() gives %d results; use callAll".formatted(op.signature().name(), results.size()));
    }
    return results.get(0);
  }

  /** Adds an op that has any number of results. It throws now what the known sizes cause. */
  public static List<Output<?>> callAll(Ops tf, Op op, Object... arguments) {
    register();
    BoundOp.Call call = BoundOp.bind(op, Operand.class, arguments);
    List<TensorType> types =
        call.op().resultTypes(call.operands().stream().map(Nodes::typeOf).toList());

    String name = nameOf(op);
    Ops inside = tf.withName(name).withSubScope(name);
    List<Output<?>> operands =
        call.operands().stream().<Output<?>>map(operand -> outputOf(inside, operand)).toList();
    List<DType> dtypes = types.stream().map(TensorType::dtype).toList();
    List<Output<?>> results = GenericOp.add(inside, "call", call.op(), operands, dtypes);
    if (tf.scope().env().isEager()) {
      return results;
    }
    // The op's shape function cannot read its text. A name that `tf` holds goes to the first.
    List<Output<?>> shaped = new ArrayList<>();
    for (int i = 0; i < results.size(); i++) {
      Shape shape = Shape.of(types.get(i).shape().stream().mapToLong(Long::longValue).toArray());
      shaped.add((i == 0 ? tf : inside).ensureShape(results.get(i), shape).asOutput());
    }
    return List.copyOf(shaped);
  }

  private static TensorType typeOf(Object operand) {
    if (operand instanceof Number number) {
      return new TensorType(
          number instanceof Long ? DType.INT64 : DType.FLOAT64, List.of(), number);
    }
    Output<?> output = ((Operand<?>) operand).asOutput();
    Shape shape = output.shape();
    if (shape.isUnknown()) {
      throw new IllegalArgumentException(
          "an op needs the rank of %s; give it one with tf.ensureShape".formatted(output.name()));
    }
    DType dtype = DTypes.fromTensorFlow(output.dataType());
    return new TensorType(dtype, Arrays.stream(shape.asArray()).boxed().toList(), null);
  }

  private static Output<?> outputOf(Ops tf, Object operand) {
    if (operand instanceof Long integer) {
      return tf.constant(integer.longValue()).asOutput();
    }
    return (operand instanceof Double real ? tf.constant(real.doubleValue()) : (Operand<?>) operand)
        .asOutput();
  }

  /** A node's name must be ASCII, and cannot start with an underscore. */
  private static String nameOf(Op op) {
    String name = op.signature().name().replaceAll("\\W", "").replaceFirst("^_+", "");
    return name.isEmpty() ? GenericOp.TYPE : name;
  }
}
