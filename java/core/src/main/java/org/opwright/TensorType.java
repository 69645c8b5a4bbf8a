package org.opwright;

import java.util.List;

/**
 * What a framework knows of a tensor before it has the data.
 *
 * @param dtype the type of the elements
 * @param shape the sizes, where -1 is one that is not known
 * @param value for a run-time scalar, its Long or Double value if that is known; otherwise null
 */
public record TensorType(DType dtype, List<Long> shape, Number value) {
  /** Copies the list. */
  public TensorType {
    shape = List.copyOf(shape);
  }
}
