package org.opwright.tests;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DocsTest {
  private static final Pattern BLOCK = Pattern.compile("(?ms)^```java\n(.*?)^```$");

  /** The page's blocks are the body of one method, with their imports moved out. */
  @Test
  void theJavaBlocksRun(@TempDir Path root) throws Exception {
    Map<Boolean, String> lines =
        BLOCK
            .matcher(Files.readString(Path.of("../../docs/java.md")))
            .results()
            .flatMap(block -> block.group(1).lines())
            .collect(
                Collectors.partitioningBy(
                    line -> line.startsWith("import "), Collectors.joining("\n")));
    assertTrue(lines.get(false).contains("assert "));
    String source =
        "%s\npublic class Page {\npublic static void run() {\n%s\n}\n}\n"
            .formatted(lines.get(true), lines.get(false));
    Path file = Files.writeString(root.resolve("Page.java"), source);
    try (URLClassLoader loader = Javac.compile(root, List.of(file))) {
      loader.setDefaultAssertionStatus(true);
      loader.loadClass("Page").getMethod("run").invoke(null);
    }
  }
}
