/**
 * Runs opwright's ops and their gradients. {@link org.opwright.Op} is an op, {@link
 * org.opwright.Tensor} is what it takes and gives, and {@link org.opwright.Tape} differentiates a
 * chain of calls. Any thread may use any object here.
 *
 * <p>Arguments that do not fit an op raise {@link java.lang.IllegalArgumentException}, an index out
 * of range {@link java.lang.IndexOutOfBoundsException}, the use of something closed {@link
 * java.lang.IllegalStateException}, and a fault in an op's text {@link
 * org.opwright.CompileException}.
 */
package org.opwright;
