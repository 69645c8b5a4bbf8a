package org.opwright;

import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Closes the tensors and pullbacks that its thread makes while it is open. Scopes nest.
 *
 * <pre>{@code
 * try (Scope scope = new Scope()) {
 *   Tensor hidden = Ops.matmul(x, first);
 *   return scope.keep(Ops.matmul(hidden, second));
 * }
 * }</pre>
 */
public final class Scope implements AutoCloseable {
  private static final ThreadLocal<Scope> INNERMOST = new ThreadLocal<>();

  private final Scope outer = current();
  private final Set<Handle> handles = new HashSet<>();
  private volatile boolean closed;

  /** Opens a scope on this thread. */
  public Scope() {
    INNERMOST.set(this);
  }

  /** Lets a tensor outlive this scope. It passes to the scope around this one, if there is one. */
  public Tensor keep(Tensor tensor) {
    if (tensor.handle().scope() == this) {
      tensor.handle().moveTo(firstOpen(outer));
    }
    return tensor;
  }

  /** Does the same for several tensors. */
  public <L extends List<Tensor>> L keep(L tensors) {
    tensors.forEach(this::keep);
    return tensors;
  }

  @Override
  public void close() {
    List<Handle> owned;
    synchronized (handles) {
      closed = true;
      owned = List.copyOf(handles);
    }
    owned.forEach(Handle::close);
    INNERMOST.set(current());
  }

  /** Null if the thread has none. */
  static Scope current() {
    return firstOpen(INNERMOST.get());
  }

  void add(Handle handle) {
    synchronized (handles) {
      handles.add(handle);
    }
  }

  void remove(Handle handle) {
    synchronized (handles) {
      handles.remove(handle);
    }
  }

  /** Scopes may be closed in any order, and by any thread. */
  private static Scope firstOpen(Scope scope) {
    while (scope != null && scope.closed) {
      scope = scope.outer;
    }
    return scope;
  }
}
