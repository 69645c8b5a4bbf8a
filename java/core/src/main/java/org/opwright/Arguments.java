package org.opwright;

import java.lang.reflect.Array;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;

/** The arguments of one call, in the few types that native code reads. */
final class Arguments {
  private static final int DEEPEST = 32;

  /** Null for an argument that is passed by position. */
  private final String[] names;

  /** Each is null, a Boolean, Long, Double, String, DType or tensor, or a list of such. */
  private final Object[] values;

  private Arguments(String[] names, Object[] values) {
    this.names = names;
    this.values = values;
  }

  /** A framework has its own class of tensors. */
  static Arguments of(Object[] positional, Map<String, ?> named, Class<?> tensorClass) {
    int count = positional.length;
    String[] names = new String[count + named.size()];
    Object[] values = Arrays.copyOf(positional, names.length, Object[].class);
    for (Map.Entry<String, ?> entry : named.entrySet()) {
      names[count] = entry.getKey();
      values[count++] = entry.getValue();
    }
    Arrays.setAll(values, i -> plain(values[i], tensorClass, 0));
    return new Arguments(names, values);
  }

  static Arguments of(Object[] positional, Map<String, ?> named) {
    return of(positional, named, Tensor.class);
  }

  /** A copy of the value, with numbers widened and arrays as lists. */
  static Object plain(Object value) {
    return plain(value, Tensor.class, 0);
  }

  /** The items of a list, or else the value alone. */
  static List<?> itemsOf(Object value) {
    return value instanceof List<?> items ? items : Collections.singletonList(value);
  }

  /** The same arguments, with a function applied to each that is no list, and to each item. */
  Arguments map(UnaryOperator<Object> function) {
    return new Arguments(names, Arrays.stream(values).map(v -> map(v, function)).toArray());
  }

  /** Whether the arguments fit the signature is for the core to say. */
  Map<String, Object> byName(Signature signature) {
    List<Parameter> parameters = signature.parameters();
    Map<String, Object> given = new LinkedHashMap<>();
    for (int i = 0; i < values.length; i++) {
      if (names[i] != null) {
        given.put(names[i], values[i]);
      } else if (i < parameters.size()) {
        given.put(parameters.get(i).name(), values[i]);
      }
    }
    return given;
  }

  List<Tensor> tensors() {
    List<Tensor> tensors = new ArrayList<>();
    for (Object value : values) {
      for (Object item : itemsOf(value)) {
        if (item instanceof Tensor tensor) {
          tensors.add(tensor);
        }
      }
    }
    return tensors;
  }

  private static Object map(Object value, UnaryOperator<Object> function) {
    return value instanceof List<?> items
        ? items.stream().map(item -> map(item, function)).toList()
        : function.apply(value);
  }

  private static Object plain(Object value, Class<?> tensorClass, int depth) {
    if (value instanceof Integer || value instanceof Short || value instanceof Byte) {
      return ((Number) value).longValue();
    }
    if (value instanceof Float number) {
      return number.doubleValue();
    }
    if (value == null
        || value instanceof Boolean
        || value instanceof Long
        || value instanceof Double
        || value instanceof String
        || value instanceof DType
        || tensorClass.isInstance(value)) {
      return value;
    }
    Object array = value instanceof List<?> list ? list.toArray() : value;
    if (!array.getClass().isArray()) {
      throw new IllegalArgumentException(
          "expected an %s, a number, boolean, string, DType or null, or a list of them, but got %s"
              .formatted(tensorClass.getName(), value.getClass().getName()));
    }
    if (depth == DEEPEST) {
      throw new IllegalArgumentException("an argument's lists nest more than " + DEEPEST + " deep");
    }
    Object[] items = new Object[Array.getLength(array)];
    Arrays.setAll(items, i -> plain(Array.get(array, i), tensorClass, depth + 1));
    return Collections.unmodifiableList(Arrays.asList(items));
  }
}
