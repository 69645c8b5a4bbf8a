package org.opwright;

import java.util.Arrays;
import java.util.List;

/**
 * What an op's text declares.
 *
 * @param name the op's name
 * @param docstring its docstring as written, or the empty string
 * @param returns the annotation of its result, or the empty string
 * @param parameters the positional parameters, and then the attributes
 */
public record Signature(String name, String docstring, String returns, List<Parameter> parameters) {
  /** Copies the list. */
  public Signature {
    parameters = List.copyOf(parameters);
  }

  static Signature of(Handle op) {
    Object[] fields = Native.signature(op);
    return new Signature(
        (String) fields[0],
        (String) fields[1],
        (String) fields[2],
        Arrays.stream((Object[]) fields[3]).map(item -> parameterOf((Object[]) item)).toList());
  }

  /** The fields are the name, the kind, the annotation, and the default if there is one. */
  private static Parameter parameterOf(Object[] fields) {
    boolean hasDefault = fields.length > 3;
    return new Parameter(
        (String) fields[0],
        Parameter.Kind.values()[((Long) fields[1]).intValue()],
        (String) fields[2],
        hasDefault,
        hasDefault ? Arguments.plain(fields[3]) : null);
  }
}
