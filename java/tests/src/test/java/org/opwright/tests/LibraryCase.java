package org.opwright.tests;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.google.gson.JsonPrimitive;
import java.io.IOException;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import org.opwright.DType;
import org.opwright.Tensor;

/** A call of a library op, and what Python gave. The gradients are those of all float tensors. */
record LibraryCase(
    String name,
    List<?> arguments,
    Map<String, Object> attributes,
    List<Tensor> results,
    List<Tensor> cotangents,
    List<Tensor> gradients) {
  private static List<LibraryCase> all;

  static synchronized List<LibraryCase> all() throws IOException, InterruptedException {
    if (all == null) {
      JsonElement cases = JsonParser.parseString(Python.run("src/test/python/library_cases.py"));
      all = cases.getAsJsonArray().asList().stream().map(c -> of(c.getAsJsonObject())).toList();
    }
    return all;
  }

  /** The arguments, with a function applied to each tensor in order. */
  List<?> argumentsAs(Function<Tensor, ?> function) {
    UnaryOperator<Object> one = value -> value instanceof Tensor t ? function.apply(t) : value;
    return arguments.stream()
        .map(v -> v instanceof List<?> items ? items.stream().map(one).toList() : one.apply(v))
        .toList();
  }

  @Override
  public String toString() {
    return name;
  }

  private static LibraryCase of(JsonObject json) {
    Map<String, Object> attributes = new LinkedHashMap<>();
    json.getAsJsonObject("attributes").asMap().forEach((k, v) -> attributes.put(k, valueOf(v)));
    return new LibraryCase(
        json.get("name").getAsString(),
        (List<?>) valueOf(json.get("arguments")),
        attributes,
        tensorsOf(json.get("results")),
        tensorsOf(json.get("cotangents")),
        tensorsOf(json.get("gradients")));
  }

  private static List<Tensor> tensorsOf(JsonElement json) {
    return ((List<?>) valueOf(json)).stream().map(Tensor.class::cast).toList();
  }

  private static Object valueOf(JsonElement json) {
    if (json.isJsonArray()) {
      return json.getAsJsonArray().asList().stream().map(LibraryCase::valueOf).toList();
    }
    if (json instanceof JsonObject array) {
      return Tensor.ofBytes(
          DType.valueOf(array.get("dtype").getAsString().toUpperCase(Locale.ROOT)),
          Base64.getDecoder().decode(array.get("bytes").getAsString()),
          array.getAsJsonArray("shape").asList().stream()
              .mapToLong(JsonElement::getAsLong)
              .toArray());
    }
    if (!(json instanceof JsonPrimitive scalar)) {
      return null;
    }
    if (scalar.isNumber()) {
      return scalar.getAsString().matches("-?\\d+")
          ? (Object) scalar.getAsLong()
          : (Object) scalar.getAsDouble();
    }
    return scalar.isBoolean() ? (Object) scalar.getAsBoolean() : scalar.getAsString();
  }
}
