package org.opwright.ops;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/** The optional attributes of an op. They are immutable: each method gives a changed copy. */
public abstract class Options {
  private final Map<String, Object> attributes = new LinkedHashMap<>();

  /** With none set. */
  protected Options() {}

  /** With those of {@code others}, and one more. */
  protected Options(Options others, String name, Object value) {
    attributes.putAll(others.attributes);
    attributes.put(
        name,
        value instanceof long[] integers
            ? integers.clone()
            : value instanceof double[] reals ? reals.clone() : value);
  }

  /**
   * The attributes that are set, by their names in the op's text, as {@code Op.with} takes them.
   */
  public final Map<String, Object> toMap() {
    return Collections.unmodifiableMap(attributes);
  }
}
