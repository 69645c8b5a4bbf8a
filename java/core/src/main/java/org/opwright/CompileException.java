package org.opwright;

/**
 * An op's text is outside the language. A body is compiled when it is called, so most of these come
 * from a call and not from parsing. The message has the place, the reason and the line.
 */
public final class CompileException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final String reason;
  private final String file;
  private final int line;
  private final int column;

  CompileException(String message, String reason, String file, int line, int column) {
    super(message);
    this.reason = reason;
    this.file = file;
    this.line = line;
    this.column = column;
  }

  /** What is wrong, without the place. */
  public String reason() {
    return reason;
  }

  /** The name that the text was parsed under. */
  public String file() {
    return file;
  }

  /** The line, from 1, or 0 if the fault has no place. */
  public int line() {
    return line;
  }

  /** The column, from 1, or 0 if the fault has no place. */
  public int column() {
    return column;
  }
}
