package org.opwright.generator;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.opwright.Op;
import org.opwright.Signature;

/** Writes a typed method for each op of the library, from what the core says of their texts. */
public final class Generator {
  private Generator() {}

  /** Takes the name of a {@link Target}, and the root of the sources to write. */
  public static void main(String[] arguments) throws IOException {
    List<Signature> ops = Op.library().values().stream().map(Op::signature).toList();
    write(ops, Target.valueOf(arguments[0]), Path.of(arguments[1]));
  }

  /**
   * Makes the target's package under {@code root} hold the classes for these ops, and no others.
   */
  public static void write(Collection<Signature> ops, Target target, Path root) throws IOException {
    Map<String, String> classes = classesOf(ops, target);
    Path folder = Files.createDirectories(root.resolve(target.packageName.replace('.', '/')));
    try (Stream<Path> files = Files.list(folder)) {
      for (Path file : files.toList()) {
        if (!classes.containsKey(file.getFileName().toString())) {
          Files.delete(file);
        }
      }
    }
    for (Map.Entry<String, String> entry : classes.entrySet()) {
      Path file = folder.resolve(entry.getKey());
      String text =
          "// Generated from the op library.\npackage %s;\n\n%s"
              .formatted(target.packageName, entry.getValue());
      // An untouched file is not compiled again.
      if (!Files.exists(file) || !Files.readString(file).equals(text)) {
        Files.writeString(file, text);
      }
    }
  }

  /** By the names of their files. */
  private static Map<String, String> classesOf(Collection<Signature> ops, Target target) {
    Map<String, String> classes = new HashMap<>();
    Map<String, String> owners = new HashMap<>();
    StringBuilder methods = new StringBuilder();
    for (Signature op : ops) {
      String other = owners.put(JavaText.member(op.name()), op.name());
      if (other != null) {
        throw new IllegalArgumentException(
            "the ops %s and %s have one name in Java".formatted(other, op.name()));
      }
      methods.append(new Methods(op, target).text());
      if (target == Target.TENSORS && OptionsClass.isNeeded(op)) {
        classes.put(OptionsClass.nameOf(op) + ".java", OptionsClass.text(op));
      }
    }
    classes.put(
        target.className + ".java",
        "%1$s\n/** %2$s Null stands for None. */\npublic final class %3$s {\n  private %3$s() {}\n%4$s}\n"
            .formatted(
                target.imports, target.summary, target.className, methods.toString().indent(2)));
    return classes;
  }
}
