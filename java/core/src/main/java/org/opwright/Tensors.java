package org.opwright;

import java.util.AbstractList;
import java.util.ArrayList;
import java.util.List;
import java.util.RandomAccess;

/** An immutable list of tensors, which closes them all. */
public final class Tensors extends AbstractList<Tensor> implements RandomAccess, AutoCloseable {
  private final List<Tensor> tensors;

  Tensors(List<Tensor> tensors) {
    this.tensors = List.copyOf(tensors);
  }

  /** Takes over a list of the C interface. */
  static Tensors take(long list) {
    try {
      return read(list);
    } finally {
      Native.release(list);
    }
  }

  static Tensors read(long list) {
    List<Tensor> tensors = new ArrayList<>();
    for (int i = 0, size = Native.listSize(list); i < size; i++) {
      tensors.add(new Tensor(Native.listGet(list, i)));
    }
    return new Tensors(tensors);
  }

  @Override
  public Tensor get(int index) {
    return tensors.get(index);
  }

  @Override
  public int size() {
    return tensors.size();
  }

  @Override
  public void close() {
    tensors.forEach(Tensor::close);
  }
}
