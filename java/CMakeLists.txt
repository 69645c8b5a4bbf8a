# The native half of the Java library. Maven packs <build>/java/resources into the jar.
find_package(Java 17 REQUIRED COMPONENTS Development)
file(REAL_PATH ${Java_JAVAC_EXECUTABLE} javac)
cmake_path(GET javac PARENT_PATH jdk_bin)
# Not FindJNI, which also wants the JDK's windowing libraries.
find_path(OPWRIGHT_JNI_HEADERS jni.h HINTS ${jdk_bin}/../include REQUIRED)
string(TOLOWER ${CMAKE_SYSTEM_NAME} system)

file(GLOB sources CONFIGURE_DEPENDS jni/*.cpp)
add_library(opwright_jni MODULE ${sources})
target_include_directories(opwright_jni SYSTEM PRIVATE
  ${OPWRIGHT_JNI_HEADERS} ${OPWRIGHT_JNI_HEADERS}/${system})
target_link_libraries(opwright_jni PRIVATE opwright_capi opwright_plugins)
target_compile_options(opwright_jni PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
opwright_hide_symbols(opwright_jni ${CMAKE_CURRENT_SOURCE_DIR}/jni/exports.map)
# The JVM unloads a library with its class loader, but the worker threads live on.
target_link_options(opwright_jni PRIVATE LINKER:-z,nodelete $<$<CONFIG:Release>:-s>)
set_target_properties(opwright_jni PROPERTIES LIBRARY_OUTPUT_DIRECTORY
  ${CMAKE_CURRENT_BINARY_DIR}/resources/org/opwright/${system}-${CMAKE_SYSTEM_PROCESSOR})
