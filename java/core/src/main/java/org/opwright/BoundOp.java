package org.opwright;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * An op as a framework's graph holds it: a function of flat <em>operands</em>, with its attributes
 * fixed. The operands are the call's tensors and run-time scalars, in the order of the parameters.
 * Only those who connect opwright to a framework need this.
 *
 * @param text all that a graph stores: a format version, the op's source, and how it is called
 */
public record BoundOp(String text) {
  /**
   * A call, split into what is fixed and what is not.
   *
   * @param op the op with its attributes
   * @param operands each is a framework's tensor, or a Long or Double for a scalar
   */
  public record Call(BoundOp op, List<Object> operands) {}

  /** Keeps the text, which is checked when it is used. */
  public BoundOp {
    Objects.requireNonNull(text, "text");
  }

  /** Binds a call in which instances of {@code tensorClass} stand for tensors or scalars. */
  public static Call bind(Op op, Class<?> tensorClass, Object... arguments) {
    Arguments all = Arguments.of(arguments, op.named(), tensorClass);
    // Only where the operands stand matters to a binding, so one placeholder serves for all.
    try (Tensor placeholder = new Tensor(Native.placeholder())) {
      Arguments standIns = all.map(value -> tensorClass.isInstance(value) ? placeholder : value);
      BoundOp bound = new BoundOp(Native.bind(op.handle(), standIns));
      return new Call(
          bound, operandsOf(op.signature().parameters(), all.byName(op.signature()), tensorClass));
    }
  }

  /** Teaches the TensorFlow in this process the op {@code OpwrightCall}, which runs a text. */
  public static void registerWithTensorFlow() {
    Native.registerTensorFlowOp();
  }

  /** For each operand, whether it is a {@code TENSOR}, an {@code INT} or a {@code FLOAT}. */
  public List<Parameter.Kind> operandKinds() {
    return Arrays.stream(Native.operandKinds(text))
        .mapToObj(code -> Parameter.Kind.values()[(int) code])
        .toList();
  }

  /** Compiles nothing, and throws what the known sizes alone cause. */
  public List<TensorType> resultTypes(List<TensorType> operands) {
    List<TensorType> types = List.copyOf(operands);
    int[] dtypes = types.stream().mapToInt(type -> type.dtype().code()).toArray();
    long[][] shapes =
        types.stream()
            .map(type -> type.shape().stream().mapToLong(Long::longValue).toArray())
            .toArray(long[][]::new);
    Object[] values = types.stream().map(type -> Arguments.plain(type.value())).toArray();
    return Arrays.stream(Native.resultTypes(text, dtypes, shapes, values))
        .map(BoundOp::typeOf)
        .toList();
  }

  /**
   * The op that takes the operands and then a cotangent for each of {@code results}, and gives a
   * gradient for each of {@code operands}. Both are ascending, and name float tensors.
   */
  public BoundOp adjoint(int[] operands, int[] results) {
    return new BoundOp(Native.boundAdjoint(text, operands.clone(), results.clone()));
  }

  private static List<Object> operandsOf(
      List<Parameter> parameters, Map<String, Object> given, Class<?> tensorClass) {
    List<Object> operands = new ArrayList<>();
    for (Parameter parameter : parameters) {
      Object value = given.getOrDefault(parameter.name(), parameter.defaultValue());
      if (parameter.kind() == Parameter.Kind.FLOAT && value instanceof Long integer) {
        operands.add(integer.doubleValue());
      } else if (parameter.kind() == Parameter.Kind.ANY) {
        if (value instanceof Long || value instanceof Double) {
          operands.add(value);
        } else if (value != null) {
          Arguments.itemsOf(value).stream().filter(tensorClass::isInstance).forEach(operands::add);
        }
      } else if (parameter.kind() != Parameter.Kind.ATTRIBUTE && value != null) {
        operands.addAll(Arguments.itemsOf(value));
      }
    }
    return List.copyOf(operands);
  }

  private static TensorType typeOf(long[] row) {
    return new TensorType(
        DType.ofCode((int) row[0]), Arrays.stream(row).skip(1).boxed().toList(), null);
  }
}
