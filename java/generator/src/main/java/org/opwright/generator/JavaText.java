package org.opwright.generator;

import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import javax.lang.model.SourceVersion;

/** Spells an op's names and strings in Java source, so that none of them can become code. */
final class JavaText {
  /** Names that generated code uses itself, or that every class has. */
  private static final Set<String> TAKEN =
      Set.of(
          ("options tf with toMap clone equals finalize getClass hashCode notify notifyAll"
                  + " toString wait yield")
              .split(" "));

  private JavaText() {}

  /** The name of a method or a parameter: {@code rowSplits} for {@code row_splits}. */
  static String member(String name) {
    String type = type(name);
    String member = Character.toLowerCase(type.charAt(0)) + type.substring(1);
    return SourceVersion.isKeyword(member) || TAKEN.contains(member) ? member + "_" : member;
  }

  /** The start of the name of a class: {@code TopK} for {@code top_k}. */
  static String type(String name) {
    StringBuilder joined = new StringBuilder();
    for (String word : name.split("_")) {
      if (!word.isEmpty()) {
        joined.append(Character.toUpperCase(word.charAt(0))).append(word.substring(1));
      }
    }
    if (!SourceVersion.isIdentifier(joined)) {
      throw new IllegalArgumentException("the name " + literal(name) + " has no spelling in Java");
    }
    return joined.toString();
  }

  /** A string literal. Controls are in octal, since a Unicode escape could end the line. */
  static String literal(String text) {
    StringBuilder quoted = new StringBuilder("\"");
    for (char c : text.toCharArray()) {
      if (c < ' ' || c == '"' || c == '\\') {
        quoted.append("\\%03o".formatted((int) c));
      } else {
        quoted.append(c);
      }
    }
    return quoted.append('"').toString();
  }

  /** HTML that is safe in a comment: it has no tag, no escape, and no end of a comment. */
  static String html(String text) {
    return text.codePoints()
        .map(c -> c != '\n' && Character.isISOControl(c) ? ' ' : c)
        .mapToObj(c -> "&<>@\\".indexOf(c) >= 0 ? "&#" + c + ";" : Character.toString(c))
        .collect(Collectors.joining())
        .replace("*/", "*&#47;");
  }

  static String code(String text) {
    return "<code>" + html(text) + "</code>";
  }

  /** A docstring as HTML. Backticks mark code, and a paragraph with a prompt is an example. */
  static String prose(String docstring) {
    List<String> blocks = new ArrayList<>();
    for (String paragraph : withoutIndentation(docstring).split("\n\\s*\n")) {
      if (paragraph.startsWith(">>>")) {
        blocks.add("<p>In Python:\n\n<pre>\n" + html(paragraph) + "\n</pre>");
      } else if (!paragraph.isBlank()) {
        String marked = html(paragraph).replaceAll("`([^`]*[^`\\s][^`]*)`", "<code>$1</code>");
        blocks.add(blocks.isEmpty() ? marked : "<p>" + marked);
      }
    }
    return String.join("\n\n", blocks);
  }

  /** A Javadoc comment, of text that is safe in one. */
  static String comment(String html) {
    return html.lines()
        .map(line -> (" * " + line).stripTrailing() + "\n")
        .collect(Collectors.joining("", "/**\n", " */\n"));
  }

  /** A docstring's first line starts at its quotes, and so says nothing of the others' margin. */
  private static String withoutIndentation(String docstring) {
    String[] parts = docstring.stripTrailing().split("\n", 2);
    return (parts[0].strip() + (parts.length > 1 ? "\n" + parts[1].stripIndent() : "")).strip();
  }
}
