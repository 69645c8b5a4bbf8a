cmake_minimum_required(VERSION 3.22)
project(spirals LANGUAGES CXX)

find_package(opwright 0.1 REQUIRED)

add_executable(spirals spirals.cpp)
target_compile_features(spirals PRIVATE cxx_std_20)
target_link_libraries(spirals PRIVATE opwright::opwright)
