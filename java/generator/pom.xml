<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>org.opwright</groupId>
    <artifactId>opwright-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>opwright-generator</artifactId>
  <description>Writes the typed methods during the build.</description>

  <dependencies>
    <dependency>
      <groupId>org.opwright</groupId>
      <artifactId>opwright-core</artifactId>
      <version>${project.version}</version>
    </dependency>
  </dependencies>
</project>
