cmake_minimum_required(VERSION 3.20)
project(nnpkg LANGUAGES CXX)

option(NNPKG_WERROR "Treat warnings as errors" OFF)
option(NNPKG_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_SHARED_MODULE_PREFIX "lib")
add_compile_options(-Wall -Wextra $<$<BOOL:${NNPKG_WERROR}>:-Werror>)
if(NNPKG_SANITIZE)
  set(sanitize -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options(${sanitize} -g -O1)
  add_link_options(${sanitize})
endif()
include_directories(src/nnpkg/runtime/include)

file(GLOB bridge_sources CONFIGURE_DEPENDS src/nnpkg/runtime/native/*.cc)
# The guard is compiled into kernel libraries, on the user's machine.
list(FILTER bridge_sources EXCLUDE REGEX "/guard\\.cc$")
add_library(bridge MODULE ${bridge_sources})
target_link_libraries(bridge PRIVATE ${CMAKE_DL_LIBS})
# Inlining a step's eval into its partition's loop is a good part of the cost per node.
set_target_properties(bridge PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
install(TARGETS bridge DESTINATION nnpkg/_native)

# Each source in the op library is a kernel library of its own.
file(GLOB op_sources CONFIGURE_DEPENDS src/nnpkg/ops/*.cc)
foreach(source ${op_sources})
  get_filename_component(family ${source} NAME_WE)
  add_library(${family} MODULE ${source})
  install(TARGETS ${family} DESTINATION nnpkg/_native/ops)
endforeach()
