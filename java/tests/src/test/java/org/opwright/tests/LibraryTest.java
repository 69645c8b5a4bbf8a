package org.opwright.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.opwright.tests.Checks.assertHolds;
import static org.opwright.tests.Checks.assertSameBits;
import static org.opwright.tests.Checks.matrix;
import static org.opwright.tests.Checks.vector;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.opwright.DType;
import org.opwright.Op;
import org.opwright.Tape;
import org.opwright.Tensor;
import org.opwright.ops.ConvOptions;
import org.opwright.ops.Ops;
import org.opwright.ops.SobolSampleOptions;

/** The generated methods give the very bits that Python gives. */
class LibraryTest {
  /** Makes one target of an op's float results, whose gradients are the cotangents exactly. */
  private static final Op PAIRING =
      Checks.op(
          """
          def pairing(results: list[Tensor], cotangents: list[Tensor]):
              return sum((r * c).sum() for r, c in zip(results, cotangents))
          """);

  static Stream<LibraryCase> differentiable() throws Exception {
    return LibraryCase.all().stream().filter(call -> !call.gradients().isEmpty());
  }

  @Test
  void everyOpHasACase() throws Exception {
    assertEquals(
        Op.library().keySet(),
        LibraryCase.all().stream().map(LibraryCase::name).collect(Collectors.toSet()));
  }

  @ParameterizedTest
  @MethodSource("org.opwright.tests.LibraryCase#all")
  void values(LibraryCase call) throws Exception {
    assertSameBits(call.results(), TypedCall.invoke(Ops.class, call, call.arguments()));
  }

  @ParameterizedTest
  @MethodSource("differentiable")
  void gradients(LibraryCase call) throws Exception {
    try (Tape tape = new Tape()) {
      List<?> arguments = call.argumentsAs(t -> t.dtype().isFloat() ? tape.watch(t) : t);
      List<?> results = TypedCall.invoke(Ops.class, call, arguments);
      List<Tensor> floats = new ArrayList<>();
      List<Tensor> cotangents = new ArrayList<>();
      for (int i = 0; i < results.size(); i++) {
        if (call.cotangents().get(i) != null) {
          floats.add((Tensor) results.get(i));
          cotangents.add(call.cotangents().get(i));
        }
      }
      assertSameBits(
          call.gradients(),
          floats.size() == 1
              ? tape.gradients(floats.get(0), cotangents.get(0))
              : tape.gradients(PAIRING.call(floats, cotangents)));
    }
  }

  @Test
  void attributesTakeEachOfTheirTypes() {
    Tensor x = Tensor.of(new float[] {1, 2, 4, 8}, 1, 4, 1);
    Tensor difference = Tensor.of(new float[] {-1, 1}, 2, 1, 1);
    ConvOptions padded = new ConvOptions().padding(List.of(List.of(1, 0)));
    assertHolds(Ops.conv(x, difference, padded.stride(new long[] {2})), 1, 4 - 2);
    assertHolds(Ops.conv(x, difference, padded), 1, 1, 2, 4);
    assertHolds(Ops.conv(x, difference, vector(10), padded.padding("valid")), 11, 12, 14);
    assertHolds(Ops.conv(x, difference, (Tensor) null), 1, 2, 4);
    assertHolds(Ops.moments(matrix(2, 1, 3, 5, 7), null).get(0), 4);
    assertEquals(
        "float64[3, 2]",
        Ops.sobolSample(2, 3, new SobolSampleOptions().dtype(DType.FLOAT64)).toString());
  }
}
