package org.opwright.tensorflow;

import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.stream.IntStream;
import org.opwright.BoundOp;
import org.opwright.DType;
import org.tensorflow.GraphOperation;
import org.tensorflow.Operation;
import org.tensorflow.Output;
import org.tensorflow.op.Ops;
import org.tensorflow.proto.DataType;

/**
 * {@code OpwrightCall}, the one TensorFlow op that runs all of ours. Python makes the same nodes.
 */
final class GenericOp {
  static final String TYPE = "OpwrightCall";

  private GenericOp() {}

  /** Its results have no static shapes. */
  static List<Output<?>> add(
      Ops tf, String name, BoundOp op, List<Output<?>> operands, List<DType> results) {
    Operation node =
        tf.scope()
            .opBuilder(TYPE, name)
            .addInputList(operands.toArray(Output<?>[]::new))
            .setAttr("op", op.text().getBytes(StandardCharsets.UTF_8))
            .setAttr(
                "result_types", results.stream().map(DTypes::toTensorFlow).toArray(DataType[]::new))
            .build();
    return IntStream.range(0, results.size()).<Output<?>>mapToObj(node::output).toList();
  }

  static BoundOp opOf(GraphOperation node) {
    return new BoundOp(node.attributes().getAttrValueProto("op").getS().toStringUtf8());
  }
}
