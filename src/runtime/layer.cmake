target_link_libraries(opwright_runtime PUBLIC Threads::Threads)

# Kernels spend their time here, so it is optimised whatever the build type.
target_compile_options(opwright_runtime PRIVATE -O2)
