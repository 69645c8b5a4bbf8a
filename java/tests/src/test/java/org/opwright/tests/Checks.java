package org.opwright.tests;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import org.junit.jupiter.api.function.Executable;
import org.opwright.DType;
import org.opwright.Op;
import org.opwright.Tensor;

/** Short ways to make inputs and to assert. */
final class Checks {
  static final String IMPORTS = "import opwright as ow\nfrom opwright.lang import *\n";
  static final Op TIMES = op("def times(a: Tensor, b: Tensor):\n    return a * b");

  private Checks() {}

  static Op op(String definition) {
    return Op.parse(IMPORTS + "@ow.op\n" + definition);
  }

  static Tensor vector(float... values) {
    return Tensor.of(values, values.length);
  }

  static Tensor matrix(int rows, float... values) {
    return Tensor.of(values, rows, values.length / rows);
  }

  static void assertHolds(Tensor tensor, float... expected) {
    assertArrayEquals(expected, tensor.toFloatArray());
  }

  static <E extends Throwable> E assertFails(Class<E> type, String words, Executable action) {
    E error = assertThrows(type, action);
    assertTrue(error.getMessage().contains(words), error.getMessage());
    return error;
  }

  static void assertRefused(String words, Executable action) {
    assertFails(IllegalArgumentException.class, words, action);
  }

  static void assertClosed(Executable action) {
    assertFails(IllegalStateException.class, "is closed", action);
  }

  static void assertSameBits(List<Tensor> expected, List<?> actual) {
    assertEquals(expected.toString(), actual.toString());
    for (int i = 0; i < expected.size(); i++) {
      assertArrayEquals(
          expected.get(i).toBytes(), ((Tensor) actual.get(i)).toBytes(), "tensor " + i);
    }
  }

  /** Floats may differ by a share of the largest value, as sums in another order do. */
  static void assertClose(List<Tensor> expected, List<Tensor> actual) {
    assertEquals(expected.toString(), actual.toString());
    for (int i = 0; i < expected.size(); i++) {
      if (expected.get(i).dtype() != DType.FLOAT32) {
        assertSameBits(expected.subList(i, i + 1), actual.subList(i, i + 1));
        continue;
      }
      float[] values = expected.get(i).toFloatArray();
      float scale = 1e-2f;
      for (float value : values) {
        scale = Float.isFinite(value) ? Math.max(scale, Math.abs(value)) : scale;
      }
      assertArrayEquals(values, actual.get(i).toFloatArray(), 2e-5f * scale, "tensor " + i);
    }
  }

  static ByteBuffer bytesOf(Tensor tensor) {
    return ByteBuffer.wrap(tensor.toBytes()).order(ByteOrder.nativeOrder());
  }
}
