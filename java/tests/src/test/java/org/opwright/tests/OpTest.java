package org.opwright.tests;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.opwright.tests.Checks.IMPORTS;
import static org.opwright.tests.Checks.TIMES;
import static org.opwright.tests.Checks.assertFails;
import static org.opwright.tests.Checks.assertHolds;
import static org.opwright.tests.Checks.assertRefused;
import static org.opwright.tests.Checks.matrix;
import static org.opwright.tests.Checks.op;
import static org.opwright.tests.Checks.vector;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.FutureTask;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.opwright.CompileException;
import org.opwright.Gradients;
import org.opwright.Op;
import org.opwright.Opwright;
import org.opwright.Parameter;
import org.opwright.Pullback;
import org.opwright.Signature;
import org.opwright.Tangents;
import org.opwright.Tensor;
import org.opwright.Wrt;
import org.opwright.ops.Ops;

class OpTest {
  private static final Op AFFINE =
      op(
          """
          def affine(x: Tensor, gain: float = 2.0, *, shifts: tuple = (1, None), sign: str = "+"):
              "Scales and shifts."
              assert sign in ("+", "−😀"), f"{sign} is no sign"
              return x * gain + (shifts[0] if sign == "+" else -shifts[0])
          """);

  @Test
  void argumentsGoByPositionOrNameOrDefault() {
    assertHolds(AFFINE.call(vector(1, 2)), 3, 5);
    assertHolds(AFFINE.call(vector(1, 2), 10), 11, 21);
    assertHolds(AFFINE.with("gain", 0.5f).with("shifts", new int[] {4}).call(vector(2)), 5);
    assertHolds(AFFINE.with(Map.of("x", vector(1), "sign", "−😀")).call(), 1);
  }

  @Test
  void aResultSizedByDataTrains() {
    Op kept =
        Op.parse(
            """
            import numpy as np
            import opwright as ow
            @ow.op
            def kept(x, w, least):
                return np.multiply(x[x > least], w)
            """);
    assertHolds(kept.call(vector(1, 2), vector(1), 5));
    float w = 0;
    for (int step = 0; step < 30; step++) {
      Pullback pullback = kept.vjp(Wrt.ALL, vector(-1, 2, -3, 1), vector(w), 0.5);
      float[] y = pullback.results().get(0).toFloatArray();
      w -= 0.1f * pullback.apply(vector(y[0] - 6, y[1] - 3)).get("w").toFloatArray()[0];
    }
    assertEquals(3, w, 1e-4);
  }

  @Test
  void theSignatureIsThatOfTheText() {
    Signature signature = AFFINE.signature();
    assertEquals("Scales and shifts.", signature.docstring());
    assertEquals(
        List.of(
            new Parameter("x", Parameter.Kind.TENSOR, "Tensor", false, null),
            new Parameter("gain", Parameter.Kind.FLOAT, "float", true, 2.0),
            new Parameter(
                "shifts", Parameter.Kind.ATTRIBUTE, "tuple", true, Arrays.asList(1L, null)),
            new Parameter("sign", Parameter.Kind.ATTRIBUTE, "str", true, "+")),
        signature.parameters());
  }

  @Test
  void aTextMayHoldSeveralOps() {
    String text =
        IMPORTS + "@ow.op\ndef z(x: Tensor): return -x\n@ow.op\ndef a(x: Tensor): return x";
    assertEquals(List.of("z", "a"), List.copyOf(Op.parseAll(text, "two.py").keySet()));
    assertRefused("[z, a]; use parseAll", () -> Op.parse(text));
    assertRefused("no op", () -> Op.parse(IMPORTS));
  }

  @Test
  void aFaultOfTheTextHasItsPlace() {
    String text = IMPORTS + "@ow.op\ndef f(x: Tensor):\n    return x + missing\n";
    Op op = Op.parseAll(text, "model.py").get("f");
    CompileException error = assertFails(CompileException.class, "^", () -> op.call(vector(1)));
    assertEquals(List.of("model.py", 5, 16), List.of(error.file(), error.line(), error.column()));
    assertTrue(error.reason().contains("missing"));
    assertThrows(CompileException.class, () -> Op.parse("def ("));
    assertThrows(CompileException.class, () -> Op.parse(IMPORTS + "\0"));
  }

  @Test
  void badArgumentsAreRefused() {
    assertRefused("3", () -> Ops.matmul(matrix(1, 1, 2), matrix(3, 1, 2, 3)));
    assertRefused("`b`", () -> TIMES.call(vector(1)));
    assertRefused("`a`", () -> Ops.matmul(null, vector(1)));
    assertRefused("`values`", () -> Ops.concat(Arrays.asList(vector(1), null), 0));
    assertRefused("colour", () -> AFFINE.with("colour", 1).call(vector(1)));
    assertRefused("😀? is no sign", () -> AFFINE.with("sign", "😀?").call(vector(1)));
    assertRefused("U+0000", () -> AFFINE.with("sign", "+\0").call(vector(1)));
    assertRefused("java.lang.Object", () -> AFFINE.call(new Object()));
    assertRefused("no_such_op", () -> Op.library("no_such_op"));
    assertRefused("2 results; use callAll", () -> Op.library("top_k").call(vector(1), 1));
    List<Object> cycle = new ArrayList<>();
    cycle.add(cycle);
    assertRefused("nest", () -> AFFINE.with("shifts", cycle));
  }

  @Test
  void nullsAreRefused() {
    assertThrows(NullPointerException.class, () -> Op.library(null));
    assertThrows(NullPointerException.class, () -> Op.parse(null));
    assertThrows(NullPointerException.class, () -> Op.parseAll(IMPORTS, null));
    assertThrows(NullPointerException.class, () -> AFFINE.with(null, 1));
    assertThrows(NullPointerException.class, () -> AFFINE.call((Object[]) null));
    assertThrows(NullPointerException.class, () -> AFFINE.vjp(null, vector(1)));
    assertThrows(NullPointerException.class, () -> Wrt.of("x", null));
  }

  @Test
  void faultsOfTheDataHaveJavasExceptions() {
    Tensor ids = Tensor.of(new int[] {7}, 1);
    assertFails(
        IndexOutOfBoundsException.class,
        "7",
        () -> Ops.sparseSoftmaxCrossEntropyWithLogits(ids, matrix(1, 0, 0)));
    Op divide = op("def divide(a: Tensor, b: int):\n    return a // b");
    assertFails(ArithmeticException.class, "zero", () -> divide.call(ids, 0));
  }

  @Test
  void aPullbackGivesWhatWasAskedFor() {
    try (Pullback pullback = TIMES.vjp(Wrt.of("b"), vector(2, 3), vector(5, 7));
        Gradients gradients = pullback.apply(vector(1, 10))) {
      assertHolds(pullback.results().get(0), 10, 21);
      assertEquals(Set.of("b"), gradients.names());
      assertHolds(gradients.get("b"), 2, 30);
      assertHolds(pullback.apply((Tensor) null).get("b"), 0, 0);
      assertRefused("no gradient of `a`", () -> gradients.get("a"));
      assertRefused("shape", () -> pullback.apply(vector(1)));
      assertRefused("cotangent", pullback::apply);
    }
  }

  @Test
  void aListHasAGradientForEachTensor() {
    Op concat = Op.library("concat").with("axis", 0);
    Gradients all = concat.vjp(Wrt.ALL, List.of(vector(0), vector(0, 0))).apply(vector(1, 2, 3));
    assertHolds(all.getAll("values").get(1), 2, 3);
    assertRefused("use getAll", () -> all.get("values"));
  }

  @Test
  void aTablesGradientCanBeRowsAndValues() {
    Tensor ids = Tensor.of(new long[] {3, 1, 3}, 1, 3);
    Gradients gradients =
        Op.library("embedding_bag")
            .vjp(Wrt.of().andRowSparse("table"), matrix(4, new float[8]), ids)
            .apply(matrix(1, 1, 10));
    assertArrayEquals(new long[] {1, 3}, gradients.rows("table").orElseThrow().toLongArray());
    assertHolds(gradients.get("table"), 1, 10, 2, 20);
  }

  @Test
  void forwardMode() {
    try (Tangents both = TIMES.jvp(Map.of("a", vector(1, 10)), vector(2, 3), vector(5, 7))) {
      assertHolds(both.results().get(0), 10, 21);
      assertHolds(both.tangents().get(0), 5, 70);
    }
  }

  @Test
  void explainShowsTheBackwardPassOnRequest() {
    assertTrue(TIMES.explain(Wrt.ALL, vector(1), vector(1)).contains("backward"));
    assertEquals(-1, TIMES.explain(Wrt.of(), vector(1), vector(1)).indexOf("backward"));
  }

  @Test
  void aNewSizeCompilesNothing() {
    AFFINE.call(vector(new float[100]));
    long before = Opwright.compilationCount();
    AFFINE.call(vector(new float[333]), 7);
    assertEquals(before, Opwright.compilationCount());
  }

  @Test
  void threadsShareAnOp() {
    Op twice = op("def twice(x: Tensor):\n    return x + x");
    IntStream.range(0, 200).parallel().forEach(i -> assertHolds(twice.call(vector(i)), 2 * i));
  }

  @Test
  void theJarsHaveTheVersionOfTheCore() {
    assertEquals(System.getProperty("tests.version"), Opwright.version());
  }

  @Test
  void theThreadCountCanBeSet() {
    int before = Opwright.threadCount();
    Opwright.setThreadCount(before + 1);
    assertEquals(before + 1, Opwright.threadCount());
    Opwright.setThreadCount(before);
    assertRefused("", () -> Opwright.setThreadCount(-1));
  }

  /** A Java thread has 1 MB, an eighth of what a process starts with. */
  @Test
  void deepTextsFitTheStackOfAJavaThread() throws Exception {
    Op chain =
        op(
            "def chain(x: Tensor, *, n: int):\n    for _ in tuple(range(n)):\n        x = tanh(x)\n    return x");
    Op endless =
        op("def endless(x: Tensor):\n    def f(y):\n        return f(y) + 1\n    return f(x)");
    FutureTask<Void> task =
        new FutureTask<>(
            () -> {
              assertHolds(
                  chain.with("n", 100).vjp(Wrt.ALL, vector(0)).apply(vector(3)).get("x"), 3);
              assertThrows(CompileException.class, () -> endless.call(vector(0)));
              assertThrows(CompileException.class, () -> Op.parse("x = " + "(".repeat(100_000)));
              return null;
            });
    new Thread(task).start();
    task.get();
  }
}
