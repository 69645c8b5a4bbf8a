package org.opwright;

import java.util.Locale;

/** The type of a tensor's elements. */
public enum DType {
  // In the order of their codes in opwright.h.
  BOOL(1),
  INT8(1),
  INT16(2),
  INT32(4),
  INT64(8),
  UINT8(1),
  UINT32(4),
  FLOAT16(2),
  BFLOAT16(2),
  FLOAT32(4),
  FLOAT64(8),
  UINT16(2),
  UINT64(8);

  private final int bytes;

  DType(int bytes) {
    this.bytes = bytes;
  }

  /** The size of one element. */
  public int bytes() {
    return bytes;
  }

  /** Whether it is a float. Only floats have gradients. */
  public boolean isFloat() {
    return compareTo(FLOAT16) >= 0 && compareTo(FLOAT64) <= 0;
  }

  /** The name that the language uses, such as {@code float32}. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }

  int code() {
    return ordinal() + 1;
  }

  static DType ofCode(int code) {
    return values()[code - 1];
  }
}
