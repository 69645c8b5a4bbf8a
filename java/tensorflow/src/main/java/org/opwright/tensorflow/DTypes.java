package org.opwright.tensorflow;

import java.util.Arrays;
import org.opwright.DType;
import org.tensorflow.proto.DataType;

/** Between opwright's dtypes and TensorFlow's. */
final class DTypes {
  private DTypes() {}

  static DataType toTensorFlow(DType dtype) {
    return switch (dtype) {
      case FLOAT16 -> DataType.DT_HALF;
      case FLOAT32 -> DataType.DT_FLOAT;
      case FLOAT64 -> DataType.DT_DOUBLE;
      default -> DataType.valueOf("DT_" + dtype.name());
    };
  }

  static DType fromTensorFlow(DataType type) {
    // A variable's output has the type of a reference to its value.
    String value = type.name().replaceFirst("_REF$", "");
    return Arrays.stream(DType.values())
        .filter(dtype -> toTensorFlow(dtype).name().equals(value))
        .findAny()
        .orElseThrow(() -> new IllegalArgumentException("ops do not take TensorFlow's " + type));
  }
}
