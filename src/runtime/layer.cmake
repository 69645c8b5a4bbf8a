target_link_libraries(opwright_runtime PUBLIC Threads::Threads)

# Kernels spend their time here, so it is optimised whatever the build type.
target_compile_options(opwright_runtime PRIVATE -O3)
# This runs once, and every exported library carries it.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/quota.cpp PROPERTIES COMPILE_OPTIONS -Os)

# An exported library takes these only if it calls them.
file(GLOB optional ${CMAKE_CURRENT_LIST_DIR}/multiply*.cpp ${CMAKE_CURRENT_LIST_DIR}/order.cpp)
set_source_files_properties(${optional} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# One copy of the matrix kernels for each vector unit; multiply.cpp picks among them at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/multiply_avx2.cpp
    PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/multiply_avx512.cpp
    PROPERTIES COMPILE_OPTIONS "-mavx512f;-mavx512dq;-mavx512bw;-mavx512vl;-mfma")
endif()
