package org.opwright;

/**
 * A parameter of an op.
 *
 * @param name its name in the op's text
 * @param kind what it takes
 * @param annotation its annotation with aliases spelt out, or the empty string
 * @param hasDefault whether a call may leave it out
 * @param defaultValue null for None, or a Boolean, Long, Double, String or DType, or a list of such
 */
public record Parameter(
    String name, Kind kind, String annotation, boolean hasDefault, Object defaultValue) {

  /** What a parameter takes. */
  public enum Kind {
    // In the order of their codes in opwright.h.
    /** A tensor. */
    TENSOR,
    /** A tensor, or null. */
    OPTIONAL_TENSOR,
    /** A list of tensors. */
    TENSOR_LIST,
    /** An integer that is read at run time. */
    INT,
    /** A number that is read at run time. */
    FLOAT,
    /** A value that is fixed at compile time, and passed only by name. */
    ATTRIBUTE,
    /** Whichever it is given: a tensor, a list of them, a run-time number or a constant. */
    ANY
  }
}
