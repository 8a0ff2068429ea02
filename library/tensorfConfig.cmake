# find_package(tensorf) gives two targets:
#
#     tensorf::tensorf   <tensorf/engine.h> and the library
#     tensorf::single    tensorf.h, which needs no library
if(TARGET tensorf::tensorf)
  return()
endif()

get_filename_component(_tensorf_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
separate_arguments(_tensorf_libs UNIX_COMMAND "@LIBS@")

add_library(tensorf::single INTERFACE IMPORTED)
add_library(tensorf::tensorf STATIC IMPORTED)
set_target_properties(tensorf::single tensorf::tensorf PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_tensorf_prefix}/include"
  INTERFACE_COMPILE_FEATURES cxx_std_20)
set_target_properties(tensorf::tensorf PROPERTIES
  IMPORTED_LOCATION "${_tensorf_prefix}/lib/libtensorf.a"
  IMPORTED_LINK_INTERFACE_LANGUAGES CXX
  INTERFACE_LINK_LIBRARIES "${_tensorf_libs}")

unset(_tensorf_prefix)
unset(_tensorf_libs)
