package org.opwright.generator;

/** What the generated methods compute with. */
public enum Target {
  /** The class {@code Ops}, which runs an op on opwright's tensors. */
  TENSORS(
      "org.opwright.ops",
      "Ops",
      "Runs the ops of the library.",
      """
      import org.opwright.Op;
      import org.opwright.Tensor;
      import org.opwright.Tensors;
      """,
      "Tensor",
      "Tensor",
      "Tensors"),

  /** The class {@code GraphOps}, which adds an op to a TensorFlow graph. */
  TENSORFLOW(
      "org.opwright.tensorflow",
      "GraphOps",
      "Adds the ops of the library to a TensorFlow graph, or runs them in an eager session.",
      """
      import org.opwright.Op;
      import org.opwright.ops.*;
      import org.tensorflow.Operand;
      import org.tensorflow.Output;
      """,
      "Operand<?>",
      "Output<?>",
      "java.util.List<Output<?>>");

  final String packageName;
  final String className;
  final String summary;
  final String imports;
  final String argument;
  final String result;
  final String results;

  Target(
      String packageName,
      String className,
      String summary,
      String imports,
      String argument,
      String result,
      String results) {
    this.packageName = packageName;
    this.className = className;
    this.summary = summary;
    this.imports = imports;
    this.argument = argument;
    this.result = result;
    this.results = results;
  }
}
