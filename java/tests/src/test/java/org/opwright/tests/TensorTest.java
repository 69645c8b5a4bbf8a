package org.opwright.tests;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.opwright.tests.Checks.assertHolds;
import static org.opwright.tests.Checks.assertRefused;
import static org.opwright.tests.Checks.vector;

import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.opwright.DType;
import org.opwright.Op;
import org.opwright.Tensor;

class TensorTest {
  @Test
  void elementsComeBack() {
    assertArrayEquals(new double[] {0.1, -2}, Tensor.of(new double[] {0.1, -2}, 2).toDoubleArray());
    assertArrayEquals(new int[] {-7}, Tensor.of(new int[] {-7}).toIntArray());
    assertArrayEquals(new long[] {1L << 40}, Tensor.of(new long[] {1L << 40}, 1, 1).toLongArray());
    boolean[] flags = {true, false};
    assertArrayEquals(flags, Tensor.of(flags, 2).toBooleanArray());
    assertArrayEquals(flags, Tensor.ofBytes(DType.BOOL, new byte[] {2, 0}, 2).toBooleanArray());
    assertHolds(Tensor.of(new float[0], 0, 3));
    assertHolds(Tensor.zeros(DType.FLOAT32, 1, 2), 0, 0);
  }

  @ParameterizedTest
  @EnumSource
  void aDtypeHasTheNameAndSizeThatTheCoreGivesIt(DType dtype) {
    byte[] bytes = new byte[6 * dtype.bytes()];
    if (dtype != DType.BOOL) {
      new Random(0).nextBytes(bytes);
    }
    assertArrayEquals(bytes, Tensor.ofBytes(dtype, bytes, 2, 3).toBytes());
    String name = dtype == DType.BOOL ? "bool_" : dtype.toString();
    Op op = Checks.op("def f(x: Tensor, *, like: DType = " + name + "):\n    return x");
    assertEquals(dtype, op.signature().parameters().get(1).defaultValue());
    assertEquals(dtype.name().contains("FLOAT"), dtype.isFloat());
  }

  @Test
  void itIsImmutable() {
    float[] values = {1, 2};
    long[] shape = {2};
    Tensor tensor = Tensor.of(values, shape);
    values[0] = shape[0] = tensor.shape()[0] = 9;
    assertHolds(tensor, 1, 2);
    assertEquals("float32[2]", tensor.toString());
  }

  @Test
  void castReachesDtypesThatJavaLacks() {
    Tensor half = vector(1, -2.5f).cast(DType.FLOAT16);
    assertEquals((short) 0xc100, Checks.bytesOf(half).getShort(2));
    assertHolds(half.cast(DType.FLOAT32), 1, -2.5f);
    assertRefused("the tensor is float16, not float32; cast(DType.FLOAT32)", half::toFloatArray);
  }

  @Test
  void badShapesAreRefused() {
    assertRefused(
        "length 5 does not make a tensor float32[2, 3]", () -> Tensor.of(new float[5], 2, 3));
    assertRefused("length 3 does not make", () -> Tensor.ofBytes(DType.INT16, new byte[3], 1));
    assertRefused("negative", () -> Tensor.of(new float[1], -1, -1));
    assertRefused("negative", () -> Tensor.zeros(DType.INT8, 2, -1));
    assertRefused("does not make", () -> Tensor.of(new float[0], 1L << 32, 1L << 32));
  }

  @Test
  void aTensorThatCannotFitIsAnError() {
    assertThrows(OutOfMemoryError.class, () -> Tensor.zeros(DType.FLOAT64, 1L << 40, 1L << 40));
  }

  @Test
  void nullsAreRefused() {
    assertThrows(NullPointerException.class, () -> Tensor.of((float[]) null, 1));
    assertThrows(NullPointerException.class, () -> Tensor.of(new float[1], (long[]) null));
    assertThrows(NullPointerException.class, () -> Tensor.zeros(DType.INT8, (long[]) null));
    assertThrows(NullPointerException.class, () -> Tensor.ofBytes(null, new byte[1]));
    assertThrows(NullPointerException.class, () -> vector(1).cast(null));
  }
}
