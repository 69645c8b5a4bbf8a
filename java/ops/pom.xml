<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>org.opwright</groupId>
    <artifactId>opwright-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>opwright</artifactId>
  <description>A typed method for each op of the library.</description>

  <dependencies>
    <dependency>
      <groupId>org.opwright</groupId>
      <artifactId>opwright-core</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.opwright</groupId>
      <artifactId>opwright-generator</artifactId>
      <version>${project.version}</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <properties>
    <generator.target>TENSORS</generator.target>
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
