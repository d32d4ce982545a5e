# No distribution has a recent enough libonnx. Whoever provides it has made a prefix, and must provide the rest too.
# Otherwise all come from conda-forge, so that they fit each other.
set(GLOWPLUG_DEPS_DIR ${PROJECT_SOURCE_DIR}/.deps CACHE PATH "Where missing C++ libraries are installed")
set(fetch_script ${CMAKE_CURRENT_LIST_DIR}/fetch_dependencies.py)

if(NOT GLOWPLUG_FETCH_DEPS)
  find_package(ONNX 1.22 CONFIG QUIET)
  if(NOT ONNX_FOUND)
    set(GLOWPLUG_FETCH_DEPS ON CACHE BOOL "Take the C++ libraries from conda-forge" FORCE)
  endif()
endif()

if(GLOWPLUG_FETCH_DEPS)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} ${fetch_script} ${GLOWPLUG_DEPS_DIR} COMMAND_ERROR_IS_FATAL ANY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${fetch_script})
  list(PREPEND CMAKE_PREFIX_PATH ${GLOWPLUG_DEPS_DIR})
endif()

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
