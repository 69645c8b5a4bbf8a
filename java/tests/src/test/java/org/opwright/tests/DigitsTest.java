package org.opwright.tests;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.opwright.examples.TrainInGraph;
import org.opwright.examples.TrainOnTensors;

class DigitsTest {
  private static Path digits;

  @BeforeAll
  static void findDigits() throws Exception {
    String script = "import importlib.util as u; print(u.find_spec('sklearn').origin)";
    digits = Path.of(Python.run("-c", script)).resolveSibling("datasets/data/digits.csv.gz");
  }

  @Test
  void onTensors() throws Exception {
    double accuracy = TrainOnTensors.train(digits);
    assertTrue(accuracy > 0.95, "the accuracy is " + accuracy);
  }

  @Test
  void inAGraph() throws Exception {
    double accuracy = TrainInGraph.train(digits);
    assertTrue(accuracy > 0.95, "the accuracy is " + accuracy);
  }
}
