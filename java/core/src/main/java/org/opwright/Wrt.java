package org.opwright;

import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/** The parameters to differentiate by. Gradients that are not asked for are not computed. */
public final class Wrt {
  /** Every parameter that is given float tensors. */
  public static final Wrt ALL = new Wrt(null, null);

  private static final int ROW_SPARSE = 1;

  /** Both are null for all. */
  final String[] names;

  final int[] flags;

  private Wrt(String[] names, int[] flags) {
    this.names = names;
    this.flags = flags;
  }

  /** The parameters of these names. */
  public static Wrt of(String... names) {
    return new Wrt(List.of(names).toArray(String[]::new), new int[names.length]);
  }

  /**
   * These parameters and one more, whose gradient is to come as {@linkplain Gradients#rows rows}
   * and values. That suits a table which is read only at rows that data names.
   */
  public Wrt andRowSparse(String name) {
    if (names == null) {
      throw new IllegalArgumentException(
          "name the other parameters: Wrt.of(...).andRowSparse(...)");
    }
    int count = names.length;
    Wrt more = new Wrt(Arrays.copyOf(names, count + 1), Arrays.copyOf(flags, count + 1));
    more.names[count] = Objects.requireNonNull(name, "name");
    more.flags[count] = ROW_SPARSE;
    return more;
  }
}
