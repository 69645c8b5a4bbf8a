package org.opwright.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import javax.tools.ToolProvider;

/** Compiles as strictly as the build does, but for the class path, which is Maven's. */
final class Javac {
  private static final List<String> FLAGS =
      List.of(
          "-Xlint:all,-path",
          "-Xdoclint:all,-missing",
          "-Werror",
          "-proc:none",
          "-encoding",
          "UTF-8");

  private Javac() {}

  /** Gives a loader of the classes. The files lie under {@code root}, by their packages. */
  static URLClassLoader compile(Path root, List<Path> files) throws IOException {
    String[] arguments =
        Stream.concat(FLAGS.stream(), files.stream().map(Path::toString)).toArray(String[]::new);
    ByteArrayOutputStream errors = new ByteArrayOutputStream();
    int status = ToolProvider.getSystemJavaCompiler().run(null, null, errors, arguments);
    assertEquals(0, status, errors::toString);
    return new URLClassLoader(new URL[] {root.toUri().toURL()}, Javac.class.getClassLoader());
  }
}
