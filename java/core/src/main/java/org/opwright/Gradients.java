package org.opwright;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/** The gradients of one call, by the name of their parameter. Closing it closes them. */
public final class Gradients implements AutoCloseable {
  private final Map<String, List<Tensor>> values = new LinkedHashMap<>();
  private final Map<String, Tensor> rows = new HashMap<>();

  /** Takes over a list of the C interface. */
  Gradients(long list) {
    try {
      Tensors tensors = Tensors.read(list);
      for (int i = 0; i < tensors.size(); i++) {
        String name = Native.listName(list, i);
        values.computeIfAbsent(name, key -> new ArrayList<>()).add(tensors.get(i));
        long id = Native.listRows(list, i);
        if (id != 0) {
          rows.put(name, new Tensor(id));
        }
      }
    } finally {
      Native.release(list);
    }
  }

  /** The parameters that have gradients here, in the op's order. */
  public Set<String> names() {
    return Collections.unmodifiableSet(values.keySet());
  }

  /** The gradient of a tensor. */
  public Tensor get(String parameter) {
    List<Tensor> all = getAll(parameter);
    if (all.size() != 1) {
      throw new IllegalArgumentException(
          "`%s` is a list of %d tensors; use getAll".formatted(parameter, all.size()));
    }
    return all.get(0);
  }

  /** The gradient of each tensor of a list. */
  public List<Tensor> getAll(String parameter) {
    List<Tensor> all = values.get(parameter);
    if (all == null) {
      throw new IllegalArgumentException(
          "there is no gradient of `%s`, only of %s".formatted(parameter, names()));
    }
    return Collections.unmodifiableList(all);
  }

  /** For a row-sparse gradient, the rows that it holds: int64, distinct and ascending. */
  public Optional<Tensor> rows(String parameter) {
    getAll(parameter);
    return Optional.ofNullable(rows.get(parameter));
  }

  @Override
  public void close() {
    values.values().forEach(tensors -> tensors.forEach(Tensor::close));
    rows.values().forEach(Tensor::close);
  }
}
