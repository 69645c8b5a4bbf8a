# A target of its own, so that this layer's tests can build modules too.
add_library(opwright_llvm_headers INTERFACE)
target_include_directories(opwright_llvm_headers SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})

# These name the static archives, even where LLVM also comes as a shared library.
llvm_map_components_to_libnames(archives OrcJIT Passes ObjCopy X86CodeGen AArch64CodeGen)
target_link_libraries(opwright_llvm PRIVATE opwright_llvm_headers ${archives})
target_link_options(opwright_llvm INTERFACE LINKER:--gc-sections LINKER:--as-needed)
