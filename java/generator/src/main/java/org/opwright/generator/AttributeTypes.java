package org.opwright.generator;

import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** The Java types that an attribute's annotation allows. Each gets an overload. */
final class AttributeTypes {
  private static final Map<String, String> SIMPLE =
      Map.of(
          "int", "long",
          "float", "double",
          "bool", "boolean",
          "str", "String",
          "DType", "org.opwright.DType",
          "tuple[int,...]", "long[]",
          "tuple[int,int]", "long[]",
          "tuple[float,...]", "double[]");
  private static final Map<String, String> BOXED =
      Map.of("long", "Long", "double", "Double", "boolean", "Boolean");
  private static final String LIST = "java.util.List<?>";

  private AttributeTypes() {}

  static List<String> of(String annotation) {
    // Axes is built into the language, and so is no alias that the core spells out.
    String plain = annotation.replaceAll("\\s", "").replace("Axes", "int|tuple[int,...]|None");
    List<String> alternatives = alternativesOf(plain);
    Set<String> types = new LinkedHashSet<>();
    for (String alternative : alternatives) {
      if (SIMPLE.containsKey(alternative)) {
        types.add(SIMPLE.get(alternative));
      } else if (alternative.startsWith("tuple[int|")) {
        types.addAll(List.of("long[]", LIST));
      } else if (alternative.startsWith("tuple")) {
        types.add(LIST);
      } else if (!alternative.equals("None")) {
        return List.of("Object");
      }
    }
    if (alternatives.contains("None") && BOXED.keySet().containsAll(types)) {
      types.add(types.isEmpty() ? "Object" : BOXED.get(types.iterator().next()));
    }
    return List.copyOf(types);
  }

  /** Splits at each bar that is outside all brackets. */
  private static List<String> alternativesOf(String annotation) {
    List<String> alternatives = new ArrayList<>();
    int depth = 0;
    int start = 0;
    for (int i = 0; i < annotation.length(); i++) {
      char c = annotation.charAt(i);
      depth += c == '[' ? 1 : c == ']' ? -1 : 0;
      if (c == '|' && depth == 0) {
        alternatives.add(annotation.substring(start, i));
        start = i + 1;
      }
    }
    alternatives.add(annotation.substring(start));
    return alternatives;
  }
}
