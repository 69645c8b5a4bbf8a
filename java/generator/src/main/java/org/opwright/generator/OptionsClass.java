package org.opwright.generator;

import java.util.List;
import org.opwright.Parameter;
import org.opwright.Signature;

/** Writes the class that holds an op's optional attributes. */
final class OptionsClass {
  private OptionsClass() {}

  static boolean isNeeded(Signature op) {
    return !optionsOf(op).isEmpty();
  }

  static String nameOf(Signature op) {
    return JavaText.type(op.name()) + "Options";
  }

  static String text(Signature op) {
    String name = nameOf(op);
    StringBuilder setters = new StringBuilder();
    for (Parameter option : optionsOf(op)) {
      AttributeTypes.of(option.annotation()).forEach(t -> setters.append(setter(name, option, t)));
    }
    String summary = "The optional attributes of " + JavaText.code(op.name()) + ".";
    return """
        %1$spublic final class %2$s extends org.opwright.ops.Options {
          /** Leaves every attribute at its default. */
          public %2$s() {}

          private %2$s(%2$s others, String name, Object value) {
            super(others, name, value);
          }
        %3$s}
        """
        .formatted(JavaText.comment(summary), name, setters.toString().indent(2));
  }

  /** HTML that says what a parameter takes. */
  static String describe(Parameter parameter) {
    String annotation = parameter.annotation();
    String html = JavaText.code(parameter.name() + (annotation.isEmpty() ? "" : ": " + annotation));
    if (!parameter.hasDefault()) {
      return html;
    }
    Object value = parameter.defaultValue();
    String spelt = value instanceof String text ? '"' + text + '"' : String.valueOf(value);
    return html + ", by default " + JavaText.code(spelt);
  }

  private static String setter(String owner, Parameter option, String type) {
    String html =
        "A copy with another value for %s.\n\n@param value %s\n@return the copy"
            .formatted(JavaText.code(option.name()), describe(option));
    return "\n%spublic %s %s(%s value) {\n  return new %s(this, %s, value);\n}\n"
        .formatted(
            JavaText.comment(html),
            owner,
            JavaText.member(option.name()),
            type.replace("[]", "..."),
            owner,
            JavaText.literal(option.name()));
  }

  private static List<Parameter> optionsOf(Signature op) {
    return op.parameters().stream()
        .filter(p -> p.kind() == Parameter.Kind.ATTRIBUTE && p.hasDefault())
        .toList();
  }
}
