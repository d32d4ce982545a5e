# Runs at install time: copies the shared libraries that ${binary} loads, other than the system's, into ${folder}.
# Each is stored once, under the name that it is loaded by, because a wheel cannot hold links.
cmake_policy(VERSION 4.4)
file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${binary} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so"
     POST_EXCLUDE_REGEXES "^(/usr)?/lib(64)?/")
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} real_file)
  file(INSTALL DESTINATION ${CMAKE_INSTALL_PREFIX}/${folder} TYPE PROGRAM MESSAGE_NEVER RENAME ${name} FILES ${real_file})
endforeach()
