package org.opwright.generator;

import static org.opwright.generator.JavaText.literal;
import static org.opwright.generator.JavaText.member;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.opwright.Parameter;
import org.opwright.Signature;

/**
 * Writes the overloads of one op. Each takes the positional parameters, less any number of last
 * ones that have defaults; then the attributes that have none; and then, if it likes, the options.
 */
record Methods(Signature op, Target target) {
  /** A parameter of a Java method. It has no {@code source} if it is not one of the op's. */
  private record Formal(String type, String name, String html, Parameter source) {}

  String text() {
    List<Parameter> positional =
        op.parameters().stream().filter(p -> p.kind() != Parameter.Kind.ATTRIBUTE).toList();
    StringBuilder text = new StringBuilder();
    long required = positional.stream().filter(p -> !p.hasDefault()).count();
    for (long count = required; count <= positional.size(); count++) {
      List<Formal> leading = positional.stream().limit(count).map(this::positional).toList();
      for (List<Formal> formals : withRequiredAttributes(leading)) {
        text.append(method(formals, false));
        if (OptionsClass.isNeeded(op)) {
          text.append(method(formals, true));
        }
      }
    }
    return text.toString();
  }

  private Formal positional(Parameter parameter) {
    String type =
        switch (parameter.kind()) {
          case INT -> "long";
          case FLOAT -> "double";
          case TENSOR_LIST -> "java.util.List<? extends " + target.argument + ">";
          default -> target.argument;
        };
    return formal(type, parameter);
  }

  private static Formal formal(String type, Parameter parameter) {
    return new Formal(type, member(parameter.name()), OptionsClass.describe(parameter), parameter);
  }

  /** A list for each choice of the attributes' types. */
  private List<List<Formal>> withRequiredAttributes(List<Formal> leading) {
    List<List<Formal>> choices = List.of(leading);
    for (Parameter parameter : op.parameters()) {
      if (parameter.kind() == Parameter.Kind.ATTRIBUTE && !parameter.hasDefault()) {
        List<List<Formal>> longer = new ArrayList<>();
        for (String type : AttributeTypes.of(parameter.annotation())) {
          Formal formal = formal(type, parameter);
          choices.forEach(c -> longer.add(Stream.concat(c.stream(), Stream.of(formal)).toList()));
        }
        choices = longer;
      }
    }
    return choices;
  }

  private String method(List<Formal> ofTheOp, boolean hasOptions) {
    List<Formal> formals = new ArrayList<>(ofTheOp);
    if (target == Target.TENSORFLOW) {
      formals.add(0, new Formal("org.tensorflow.op.Ops", "tf", "where the node goes", null));
    }
    if (hasOptions) {
      formals.add(new Formal(OptionsClass.nameOf(op), "options", "the other attributes", null));
    }
    String declared =
        formals.stream().map(f -> f.type + " " + f.name).collect(Collectors.joining(", "));
    return "\n%spublic static %s %s(%s) {\n  return %s;\n}\n"
        .formatted(
            JavaText.comment(documentation(formals)),
            hasOneResult() ? target.result : target.results,
            member(op.name()),
            declared,
            call(ofTheOp, hasOptions));
  }

  private String documentation(List<Formal> formals) {
    String prose = JavaText.prose(op.docstring());
    StringBuilder html =
        new StringBuilder(prose.isEmpty() ? "The op " + JavaText.code(op.name()) + "." : prose);
    html.append("\n");
    formals.forEach(f -> html.append("\n@param " + f.name + " " + f.html));
    String returned = op.returns().isEmpty() ? "the results" : JavaText.code(op.returns());
    return html + "\n@return " + returned;
  }

  private String call(List<Formal> formals, boolean hasOptions) {
    StringBuilder callee = new StringBuilder("Op.library(" + literal(op.name()) + ")");
    List<String> arguments = new ArrayList<>();
    for (Formal formal : formals) {
      if (formal.source.kind() == Parameter.Kind.ATTRIBUTE) {
        callee.append(".with(" + literal(formal.source.name()) + ", " + formal.name + ")");
      } else {
        arguments.add(formal.name);
      }
    }
    if (hasOptions) {
      callee.append(".with(options.toMap())");
    }
    String verb = hasOneResult() ? "call" : "callAll";
    if (target == Target.TENSORS) {
      return callee + "." + verb + "(" + String.join(", ", arguments) + ")";
    }
    arguments.addAll(0, List.of("tf", callee.toString()));
    return "Nodes." + verb + "(" + String.join(", ", arguments) + ")";
  }

  private boolean hasOneResult() {
    return op.returns().equals("Tensor");
  }
}
