package org.opwright.tests;

import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.opwright.Op;
import org.opwright.Parameter;

/** Calls an op's generated method, choosing the overload as the compiler would. */
final class TypedCall {
  private TypedCall() {}

  /** Gives the results. {@code leading} are the arguments that come before the attributes. */
  static List<?> invoke(Class<?> owner, LibraryCase call, List<?> leading)
      throws ReflectiveOperationException {
    List<Object> arguments = new ArrayList<>(leading);
    Map<String, Object> optional = new LinkedHashMap<>(call.attributes());
    for (Parameter parameter : Op.library(call.name()).signature().parameters()) {
      if (parameter.kind() == Parameter.Kind.ATTRIBUTE && !parameter.hasDefault()) {
        arguments.add(optional.remove(parameter.name()));
      }
    }
    if (!optional.isEmpty()) {
      Class<?> type = Class.forName("org.opwright.ops." + camel("_" + call.name()) + "Options");
      Object options = type.getConstructor().newInstance();
      for (Map.Entry<String, Object> entry : optional.entrySet()) {
        options = invoke(type, options, entry.getKey(), List.of(entry.getValue()));
      }
      arguments.add(options);
    }
    Object result = invoke(owner, null, call.name(), arguments);
    return result instanceof List<?> results ? results : List.of(result);
  }

  private static Object invoke(Class<?> owner, Object receiver, String name, List<?> arguments)
      throws ReflectiveOperationException {
    for (Method method : owner.getMethods()) {
      Class<?>[] types =
          MethodType.methodType(void.class, method.getParameterTypes()).wrap().parameterArray();
      if (!method.getName().equals(camel(name)) || types.length != arguments.size()) {
        continue;
      }
      Object[] values =
          IntStream.range(0, types.length).mapToObj(i -> as(types[i], arguments.get(i))).toArray();
      if (IntStream.range(0, types.length).allMatch(i -> types[i].isInstance(values[i]))) {
        return method.invoke(receiver, values);
      }
    }
    throw new NoSuchMethodException(owner.getName() + "." + camel(name) + arguments);
  }

  private static Object as(Class<?> type, Object value) {
    return type == long[].class
            && value instanceof List<?> items
            && items.stream().allMatch(Long.class::isInstance)
        ? items.stream().mapToLong(Long.class::cast).toArray()
        : value;
  }

  private static String camel(String name) {
    return Pattern.compile("_(.)")
        .matcher(name)
        .replaceAll(match -> String.valueOf(Character.toUpperCase(match.group(1).charAt(0))));
  }
}
