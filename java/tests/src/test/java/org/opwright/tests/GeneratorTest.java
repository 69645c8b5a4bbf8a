package org.opwright.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.opwright.tests.Checks.IMPORTS;

import java.io.IOException;
import java.lang.reflect.Method;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.opwright.Op;
import org.opwright.Parameter;
import org.opwright.Signature;
import org.opwright.generator.Generator;
import org.opwright.generator.Target;

class GeneratorTest {
  @TempDir Path root;

  @Test
  void namesAndStringsStayText() throws Exception {
    String text = "*/ static int leaked; /* \\u002a/ <b> {@link x} @param \"\n\\\r";
    Parameter tensor = new Parameter("class", Parameter.Kind.TENSOR, text, false, null);
    Parameter option = new Parameter("to_string", Parameter.Kind.ATTRIBUTE, "str", true, text);
    Signature op = new Signature("new", text + "\n\n>>> " + text, text, List.of(tensor, option));
    try (URLClassLoader loader = compile(List.of(op))) {
      Class<?> options = loader.loadClass("org.opwright.ops.NewOptions");
      assertEquals(0, options.getDeclaredFields().length);
      Object set =
          options
              .getMethod("toString_", String.class)
              .invoke(options.getConstructor().newInstance(), "x");
      assertEquals(Map.of("to_string", "x"), options.getMethod("toMap").invoke(set));
    }
  }

  @Test
  void annotationsBecomeOverloads() throws Exception {
    String text =
        """
        Size = int | tuple[int, ...]
        @ow.op
        def pool(x: Tensor, *, size: Size = 2, limit: float | None = None, anything=()) -> Tensor:
            '''Takes `x` < y.

            >>> pool(x)
            '''
            return x
        """;
    try (URLClassLoader loader = compile(List.of(Op.parse(IMPORTS + text).signature()))) {
      Method[] setters = loader.loadClass("org.opwright.ops.PoolOptions").getDeclaredMethods();
      assertEquals(
          List.of("anything Object", "limit Double", "limit double", "size long", "size long[]"),
          Arrays.stream(setters)
              .map(m -> m.getName() + " " + m.getParameterTypes()[0].getSimpleName())
              .sorted()
              .toList());
    }
    String source = Files.readString(root.resolve("org/opwright/ops/Ops.java"));
    assertTrue(source.contains("* Takes <code>x</code> &#60; y."), source);
    assertTrue(source.contains("public static Tensor pool(Tensor x, PoolOptions options)"), source);
  }

  @Test
  void twoOpsCannotShareAName() {
    List<Signature> ops =
        Stream.of("top_k", "topK").map(name -> new Signature(name, "", "", List.of())).toList();
    Checks.assertRefused("top_k and topK", () -> Generator.write(ops, Target.TENSORS, root));
  }

  private URLClassLoader compile(List<Signature> ops) throws IOException {
    Generator.write(ops, Target.TENSORS, root);
    try (Stream<Path> files = Files.list(root.resolve("org/opwright/ops"))) {
      return Javac.compile(root, files.toList());
    }
  }
}
