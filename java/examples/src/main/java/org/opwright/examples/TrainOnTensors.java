package org.opwright.examples;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.opwright.DType;
import org.opwright.Op;
import org.opwright.Scope;
import org.opwright.Tape;
import org.opwright.Tensor;
import org.opwright.Tensors;
import org.opwright.ops.ConvOptions;
import org.opwright.ops.Ops;

/** Trains a convolutional network on handwritten digits, with opwright alone. */
public final class TrainOnTensors {
  private static final int CHANNELS = 16;
  private static final ConvOptions SAME = new ConvOptions().padding("same");

  /** What the library lacks takes a line or two. */
  private static final Map<String, Op> OWN =
      Op.parseAll(
          """
          import opwright as ow
          from opwright.lang import Tensor, maximum, sqrt

          @ow.op
          def relu(x: Tensor) -> Tensor:
              return maximum(0.0, x)

          @ow.op
          def moving_average(average: Tensor, latest: Tensor) -> Tensor:
              return 0.9 * average + 0.1 * latest

          @ow.op
          def adam(
              weight: Tensor, first: Tensor, second: Tensor, gradient: Tensor, step: float
          ) -> tuple[Tensor, Tensor, Tensor]:
              first = 0.9 * first + 0.1 * gradient
              second = 0.999 * second + 0.001 * gradient * gradient
              rate = 2e-3 * sqrt(1 - 0.999**step) / (1 - 0.9**step)
              return weight - rate * first / (sqrt(second) + 1e-7), first, second
          """,
          "TrainOnTensors.java");

  /** For each layer its filter, scale and offset, and then the classifier. */
  private final List<Tensor> weights = new ArrayList<>();

  private final List<Tensor> firstMoments = new ArrayList<>();
  private final List<Tensor> secondMoments = new ArrayList<>();

  /** The moving averages of each layer. */
  private final List<Tensor> means = new ArrayList<>();

  private final List<Tensor> variances = new ArrayList<>();
  private int steps;

  private TrainOnTensors(Random random) {
    for (int inputs : new int[] {1, CHANNELS}) {
      weights.add(normal(random, 0.1, 3, 3, inputs, CHANNELS));
      weights.add(ones());
      weights.add(Tensor.zeros(DType.FLOAT32, CHANNELS));
      means.add(Tensor.zeros(DType.FLOAT32, CHANNELS));
      variances.add(ones());
    }
    weights.add(normal(random, 0.01, Digits.SIDE, Digits.SIDE, 2 * CHANNELS, Digits.CLASSES));
    for (Tensor weight : weights) {
      firstMoments.add(Tensor.zeros(DType.FLOAT32, weight.shape()));
      secondMoments.add(Tensor.zeros(DType.FLOAT32, weight.shape()));
    }
  }

  /** Takes the path of scikit-learn's {@code digits.csv.gz}. */
  public static void main(String[] arguments) throws IOException {
    System.out.printf("held-out accuracy: %.1f%%%n", 100 * train(Path.of(arguments[0])));
  }

  /** Gives the accuracy on the images that were held out. */
  @SuppressWarnings("try") // The scope is only there to be closed.
  public static double train(Path file) throws IOException {
    Random random = new Random(0);
    Digits.Split digits = Digits.read(file, random);
    try (Scope all = new Scope()) {
      TrainOnTensors network = new TrainOnTensors(random);
      for (int epoch = 0; epoch < 8; epoch++) {
        digits.training().batches(32, random).forEach(network::learn);
      }
      Digits heldOut = digits.heldOut();
      return heldOut.accuracy(network.logits(heldOut, network.weights, null).toFloatArray());
    }
  }

  private void learn(Digits batch) {
    try (Scope scope = new Scope();
        Tape tape = new Tape()) {
      List<Tensors> moments = new ArrayList<>();
      Tensor logits = logits(batch, tape.watch(weights), moments);
      Tensor labels = Tensor.of(batch.labels(), batch.rows().size());
      Tensors gradients = tape.gradients(Ops.sparseSoftmaxCrossEntropyWithLogits(labels, logits));

      steps++;
      for (int i = 0; i < weights.size(); i++) {
        Tensors next =
            OWN.get("adam")
                .callAll(
                    weights.get(i),
                    firstMoments.get(i),
                    secondMoments.get(i),
                    gradients.get(i),
                    steps);
        weights.set(i, scope.keep(next.get(0))).close();
        firstMoments.set(i, scope.keep(next.get(1))).close();
        secondMoments.set(i, scope.keep(next.get(2))).close();
      }
      Op average = OWN.get("moving_average");
      for (int i = 0; i < moments.size(); i++) {
        means.set(i, scope.keep(average.call(means.get(i), moments.get(i).get(1)))).close();
        variances.set(i, scope.keep(average.call(variances.get(i), moments.get(i).get(2)))).close();
      }
    }
  }

  /** In training, {@code moments} receives each batch norm's results. Otherwise it is null. */
  private Tensor logits(Digits batch, List<Tensor> w, List<Tensors> moments) {
    Tensor x = Tensor.of(batch.pixels(), batch.shape());
    List<Tensor> features = new ArrayList<>();
    for (int layer = 0; layer < means.size(); layer++) {
      x = Ops.conv(x, w.get(3 * layer), SAME);
      Tensor scale = w.get(3 * layer + 1);
      Tensor offset = w.get(3 * layer + 2);
      if (moments != null) {
        moments.add(Ops.batchNormTraining(x, scale, offset));
        x = moments.get(layer).get(0);
      } else {
        x = Ops.batchNormalization(x, means.get(layer), variances.get(layer), offset, scale);
      }
      x = OWN.get("relu").call(x);
      features.add(x);
    }
    return Ops.tensordot(Ops.concat(features, -1), w.get(w.size() - 1), 3);
  }

  private static Tensor ones() {
    float[] ones = new float[CHANNELS];
    Arrays.fill(ones, 1);
    return Tensor.of(ones, CHANNELS);
  }

  private static Tensor normal(Random random, double deviation, long... shape) {
    float[] values = new float[(int) Arrays.stream(shape).reduce(1, Math::multiplyExact)];
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) random.nextGaussian(0, deviation);
    }
    return Tensor.of(values, shape);
  }
}
