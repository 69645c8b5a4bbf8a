package org.opwright.examples;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.zip.GZIPInputStream;

/**
 * Images of handwritten digits, from {@code digits.csv.gz} in scikit-learn. That is the test set of
 * "Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak (1998), in the UCI
 * Machine Learning Repository.
 *
 * @param rows for each image, 64 pixels from 0 to 16, and then its label
 */
record Digits(List<int[]> rows) {
  static final int SIDE = 8;
  static final int CLASSES = 10;
  private static final int PIXELS = SIDE * SIDE;

  /** A quarter of the images is held out, and training never sees it. */
  record Split(Digits training, Digits heldOut) {}

  static Split read(Path file, Random random) throws IOException {
    try (var bytes = new GZIPInputStream(Files.newInputStream(file));
        var text = new BufferedReader(new InputStreamReader(bytes, StandardCharsets.US_ASCII))) {
      List<int[]> rows = new Digits(text.lines().map(Digits::parse).toList()).shuffled(random);
      int quarter = rows.size() / 4;
      return new Split(
          new Digits(rows.subList(quarter, rows.size())), new Digits(rows.subList(0, quarter)));
    }
  }

  /** One epoch. */
  List<Digits> batches(int size, Random random) {
    List<int[]> order = shuffled(random);
    return IntStream.range(0, order.size() / size)
        .mapToObj(i -> new Digits(order.subList(i * size, (i + 1) * size)))
        .toList();
  }

  long[] shape() {
    return new long[] {rows.size(), SIDE, SIDE, 1};
  }

  /** From 0 to 1. */
  float[] pixels() {
    float[] pixels = new float[rows.size() * PIXELS];
    for (int i = 0; i < pixels.length; i++) {
      pixels[i] = rows.get(i / PIXELS)[i % PIXELS] / 16f;
    }
    return pixels;
  }

  int[] labels() {
    return rows.stream().mapToInt(row -> row[PIXELS]).toArray();
  }

  /** The share of images whose label has the largest of their logits. */
  double accuracy(float[] logits) {
    int[] labels = labels();
    int right = 0;
    for (int i = 0; i < labels.length; i++) {
      int best = 0;
      for (int digit = 1; digit < CLASSES; digit++) {
        best = logits[i * CLASSES + digit] > logits[i * CLASSES + best] ? digit : best;
      }
      right += best == labels[i] ? 1 : 0;
    }
    return (double) right / labels.length;
  }

  private List<int[]> shuffled(Random random) {
    List<int[]> order = new ArrayList<>(rows);
    Collections.shuffle(order, random);
    return order;
  }

  private static int[] parse(String line) {
    return Arrays.stream(line.split(",")).mapToInt(Integer::parseInt).toArray();
  }
}
