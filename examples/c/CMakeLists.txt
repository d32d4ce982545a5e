cmake_minimum_required(VERSION 4.4)
project(glowplug_examples LANGUAGES C CXX)

find_package(glowplug 0.1 REQUIRED)

add_executable(classify_c classify.c)
target_link_libraries(classify_c PRIVATE glowplug::glowplug)

add_executable(classify_cpp classify.cc)
target_compile_features(classify_cpp PRIVATE cxx_std_20)
target_link_libraries(classify_cpp PRIVATE glowplug::glowplug)
