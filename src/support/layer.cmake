target_link_libraries(opwright_support PUBLIC fmt::fmt)
