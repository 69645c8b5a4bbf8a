<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>org.opwright</groupId>
    <artifactId>opwright-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>opwright-tests</artifactId>
  <description>Tests the other modules from outside, as they are packed.</description>

  <dependencies>
    <dependency>
      <groupId>org.opwright</groupId>
      <artifactId>opwright-examples</artifactId>
      <version>${project.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.opwright</groupId>
      <artifactId>opwright-generator</artifactId>
      <version>${project.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>6.1.3</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>com.google.code.gson</groupId>
      <artifactId>gson</artifactId>
      <version>2.15.0</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <properties>
    <maven.install.skip>true</maven.install.skip>
    <!-- One that has NumPy and scikit-learn, and for which the build has the Python package. -->
    <opwright.python>python3</opwright.python>
  </properties>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <configuration>
          <!-- A misuse of the JNI ends the JVM. It warns of TensorFlow's uses, hence the log. -->
          <argLine>
            -Xcheck:jni -XX:+UnlockDiagnosticVMOptions -XX:-DisplayVMOutput -XX:+LogVMOutput
            -XX:LogFile=target/jvm.log
          </argLine>
          <forkedProcessTimeoutInSeconds>900</forkedProcessTimeoutInSeconds>
          <failIfNoTests>true</failIfNoTests>
          <systemPropertyVariables>
            <tests.python>${opwright.python}</tests.python>
            <tests.version>${project.version}</tests.version>
          </systemPropertyVariables>
          <environmentVariables>
            <PYTHONPATH>${opwright.build}/python:${opwright.root}/tests</PYTHONPATH>
            <TF_CPP_MIN_LOG_LEVEL>2</TF_CPP_MIN_LOG_LEVEL>
          </environmentVariables>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <configuration>
          <skipIfEmpty>true</skipIfEmpty>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
