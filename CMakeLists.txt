cmake_minimum_required(VERSION 4.4)
project(glowplug VERSION 0.1.0 LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Glowplug needs GCC 16 or later, but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Name another compiler in CXX, and remove the build folder.")
endif()

option(GLOWPLUG_BUILD_TESTS "Build the unit tests" ON)
option(GLOWPLUG_BUILD_PYTHON "Build the Python package" OFF)
set(GLOWPLUG_SANITIZE "" CACHE STRING "The sanitizers to build with, as in address,undefined")

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)  # a unity build makes one file of each target
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)
# Some linkers would write a search path that comes before LD_LIBRARY_PATH.
add_link_options(LINKER:--as-needed,--enable-new-dtags)

if(GLOWPLUG_SANITIZE)
  add_compile_options(-fsanitize=${GLOWPLUG_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${GLOWPLUG_SANITIZE})
  add_compile_definitions(XXH_NO_INLINE_HINTS)  # GCC cannot honour xxHash's at -Og
endif()

include(cmake/dependencies.cmake)

# A layer is a static library of the sources in its folder, which sees only the layers that it links.
function(glowplug_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX /main.cc$)
  add_library(glowplug_${name} STATIC ${sources})
  target_include_directories(glowplug_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
endfunction()

# Installs the shared libraries that a target loads, other than the system's, into a folder of the prefix.
function(glowplug_bundle_libraries target folder)
  install(CODE "set(binary \"$<TARGET_FILE:${target}>\")\nset(folder ${folder})")
  install(SCRIPT ${PROJECT_SOURCE_DIR}/cmake/bundle_libraries.cmake)
endfunction()

foreach(layer core ir onnx passes provider cpu nvrtc gpu session cli capi ort_plugin)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${layer}/CMakeLists.txt)
    add_subdirectory(src/${layer})
  endif()
endforeach()

if(GLOWPLUG_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(GLOWPLUG_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
