package org.opwright;

import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;

/**
 * An op, with the kernels compiled for it so far. It is immutable, and needs no closing. Parse a
 * text once and keep the op, since the kernels go with it.
 *
 * <pre>{@code
 * Tensor y = Op.library("conv").with("padding", "same").call(x, weight);
 * }</pre>
 *
 * <p>An argument is a {@link Tensor}, a number, a boolean, a string, a {@link DType}, null for
 * None, or a list or array of these for a tuple. Pass a {@code list[Tensor]} as a {@code List}.
 */
public final class Op {
  private static final Map<String, Op> LIBRARY = new ConcurrentHashMap<>();

  private final Handle handle;
  private final Signature signature;
  private final Map<String, Object> named;

  private Op(Handle handle, Signature signature, Map<String, Object> named) {
    this.handle = handle;
    this.signature = signature;
    this.named = named;
  }

  /** The library's op of this name, such as {@code "deform_conv2d"}. */
  public static Op library(String name) {
    return LIBRARY.computeIfAbsent(name, key -> adopt(Native.libraryOp(key)));
  }

  /** Every op of the library, in order of name. */
  public static Map<String, Op> library() {
    return adoptAll(Native.library());
  }

  /** The one op that a text defines. */
  public static Op parse(String text) {
    Map<String, Op> ops = parseAll(text, "<text>");
    if (ops.size() != 1) {
      throw new IllegalArgumentException(
          ops.isEmpty()
              ? "the text defines no op; mark a function with @ow.op"
              : "the text defines the ops " + ops.keySet() + "; use parseAll");
    }
    return ops.values().iterator().next();
  }

  /** The ops that a text defines, by name and in order. {@code file} names the text in errors. */
  public static Map<String, Op> parseAll(String text, String file) {
    byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
    return adoptAll(Native.parse(bytes, Objects.requireNonNull(file, "file")));
  }

  /** What the op's text declares. */
  public Signature signature() {
    return signature;
  }

  /** The same op, with one more argument that each call passes by name. */
  public Op with(String name, Object value) {
    return with(Collections.singletonMap(name, value));
  }

  /** The same op, with more arguments that each call passes by name. A later value wins. */
  public Op with(Map<String, ?> arguments) {
    Map<String, Object> all = new LinkedHashMap<>(named);
    arguments.forEach(
        (name, value) -> all.put(Objects.requireNonNull(name, "name"), Arguments.plain(value)));
    return new Op(handle, signature, all);
  }

  /** Runs an op that has one result. It is compiled first, if no earlier kernel serves the call. */
  public Tensor call(Object... arguments) {
    Tensors results = callAll(arguments);
    if (results.size() != 1) {
      results.close();
      throw new IllegalArgumentException(
          "%s() gives %d results; use callAll".formatted(signature.name(), results.size()));
    }
    return results.get(0);
  }

  /** Runs an op that has any number of results. */
  public Tensors callAll(Object... arguments) {
    Arguments all = Arguments.of(arguments, named);
    Tape tape = Tape.recording(all.tensors());
    return tape == null ? Tensors.take(Native.run(handle, all)) : tape.record(this, all);
  }

  /** Runs the op, and keeps what its gradients need. {@link Tape} does so for a chain of calls. */
  public Pullback vjp(Wrt wrt, Object... arguments) {
    Arguments all = Arguments.of(arguments, named);
    Tape.refuseRecorded(all.tensors(), "vjp");
    Pullback pullback = pullback(wrt, all);
    pullback.handle().moveTo(Scope.current());
    return pullback;
  }

  /**
   * Forward mode.
   *
   * @param tangents by the name of a parameter, a tensor or a list like its argument
   * @param arguments as for {@link #call}
   * @return the results and their tangents
   */
  public Tangents jvp(Map<String, ?> tangents, Object... arguments) {
    Arguments all = Arguments.of(arguments, named);
    Arguments directions = Arguments.of(new Object[0], tangents);
    Tape.refuseRecorded(all.tensors(), "jvp");
    Tape.refuseRecorded(directions.tensors(), "jvp");
    long[] lists = Native.jvp(handle, all, directions);
    return new Tangents(Tensors.take(lists[0]), Tensors.take(lists[1]));
  }

  /**
   * The backward pass as an op, which can be differentiated in turn. It takes this op's positional
   * parameters and then a list with a cotangent for each float result, and gives the gradients.
   */
  public Op adjoint(Wrt wrt) {
    return adopt(Native.adjoint(handle, wrt.names, wrt.flags)).with(named);
  }

  /** How this call and its gradients are compiled. With {@code Wrt.of()}, only the call. */
  public String explain(Wrt wrt, Object... arguments) {
    return Native.explain(handle, Arguments.of(arguments, named), wrt.names, wrt.flags);
  }

  @Override
  public String toString() {
    return named.isEmpty() ? signature.name() : signature.name() + named;
  }

  /** No scope owns its backward half. */
  Pullback pullback(Wrt wrt, Arguments arguments) {
    long[] ids = Native.vjp(handle, arguments, wrt.names, wrt.flags);
    return new Pullback(new Handle(ids[1], "pullback"), Tensors.take(ids[0]));
  }

  Handle handle() {
    return handle;
  }

  Map<String, Object> named() {
    return named;
  }

  private static Op adopt(long id) {
    Handle handle = new Handle(id, "op");
    return new Op(handle, Signature.of(handle), Map.of());
  }

  private static Map<String, Op> adoptAll(long[] ids) {
    Map<String, Op> ops = new LinkedHashMap<>();
    for (long id : ids) {
      Op op = adopt(id);
      ops.put(op.signature.name(), op);
    }
    return Collections.unmodifiableMap(ops);
  }
}
