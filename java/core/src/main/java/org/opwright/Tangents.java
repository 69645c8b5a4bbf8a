package org.opwright;

/**
 * What {@link Op#jvp} gives. Closing it closes both lists.
 *
 * @param results what the op returned
 * @param tangents the derivative of each result in the given direction; zero unless it is a float
 */
public record Tangents(Tensors results, Tensors tangents) implements AutoCloseable {
  @Override
  public void close() {
    results.close();
    tangents.close();
  }
}
