<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>org.opwright</groupId>
    <artifactId>opwright-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>opwright-tensorflow</artifactId>
  <description>Any op as a node of a TensorFlow-Java graph.</description>

  <dependencies>
    <dependency>
      <groupId>org.opwright</groupId>
      <artifactId>opwright</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.opwright</groupId>
      <artifactId>opwright-generator</artifactId>
      <version>${project.version}</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.tensorflow</groupId>
      <artifactId>tensorflow-core-api</artifactId>
      <version>${tensorflow.version}</version>
    </dependency>
  </dependencies>

  <properties>
    <generator.target>TENSORFLOW</generator.target>
  </properties>

  <build>
    <plugins>
      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>exec-maven-plugin</artifactId>
        <executions>
          <execution>
            <id>generate-methods</id>
            <phase>generate-sources</phase>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
