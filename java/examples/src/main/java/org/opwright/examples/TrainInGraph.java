package org.opwright.examples;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.opwright.ops.ConvOptions;
import org.opwright.tensorflow.GraphOps;
import org.tensorflow.Graph;
import org.tensorflow.Operand;
import org.tensorflow.Output;
import org.tensorflow.Result;
import org.tensorflow.Session;
import org.tensorflow.framework.optimizers.Adam;
import org.tensorflow.ndarray.Shape;
import org.tensorflow.ndarray.buffer.DataBuffers;
import org.tensorflow.op.Op;
import org.tensorflow.op.Ops;
import org.tensorflow.op.core.Placeholder;
import org.tensorflow.types.TFloat32;
import org.tensorflow.types.TInt32;

/** Trains the same network as a TensorFlow graph, with TensorFlow's own variables and optimiser. */
public final class TrainInGraph {
  private static final int CHANNELS = 16;
  private static final ConvOptions SAME = new ConvOptions().padding("same");

  /** A convolution, a batch norm and a ReLU. */
  private final class Layer {
    private final Operand<TFloat32> filter;
    private final Operand<TFloat32> scale = tf.variable(filled(1));
    private final Operand<TFloat32> offset = tf.variable(filled(0));
    private List<Output<?>> normalised;

    Layer(int inputs) {
      filter = tf.variable(normal(0.1f, 3, 3, inputs, CHANNELS));
    }

    Operand<TFloat32> inTraining(Operand<?> x) {
      normalised =
          GraphOps.batchNormTraining(tf, GraphOps.conv(tf, x, filter, SAME), scale, offset);
      return tf.nn.relu(normalised.get(0).expect(TFloat32.class));
    }

    Operand<TFloat32> inInference(Operand<?> x) {
      Operand<?> mean = movingAverage(normalised.get(1), 0);
      Operand<?> variance = movingAverage(normalised.get(2), 1);
      Operand<?> y = GraphOps.conv(tf, x, filter, SAME);
      return tf.nn.relu(
          GraphOps.batchNormalization(tf, y, mean, variance, offset, scale).expect(TFloat32.class));
    }
  }

  private final Ops tf;
  private final Random random;
  private final Operand<TFloat32> images;
  private final Operand<TInt32> labels;
  private final Operand<?> inferredLogits;

  /** What a training step runs. */
  private final List<Op> updates = new ArrayList<>();

  private TrainInGraph(Graph graph, Random random) {
    this.random = random;
    tf = Ops.create(graph);
    Shape shape = Shape.of(Shape.UNKNOWN_SIZE, Digits.SIDE, Digits.SIDE, 1);
    images = tf.placeholder(TFloat32.class, Placeholder.shape(shape));
    labels = tf.placeholder(TInt32.class, Placeholder.shape(shape.head()));
    Layer first = new Layer(1);
    Layer second = new Layer(CHANNELS);
    Operand<TFloat32> classifier =
        tf.variable(normal(0.01f, Digits.SIDE, Digits.SIDE, 2 * CHANNELS, Digits.CLASSES));

    Operand<?> x = first.inTraining(images);
    Operand<?> logits = classify(x, second.inTraining(x), classifier);
    Output<?> losses = GraphOps.sparseSoftmaxCrossEntropyWithLogits(tf, labels, logits);
    Operand<TFloat32> loss = tf.math.mean(losses.expect(TFloat32.class), tf.constant(0));
    // This trains every variable that the graph has so far, so the moving averages come after it.
    updates.add(new Adam(graph, 2e-3f).minimize(loss));

    x = first.inInference(images);
    inferredLogits = classify(x, second.inInference(x), classifier);
  }

  /** Takes the path of scikit-learn's {@code digits.csv.gz}. */
  public static void main(String[] arguments) throws IOException {
    System.out.printf("held-out accuracy: %.1f%%%n", 100 * train(Path.of(arguments[0])));
  }

  /** Gives the accuracy on the images that were held out. */
  public static double train(Path file) throws IOException {
    Random random = new Random(0);
    Digits.Split digits = Digits.read(file, random);
    try (Graph graph = new Graph()) {
      TrainInGraph network = new TrainInGraph(graph, random);
      try (Session session = new Session(graph)) {
        for (int epoch = 0; epoch < 8; epoch++) {
          digits.training().batches(32, random).forEach(batch -> network.learn(session, batch));
        }
        return digits.heldOut().accuracy(network.infer(session, digits.heldOut()));
      }
    }
  }

  private void learn(Session session, Digits batch) {
    try (TFloat32 x = imagesOf(batch);
        TInt32 y = TInt32.vectorOf(batch.labels())) {
      Session.Runner runner = session.runner().feed(images, x).feed(labels, y);
      updates.forEach(runner::addTarget);
      runner.run().close();
    }
  }

  private float[] infer(Session session, Digits batch) {
    try (TFloat32 x = imagesOf(batch);
        Result result = session.runner().feed(images, x).fetch(inferredLogits).run()) {
      float[] logits = new float[batch.rows().size() * Digits.CLASSES];
      result.get(0).asRawTensor().data().asFloats().read(logits);
      return logits;
    }
  }

  private Operand<?> classify(Operand<?> shallow, Operand<?> deep, Operand<?> classifier) {
    return GraphOps.tensordot(tf, GraphOps.concat(tf, List.of(shallow, deep), -1), classifier, 3);
  }

  private Operand<TFloat32> movingAverage(Output<?> latest, float start) {
    Operand<TFloat32> average = tf.variable(filled(start));
    Operand<TFloat32> gap = tf.math.sub(latest.expect(TFloat32.class), average);
    updates.add(tf.assignAdd(average, tf.math.mul(gap, tf.constant(0.1f))));
    return average;
  }

  private Operand<TFloat32> filled(float value) {
    Ops init = tf.withInitScope();
    return init.fill(init.array(CHANNELS), init.constant(value));
  }

  private Operand<TFloat32> normal(float deviation, long... shape) {
    Ops init = tf.withInitScope();
    Operand<TFloat32> unit =
        init.random.statelessRandomNormal(init.constant(shape), init.array(random.nextLong(), 0L));
    return init.math.mul(unit, init.constant(deviation));
  }

  private static TFloat32 imagesOf(Digits batch) {
    return TFloat32.tensorOf(Shape.of(batch.shape()), DataBuffers.of(batch.pixels()));
  }
}
