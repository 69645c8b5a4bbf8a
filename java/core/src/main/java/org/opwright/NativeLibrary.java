package org.opwright;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;

/** Loads the native library, from inside the jar unless a property names a copy. */
final class NativeLibrary {
  private static final String PROPERTY = "opwright.library";
  private static final String FILE = "libopwright_jni.so";

  private NativeLibrary() {}

  static void load() {
    String given = System.getProperty(PROPERTY);
    if (given != null) {
      System.load(Path.of(given).toAbsolutePath().toString());
      return;
    }
    try (InputStream packed = NativeLibrary.class.getResourceAsStream(platform() + "/" + FILE)) {
      if (packed == null) {
        throw new UnsatisfiedLinkError(
            "this opwright jar was not built for " + platform() + "; build it on that platform");
      }
      loadCopyOf(packed);
    } catch (IOException error) {
      throw cannotUnpack(error);
    }
  }

  /** Only this user can write to the copy, and the mapping outlives the file. */
  private static void loadCopyOf(InputStream packed) throws IOException {
    Path copy = Files.createTempFile("opwright", FILE);
    try {
      try (OutputStream out = Files.newOutputStream(copy)) {
        packed.transferTo(out);
      }
      System.load(copy.toAbsolutePath().toString());
    } catch (UnsatisfiedLinkError error) {
      throw cannotUnpack(error);
    } finally {
      Files.deleteIfExists(copy);
    }
  }

  private static UnsatisfiedLinkError cannotUnpack(Throwable cause) {
    String message =
        "opwright could not load its native library from %s (%s). Set java.io.tmpdir to a folder"
            + " that can be written and executed, or %s to the path of %s";
    var error =
        new UnsatisfiedLinkError(
            message.formatted(System.getProperty("java.io.tmpdir"), cause, PROPERTY, FILE));
    error.initCause(cause);
    return error;
  }

  /** As CMake spells it. */
  private static String platform() {
    String processor = System.getProperty("os.arch");
    return System.getProperty("os.name").toLowerCase(Locale.ROOT)
        + "-"
        + (processor.equals("amd64") ? "x86_64" : processor);
  }
}
