package org.opwright.tests;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.opwright.tests.Checks.TIMES;
import static org.opwright.tests.Checks.assertClosed;
import static org.opwright.tests.Checks.assertFails;
import static org.opwright.tests.Checks.assertHolds;
import static org.opwright.tests.Checks.assertRefused;
import static org.opwright.tests.Checks.op;
import static org.opwright.tests.Checks.vector;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.opwright.DType;
import org.opwright.Op;
import org.opwright.Scope;
import org.opwright.Tape;
import org.opwright.Tensor;
import org.opwright.Tensors;
import org.opwright.Wrt;
import org.opwright.ops.Ops;

class TapeTest {
  private final Tape tape = new Tape();

  @AfterEach
  void closeTape() {
    tape.close();
  }

  /** The oracle carries each value's derivatives forward, in Java's own arithmetic. */
  @Test
  void randomGraphsHaveTheGradientsOfTheChainRule() {
    Op mix = op("def mix(a: Tensor, b: Tensor):\n    return tanh(a * b), a - b");
    for (int seed = 0; seed < 50; seed++) {
      Random random = new Random(seed);
      try (Tape own = new Tape()) {
        List<double[]> duals = new ArrayList<>(); // A value, and its derivative by each source.
        duals.add(new double[] {random.nextGaussian(), 1, 0});
        duals.add(new double[] {random.nextGaussian(), 0, 1});
        duals.add(new double[] {random.nextGaussian(), 0, 0});
        List<Tensor> nodes = new ArrayList<>();
        duals.forEach(dual -> nodes.add(Tensor.of(new double[] {dual[0]})));
        nodes.set(0, own.watch(nodes.get(0)));
        nodes.set(1, own.watch(nodes.get(1)));
        for (int step = 0; step <= 12; step++) {
          int i = step == 12 ? 0 : random.nextInt(nodes.size());
          int j = step == 12 ? nodes.size() - 1 : random.nextInt(nodes.size());
          nodes.addAll(mix.callAll(nodes.get(i), nodes.get(j)));
          duals.addAll(mixed(duals.get(i), duals.get(j)));
        }
        for (int target = nodes.size() - 2; target < nodes.size(); target++) {
          Tensors gradients = own.gradients(nodes.get(target));
          assertEquals(duals.get(target)[1], gradients.get(0).toDoubleArray()[0], 1e-10);
          assertEquals(duals.get(target)[2], gradients.get(1).toDoubleArray()[0], 1e-10);
        }
      }
    }
  }

  private static List<double[]> mixed(double[] a, double[] b) {
    double y = Math.tanh(a[0] * b[0]);
    double slope = 1 - y * y;
    return List.of(
        new double[] {y, slope * (a[1] * b[0] + a[0] * b[1]), slope * (a[2] * b[0] + a[0] * b[2])},
        new double[] {a[0] - b[0], a[1] - b[1], a[2] - b[2]});
  }

  @Test
  void itFollowsListsNamesCastsAndOtherThreads() {
    Tensor x = tape.watch(vector(1, 2));
    Tensor joined = Ops.concat(List.of(vector(9), x, x), 0);
    Op scale = TIMES.with("b", joined);
    Tensor y = CompletableFuture.supplyAsync(() -> scale.call(vector(1, 2, 3, 4, 5))).join();
    assertHolds(tape.gradients(y.cast(DType.FLOAT64)).get(0), 2 + 4, 3 + 5);
  }

  @Test
  void onlyTheStandInIsFollowed() {
    Tensor original = vector(3);
    Tensor x = tape.watch(original);
    tape.watch(vector(1, 1));
    Tensors gradients = tape.gradients(TIMES.call(x, original));
    assertHolds(gradients.get(0), 3);
    assertHolds(gradients.get(1), 0, 0);
  }

  @Test
  void integerResultsEndAChain() {
    Tensor x = tape.watch(vector(1, 5, 3));
    assertArrayEquals(new boolean[] {false}, Ops.isNonDecreasing(x).toBooleanArray());
    Tensors top = Ops.topK(x, 2);
    assertRefused("did not record", () -> tape.gradients(top.get(1)));
    assertHolds(tape.gradients(top.get(0), vector(10, 20)).get(0), 0, 10, 20);
  }

  @Test
  void intermediatesMayBeClosedFirst() {
    Tensor x = tape.watch(vector(2));
    Tensor cube;
    try (Scope scope = new Scope()) {
      cube = scope.keep(TIMES.call(TIMES.call(x, x), x));
    }
    Tensor cotangent = vector(1);
    assertHolds(tape.gradients(cube, cotangent).get(0), 12);
    tape.gradients(x, cotangent).close();
    assertHolds(cotangent, 1);
  }

  @Test
  void aSecondDerivativeComesFromAnAdjoint() {
    Op slope = op("def cube(x: Tensor):\n    return x * x * x").adjoint(Wrt.ALL);
    Tensor first = slope.call(tape.watch(vector(5)), List.of(vector(1)));
    assertHolds(first, 75);
    assertHolds(tape.gradients(first).get(0), 30);
  }

  @Test
  void whatItWouldLoseTrackOfIsRefused() {
    Tensor x = tape.watch(vector(2));
    try (Tape other = new Tape()) {
      assertRefused("recording", () -> other.watch(x));
      assertRefused("two recording tapes", () -> TIMES.call(x, other.watch(vector(1))));
    }
    assertRefused("recording", () -> TIMES.vjp(Wrt.ALL, x, x));
    assertRefused("recording", () -> TIMES.jvp(Map.of("a", x), vector(1), vector(1)));
    assertRefused("recording", () -> TIMES.vjp(Wrt.ALL, vector(1), vector(1)).apply(x));
    assertRefused("`by`", () -> op("def f(x: Tensor, by: float): return x * by").call(x, x));

    Tensor gradient = tape.gradients(TIMES.call(x, x)).get(0);
    assertRefused("did not record", () -> tape.gradients(TIMES.call(gradient, x)));
    assertFails(IllegalStateException.class, "stopped", () -> tape.watch(vector(1)));
  }

  @Test
  void badRequestsAreRefused() {
    assertRefused("only floats", () -> tape.watch(Tensor.of(new int[] {1})));
    Tensor x = tape.watch(vector(2));
    assertRefused(
        "float32[2], but the target is float32[1]", () -> tape.gradients(x, vector(1, 2)));
    tape.close();
    assertClosed(() -> tape.gradients(x));
  }
}
